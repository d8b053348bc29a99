"""Users' cases, on real torchrun jobs."""

import re
import sys

import pytest
from harness import NCCL, ROOT, as_rank, events, free_port, needs

pytestmark = needs("torch")
core = pytest.mark.core_torch

CHATTY = """
    import distlogcfg
    logging.basicConfig(level=logging.DEBUG)
    import torch
    for profile in ("default", "rank0", "quiet", "all-ranks", "debug-rank0"):
        distlogcfg.apply(profile)
        with distlogcfg.bind(under=profile):
            for number in range(3):
                log.info("line %d", number)
            log.debug("detail")
            for name in ("urllib3.connectionpool", "git.cmd", "torch.distributed", "torch._dynamo.utils"):
                logging.getLogger(name).debug("chatter")
                logging.getLogger(name).info("chatter")
            if os.environ["RANK"] == "3":
                log.error("broken")
"""


def test_four_chatty_ranks_say_what_each_profile_promises(job):
    result = job.torchrun(CHATTY)
    lines = [f"line {number}" for number in range(3)]
    expected = {
        "default": [(0, line) for line in lines],
        "rank0": [(0, line) for line in lines],
        "quiet": [],
        "all-ranks": [(rank, line) for rank in range(4) for line in lines],
        "debug-rank0": [(0, line) for line in ["detail", *lines]],
    }
    for profile, routine in expected.items():
        records = [it for it in result.records if it.get("under") == profile and it["logger"] != "distlogcfg"]
        assert sorted((it["rank"], it["message"]) for it in records) == sorted([*routine, (3, "broken")])
    assert {record["world_size"] for record in result.records} == {4}


def test_the_variable_alone_governs_the_job_and_the_agent_is_a_launcher(job):
    result = job.torchrun(
        """
        assert "distlogcfg._api" in sys.modules  # before the script's first import
        print("rank", os.environ["RANK"], os.environ["NCCL_DEBUG"], os.environ.get("TORCH_LOGS"))
        log.warning("shared")
        log.warning("%s %s", os.environ["NCCL_DEBUG"], os.environ["RANK"])
        """,
        DISTLOG_PROFILE="debug-rank0",
        OMP_NUM_THREADS=None,
    )
    assert result.stdout == "rank 0 INFO recompiles,graph_breaks\n"
    assert sorted(result.messages()) == ["INFO 0", "WARN 1", "WARN 2", "WARN 3", "shared"]
    [notice] = result.of("torch.distributed.run")
    assert (notice["role"], notice["rank"], notice["level"]) == ("launcher", None, "WARNING")
    [start] = events(result.records, "start")
    assert (start["rank"], start["message"]) == (0, "4 processes under torchrun")


LOADER = """
    import multiprocessing, threading, torch, distlogcfg

    class Data(torch.utils.data.Dataset):
        def __init__(self, label):
            self.label = label
        def __len__(self):
            return 2
        def __getitem__(self, index):
            log.info("routine")
            log.warning("%s rank %s item %d", self.label, os.environ["RANK"], index)
            return index

    if __name__ == "__main__":
        multiprocessing.log_to_stderr(logging.INFO)
        methods = ["fork", "fork", "spawn", "forkserver"]
        for profile, method in zip(["quiet", "default", *sys.argv[1:]], methods):
            distlogcfg.apply(profile)
            data = Data(f"{profile} {method}")
            list(torch.utils.data.DataLoader(data, num_workers=2, multiprocessing_context=method))
        # torch does not wait for these. One that the exit cuts short makes Python warn of a leaked semaphore.
        [it.join() for it in threading.enumerate() if it.name == "QueueFeederThread"]
"""


@core
@pytest.mark.parametrize("profiles", [("quiet", "default"), ("default", "quiet")])
def test_workers_are_quiet_but_for_their_warnings_under_each_start_method(job, profiles):
    rank = 0  # on any other, the rank filter alone would hide them
    result = job.python(LOADER, args=profiles, RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=2)
    labels = ["quiet fork", "default fork", f"{profiles[0]} spawn", f"{profiles[1]} forkserver"]
    found = [
        (it["message"], it["rank"], it["role"], it["worker"])
        for it in result.records
        if it["logger"] != "distlogcfg"
    ]
    assert sorted(found) == sorted(
        (f"{label} rank {rank} item {index}", rank, "worker", index) for label in labels for index in range(2)
    )


