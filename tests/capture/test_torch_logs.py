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


@pytest.mark.core_torch
def test_a_collective_behind_a_level_check_runs_on_every_rank(job):
    script = """
        import torch, torch.distributed as dist
        from torch._logging import getArtifactLogger
        import torch._dynamo
        dist.init_process_group("gloo")
        # Old torches can deadlock in destroy_process_group if gloo holds the last reference to a tensor.
        entered = [torch.ones(()) for _ in range(3)]
        recompiles = getArtifactLogger("torch._dynamo.guards", "recompiles")
        for index, logger in enumerate([log, recompiles, logging.getLogger("torch.fx")]):
            if logger.isEnabledFor(logging.INFO):
                dist.all_reduce(entered[index])
        log.error("%s", [it.item() for it in entered])
        dist.barrier(), dist.destroy_process_group()
    """
    variables = {"TORCH_LOGS": "recompiles", "PRELOAD": "torch._dynamo"}
    result = job.finish(job.fork_ranks(job.script(script), profile="rank0", **variables))
    assert result.messages() == ["[2.0, 2.0, 1.0]"] * 2
