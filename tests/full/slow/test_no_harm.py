"""The programs of `tests/no_harm` under the profiles that `make test` leaves out, and a rare race."""

import sys

import pytest
from harness import needs_programs
from no_harm.outcomes import BUILT_INS
from no_harm.test_programs import CASES, check_no_harm, main_profiles


@needs_programs("bash", "script")
@pytest.mark.parametrize(("program", "command"), CASES)
def test_the_program_cannot_tell(job, program, command):
    others = [name for name in BUILT_INS if name not in main_profiles(program, command)]
    check_no_harm(job, program, command, others)


def test_no_child_hangs_when_it_is_forked_as_threads_log_their_first_record(job):
    script = job.script(
        """
        import signal, threading, warnings
        warnings.simplefilter("ignore")
        [threading.Thread(target=log.error, args=["first"]).start() for _ in range(3)]
        if not os.fork():
            log.error("child"), os._exit(0)
        signal.alarm(60)
        print(os.wait()[1])
        """
    )
    assert {job.run(sys.executable, script, DISTLOG_PROFILE="cluster").stdout for _ in range(30)} == {"0\n"}