def test_workers_carry_the_rank_that_torchrun_gave_their_parent(job):
    result = job.torchrun(LOADER, ranks=2)
    assert {(it["rank"], it["worker"]) for it in result.of()} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert all(f"rank {it['rank']} item {it['worker']}" in it["message"] for it in result.of())
    assert "process shutting down" not in result.stderr


@needs("nvidia")
def test_quiet_silences_an_exported_nccl_info_and_keeps_its_warnings(job):
    result = job.torchrun(NCCL, "use_nccl()", ranks=2, DISTLOG_PROFILE="quiet", NCCL_DEBUG="INFO")
    assert "NCCL INFO" not in result.stdout
    assert result.stdout.count("NCCL WARN") == 2


@needs("nvidia")
def test_debug_rank0_gets_nccl_info_from_rank_0_alone(job):
    script = (
        "import distlogcfg; distlogcfg.apply('debug-rank0'); log.warning('pid %d', os.getpid()); use_nccl()"
    )
    result = job.torchrun(NCCL, script, ranks=2)
    pids = {record["rank"]: record["pid"] for record in result.of()}
    speakers = {line.split(":")[1] for line in result.stdout.splitlines() if "NCCL INFO" in line}
    assert speakers == {str(pids[0])}
    assert result.stdout.count("NCCL WARN") == 2


RECOMPILE = """
    import torch
    {late}
    compiled = torch.compile(lambda x: x + 1, backend="eager", dynamic=False)
    compiled(torch.ones(2))
    compiled(torch.ones(3))
"""


@core
@pytest.mark.parametrize(
    ("late", "variables"),
    [
        ("", {"DISTLOG_PROFILE": "debug-rank0"}),
        ("import distlogcfg; distlogcfg.apply('debug-rank0')", {}),
        ("import distlogcfg; distlogcfg.apply()", {"TORCH_LOGS": "recompiles"}),
    ],
)
def test_a_recompile_is_one_record_from_rank_0(job, late, variables):
    result = job.torchrun(RECOMPILE.format(late=late), ranks=2, **variables)
    if "DISTLOG_PROFILE" not in variables:  # the agent has no profile, and in torch 2.1 it warns
        result.stderr = re.sub(r".* torch.distributed.run: .*\n", "", result.stderr)
    recompiles = [it for it in result.python_records if "Recompiling" in it["message"]]
    assert [(it["rank"], it["level"]) for it in recompiles] == [(0, "DEBUG")]
    notices = [it["message"] for it in events(result.python_records, "notice")]
    if "debug-rank0" in late:
        assert len(notices) == 1
        assert (
            "TORCH_CPP_LOG_LEVEL=INFO came too late" in notices[0] and "before `import torch`" in notices[0]
        )
    else:
        assert notices == []


@core
def test_torchs_own_lines_are_records_on_the_console_and_in_the_files(job):
    script = """
        import torch._dynamo
        for name in ("torch.distributed.distributed_c10d", "torch._dynamo.utils"):
            theirs = logging.getLogger(name)
            theirs.info("routine"), theirs.warning("unusual"), theirs.error("broken\\nbadly")
    """
    result = job.torchrun(
        script, ranks=2, DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs", OMP_NUM_THREADS=None
    )
    for name in ("torch.distributed.distributed_c10d", "torch._dynamo.utils"):
        assert sorted(result.messages(name)) == ["broken\nbadly", "broken\nbadly", "unusual"]
        assert job.filed(name) == [["unusual", "broken\nbadly"]] * 2
        assert list(result.of(name)[0])[-1] == "message"  # and none of what torch's formatter adds
    assert {it["role"] for it in result.of("torch.distributed.run")} == {"launcher"}


@core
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
    result = job.torchrun(script, ranks=2, DISTLOG_PROFILE="rank0", TORCH_LOGS="recompiles")
    assert result.messages() == ["[2.0, 2.0, 1.0]"] * 2


