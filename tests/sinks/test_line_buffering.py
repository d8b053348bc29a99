"""A print that is shown goes out at once, and stdout otherwise behaves as before."""

import errno
import signal

import pytest
from harness import as_rank


@pytest.mark.parametrize("profile", ["default", "all-ranks", "cluster"])
def test_a_print_that_is_shown_is_out_before_a_sigkill(job, profile):
    script, code = "print('iter 1: loss 2.5'), os.kill(os.getpid(), 9)", -signal.SIGKILL
    assert job.python(script, code=code, **as_rank(0)).stdout == ""
    result = job.python(script, code=code, DISTLOG_PROFILE=profile, **as_rank(0))
    assert "iter 1: loss 2.5" in result.stdout + result.stderr


def test_apply_keeps_the_order_of_prints_and_reset_gives_stdout_its_buffering_back(job):
    script = """
        import distlogcfg
        sys.stdout.buffer.write(b"before\\n"), distlogcfg.apply(), print("during")
        distlogcfg.reset(), print("after"), os._exit(0)
    """
    assert job.python(script, **as_rank(0)).stdout == "before\nduring\n"


@pytest.mark.parametrize(
    "write",
    [
        "print('a', flush=True)",
        "print('a', end='', flush=True)",
        "print('a'), sys.stdout.flush()",
        "[print('step') for _ in range(100_000)]",
        "print('a' * 500_000)",
        "sys.stdout.buffer.write(bytes(500_000))",
        "sys.stdout.reconfigure(line_buffering=True), print('a')",
    ],
)
@pytest.mark.parametrize("profile", [None, "default"])
def test_a_write_that_the_program_itself_asks_for_still_raises(job, write, profile):
    script = f"try: {write}\nexcept OSError as error: os._exit(error.errno)"
    with open("/dev/full", "w") as full:
        job.python(script, code=errno.ENOSPC, stdout=full, DISTLOG_PROFILE=profile, **as_rank(0))


def test_prints_that_a_full_disk_refused_come_out_in_order_when_there_is_room(job):
    script = """
        from resource import RLIM_INFINITY, RLIMIT_FSIZE, setrlimit
        setrlimit(RLIMIT_FSIZE, (6, RLIM_INFINITY)), print("one"), print("two"), print("three")
        setrlimit(RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY)), print("four")
    """
    with open(job.folder / "out", "w") as out:
        job.python(script, stdout=out, stderr=out, DISTLOG_PROFILE="default")
    assert job.read("out") == "one\ntwo\nthree\nfour\n"
