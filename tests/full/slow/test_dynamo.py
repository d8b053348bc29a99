"""`torch.compile` and `set_logs` under a profile. Each process imports dynamo, which takes seconds."""

import sys

import pytest
from harness import as_rank, events, needs, same_as_without

RECOMPILE = """
    import torch
    {late}
    compiled = torch.compile(lambda x: x + 1, backend="eager", dynamic=False)
    compiled(torch.ones(2))
    compiled(torch.ones(3))
"""


@needs("torch")
@pytest.mark.core_torch
@pytest.mark.parametrize(
    ("late", "variables"),
    [
        ("", {"DISTLOG_PROFILE": "debug-rank0"}),
        ("import distlogcfg; distlogcfg.apply('debug-rank0')", {}),
        ("import distlogcfg; distlogcfg.apply()", {"TORCH_LOGS": "recompiles"}),
    ],
)
def test_a_recompile_is_one_record_from_rank_0(job, late, variables):
    result = job.ranks(RECOMPILE.format(late=late), **variables)
    recompiles = [record for record in result.python_records if "Recompiling" in record["message"]]
    assert [(record["rank"], record["level"]) for record in recompiles] == [(0, "DEBUG")]
    notices = [notice["message"] for notice in events(result.python_records, "notice")]
    if "debug-rank0" in late:
        assert len(notices) == 1
        assert (
            "TORCH_CPP_LOG_LEVEL=INFO came too late" in notices[0] and "before `import torch`" in notices[0]
        )
    else:
        assert notices == []


@needs("torch")
@pytest.mark.core_torch
def test_torch_compile_does_not_trace_our_code(job):
    script = """
        import torch
        @torch.compile(backend="eager")
        def step(x):
            y = x + 1
            print("printed", y), log.warning("logged", extra={"y": y})
            return y * 2
        [step(torch.ones(2)) for _ in range(3)]
    """
    result = job.python(script, DISTLOG_PROFILE="all-ranks", TORCH_LOGS="dynamo", RANK=0, WORLD_SIZE=1)
    traced = [record["message"] for record in result.records if "start tracing" in record["message"]]
    assert traced and [message for message in traced if "/distlogcfg/_" in message] == []
    assert len(result.of("stdout")) == len(result.of()) == 3


@needs("torch")
def test_set_logs_the_trace_and_muted_artifacts_are_unharmed(job):
    result = job.python(
        """
        import torch, distlogcfg
        from torch._logging import getArtifactLogger, trace_structured
        trace_structured("artifact", lambda: {"name": "before"})
        distlogcfg.apply({"level": "DEBUG", "loggers": {"torch": "DEBUG"}})
        torch._logging.set_logs(dynamo=logging.INFO)
        logging.getLogger("torch._dynamo.x").info("once")
        getArtifactLogger("torch._dynamo.guards", "verbose_guards").debug("muted")
        trace_structured("artifact", lambda: {"name": "after"})
        """,
        TORCH_TRACE=job.folder / "trace",
    )
    assert [record["message"] for record in result.records if record["message"] in ("once", "muted")] == [
        "once"
    ]
    [trace] = (job.folder / "trace").iterdir()
    assert '"before"' in trace.read_text() and '"after"' in trace.read_text()


@needs("torch")
@pytest.mark.core_torch
def test_the_programs_set_logs_beats_the_profiles_default(job):
    script = """
        import torch, torch._dynamo, torch.distributed as dist
        torch._logging.set_logs(dynamo=logging.INFO)
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        os.environ["WORLD_SIZE"] = "1"
        logging.getLogger("torch._dynamo.mine").info("asked for")
        print(torch._logging._internal.log_state.is_artifact_enabled("recompiles"))
    """
    result = same_as_without(
        job, sys.executable, job.script(script), DISTLOG_PROFILE="debug-rank0", **as_rank(0)
    )
    assert result.messages("torch._dynamo.mine") == ["asked for"] and "ignoring call" not in result.stderr


@needs("torch")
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
        log.error("%s", [tensor.item() for tensor in entered])
        dist.barrier(), dist.destroy_process_group()
    """
    variables = {"TORCH_LOGS": "recompiles", "PRELOAD": "torch._dynamo"}
    result = job.finish(job.fork_ranks(job.script(script), profile="rank0", **variables))
    assert result.messages() == ["[2.0, 2.0, 1.0]"] * 2
