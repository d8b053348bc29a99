"""The programs of `tests/no_harm` under the profiles that `make test` leaves out."""

import pytest
from harness import needs_programs
from no_harm.outcomes import BUILT_INS
from no_harm.test_programs import CASES, check_no_harm, main_profiles


@needs_programs("bash", "script")
@pytest.mark.parametrize(("program", "command"), CASES)
def test_the_program_cannot_tell(job, program, command):
    others = [name for name in BUILT_INS if name not in main_profiles(program, command)]
    check_no_harm(job, program, command, others)