@core
def test_doctor_tries_this_torch(job):
    assert "a warning from torch and one from a worker each arrived once" in job.cli("doctor").stdout


@core
def test_debug_hang_sets_the_flight_recorders_names_for_this_torch(job):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        dist.all_reduce(kept := torch.ones(1))
        dist.destroy_process_group()
        names = {name for name in os.environ if name.endswith(("_BUFFER_SIZE", "_TEMP_FILE"))}
        old = {"TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_NCCL_DEBUG_INFO_TEMP_FILE"}
        new = {"TORCH_FR_BUFFER_SIZE", "TORCH_FR_DUMP_TEMP_FILE"}
        assert names == (old if torch.__version__ < "2.8" else new)
    """
    assert job.python(script, DISTLOG_PROFILE="debug-hang").stderr == ""


@core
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
    traced = [it["message"] for it in result.records if "start tracing" in it["message"]]
    assert traced and [it for it in traced if "/distlogcfg/_" in it] == []
    assert len(result.of("stdout")) == len(result.of()) == 3


def test_two_agents_are_two_nodes_that_agree_on_the_run(job):
    script, port = job.script("log.info('hello')"), free_port()
    agents = [
        job.start(
            "torchrun", "--nnodes=2", f"--node-rank={node}", "--nproc-per-node=2", "--master-addr=127.0.0.1",
            f"--master-port={port}", script, DISTLOG_PROFILE="cluster", DISTLOG_LEAD="local:0",
        )
        for node in range(2)
    ]  # fmt: skip
    consoles = [job.finish(agent).of() for agent in agents]
    assert [[(it["rank"], it["local_rank"], it["world_size"]) for it in node] for node in consoles] == [
        [(0, 0, 4)],
        [(2, 0, 4)],
    ]
    assert [path.name for path in (job.folder / "distlogs").iterdir()] == [f"127.0.0.1-{port}"]
    assert list(job.files()) == [f"rank0000{rank}" for rank in range(4)]


def test_prints_follow_the_profile_through_tee(job):
    result = job.torchrun("print('hello')", ranks=2, flags=["--tee=3"], DISTLOG_PROFILE="rank0")
    assert result.stdout == "[default0]:hello\n"


SPAWN = """
    import torch.distributed as dist, torch.multiprocessing as mp
    if __name__ == "__mp_main__":
        log.warning("importing in %d", os.getpid())

    def run(index, port):
        log.info("first line")
        print("printed by", index, flush=True)
        # The group gives each process the other's rank, and has the last word.
        dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=1 - index, world_size=2)
        log.info("index %d in the group", index)
        dist.barrier()
        dist.destroy_process_group()
        log.info("index %d after the group", index)
        if index == 1:
            raise KeyError("missing")

    if __name__ == "__main__":
        try:
            mp.start_processes(run, (int(sys.argv[2]),), nprocs=2, start_method=sys.argv[1])
        except mp.ProcessRaisedException as error:
            assert "missing" in str(error)
            print("caught")
