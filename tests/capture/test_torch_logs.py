"""torch's own loggers under a profile."""

import pytest
from harness import as_rank, needs

pytestmark = needs("torch")


@pytest.mark.core_torch
def test_torchs_own_lines_are_records_on_the_console_and_in_the_files(job):
    script = """
        import torch._dynamo
        for name in ("torch.distributed.distributed_c10d", "torch._dynamo.utils"):
            theirs = logging.getLogger(name)
            theirs.info("routine"), theirs.warning("unusual"), theirs.error("broken\\nbadly")
    """
    result = job.python(script, DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs", **as_rank(0, 2))
    for name in ("torch.distributed.distributed_c10d", "torch._dynamo.utils"):
        assert [result.messages(name)] == job.filed(name) == [["unusual", "broken\nbadly"]]
        assert list(result.of(name)[0])[-1] == "message"  # and none of what torch's formatter adds