"""


@core
@pytest.mark.parametrize(("method", "parent"), [("spawn", {}), ("fork", {}), ("fork", as_rank(0, 1))])
def test_mp_spawn_children_are_ranks_from_their_first_line(job, method, parent):
    result = job.python(
        SPAWN, args=[method, free_port()], DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs", **parent
    )
    routine = [it["message"] for it in result.of() if it["level"] == "INFO"]
    assert routine == ["first line", "index 1 in the group", "index 1 after the group"]
    early = [(it["rank"], it["world_size"], it["role"]) for it in result.of() if it["level"] == "WARNING"]
    assert sorted(early) == ([(0, 2, "main"), (1, 2, "main")] if method == "spawn" else [])
    assert result.stdout == "printed by 0\ncaught\n"
    [crash] = events(result.python_records, "crash")
    assert (crash["rank"], crash["level"], crash["exception"]["type"]) == (0, "CRITICAL", "KeyError")
    assert len(list((job.folder / "distlogs").iterdir())) == 1
    assert '"suspect_ranks": [\n    0\n  ]' in job.cli("report", "distlogs", "--json", code=1).stdout
    assert job.cli("report", "-", input=result.stderr, code=1).stdout.startswith("Rank 0 failed first")


@core
def test_torchs_variables_take_effect_after_the_import_and_reset_undoes_them(job):
    result = job.python(
        """
        import torch, torch.distributed as dist, distlogcfg
        dynamo = logging.getLogger("torch._dynamo.x")
        env = {"TORCH_LOGS": "+dynamo", "TORCH_DISTRIBUTED_DEBUG": "info"}
        distlogcfg.apply({"level": "ERROR", "env": env})
        dynamo.debug("asked for")
        logging.getLogger("torch._inductor").info("not asked for")
        print(dist.get_debug_level().name)
        distlogcfg.reset()
        dynamo.info("over")
        print(dist.get_debug_level().name, "TORCH_LOGS" in os.environ)
        """
    )
    assert [record["message"] for record in result.records] == ["asked for"]
    assert result.stdout == "INFO\nOFF False\n"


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
    assert [it["message"] for it in result.records if it["message"] in ("once", "muted")] == ["once"]
    [trace] = (job.folder / "trace").iterdir()
    assert '"before"' in trace.read_text() and '"after"' in trace.read_text()


@core
def test_torchs_log_names_are_read_without_importing_it(job):
    job.python(
        """
        from distlogcfg._profile.installed import torch_log_names, torch_version
        read, version = torch_log_names(), torch_version()
        assert "torch" not in sys.modules
        from torch._logging._internal import log_registry
        [aliases] = [it for name, it in vars(log_registry).items() if name.startswith("log_alias_to")]
        assert set(read) == {*log_registry.artifact_names, *aliases}
        assert sys.modules["torch"].__version__.startswith(".".join(map(str, version)))
        """
    )


@core
def test_tensors_and_numpy_values_are_numbers_or_summaries(job):
    result = job.python(
        """
        import numpy, torch
        log.info("values", extra={
            "loss": torch.tensor(0.5, requires_grad=True), "nan": torch.tensor([float("nan")]),
            "grid": torch.zeros(2, 3), "elsewhere": torch.empty(1, device="meta"),
            "half": numpy.float32(0.5), "count": numpy.int64(7), "flag": numpy.bool_(True),
            "inf": numpy.float64("-inf"), "array": numpy.zeros((4, 2)),
        })
        """,
        DISTLOG_PROFILE="default",
    )
    assert dict(list(result.of()[0].items())[-9:]) == {
        "loss": 0.5,
        "nan": "NaN",
        "grid": {"shape": [2, 3], "dtype": "float32", "device": "cpu"},
        "elsewhere": {"shape": [1], "dtype": "float32", "device": "meta"},
        "half": 0.5,
        "count": 7,
        "flag": True,
        "inf": "-Infinity",
        "array": {"shape": [4, 2], "dtype": "float64", "device": "cpu"},
    }


@core
@pytest.mark.parametrize("order", ["apply(); init()", "init(); apply()"])
def test_a_crash_is_one_record_round_torchs_hook_and_the_error_file_is_kept(job, order):
    result = job.python(
        f"""
        import torch.distributed as dist
        from torch.distributed.elastic.multiprocessing.errors import record
        from distlogcfg import apply
        init = lambda: dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
        {order}
        record(lambda: 1 / 0)()
        """,
        code=1,
        TORCHELASTIC_ERROR_FILE=job.folder / "error.json",
    )
    assert [it["exception"]["type"] for it in result.python_records if "exception" in it] == [
        "ZeroDivisionError"
    ]
    assert "ZeroDivisionError" in (job.folder / "error.json").read_text()


@core
def test_the_demo_script_is_said_once_under_rank0(job):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=4"]
    result = job.run(*command, ROOT / "examples/train.py", DISTLOG_PROFILE="rank0")
    assert result.stdout == "training a linear model\n"
    assert result.said("train") == [
        (0, "epoch 0 done"),
        (0, "epoch 1 done"),
        (3, "shard 12 is corrupt; skipping it"),
    ]
    assert len(result.of("py.warnings")) == 1
    assert len([it for it in result.python_records if it["role"] != "launcher"]) == 5
