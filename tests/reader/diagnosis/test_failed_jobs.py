"""`report` names the right rank after real failures of four-rank torchrun jobs."""

import pytest
from harness import needs

pytestmark = needs("torch")

TRAIN = """
    import datetime, signal, time, torch, torch.distributed as dist, distlogcfg
    rank, attempt = int(os.environ["RANK"]), int(os.environ["TORCHELASTIC_RESTART_COUNT"])
    store = dist.FileStore(f"store{{attempt}}", 4)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=4)
    group = dist.new_group(timeout=datetime.timedelta(seconds={timeout}))

    class Data:
        def __len__(self):
            return 3
        def __getitem__(self, step):
            if step == 2:
                {in_worker}
            return step

    for step in torch.utils.data.DataLoader(Data(), batch_size=None, num_workers={workers}):
        if step == 2:
            {in_rank}
        distlogcfg.bind(step=step)
        log.info("reducing")
        dist.all_reduce(torch.ones(1), group=group)
    dist.barrier()
    dist.destroy_process_group()
"""


def train(job, in_rank="pass", in_worker="pass", timeout=100, code=1, flags=()):
    """The reports on the run folder, and on the console alone."""
    script = TRAIN.format(
        in_rank=in_rank, in_worker=in_worker, timeout=timeout, workers=int(in_worker != "pass")
    )
    console = job.torchrun(script, flags=flags, code=code, DISTLOG_PROFILE="cluster").stderr
    files = job.report("distlogs", code=code)
    assert files["world_size"] == 4
    both = job.report("distlogs", "-", input=console, code=code)
    assert (both["suspect_ranks"], len(both["attempts"])) == (files["suspect_ranks"], len(files["attempts"]))
    return files, job.report("-", input=console, code=None)


@pytest.mark.parametrize(
    ("fault", "rank", "kind", "words"),
    [
        ({"in_rank": "if rank == 2: raise ValueError('bad batch')"}, 2, "crashed", "ValueError: bad batch"),
        ({"in_rank": "if rank == 2: sys.exit(1)"}, 2, "exited", "exited while"),
        ({"in_rank": "if rank == 1: os.kill(os.getpid(), signal.SIGKILL)"}, 1, "vanished", "SIGKILL"),
        ({"in_rank": "if rank == 3: time.sleep(200)", "timeout": 5}, 3, "stuck", "job.py:20"),
        ({"in_worker": "if rank == 1: raise OSError('bad shard')"}, 1, "crashed", "OSError: bad shard"),
    ],
    ids=["raises", "exits", "killed", "sleeps", "worker raises"],
)
def test_the_report_names_the_rank(job, fault, rank, kind, words):
    files, console = train(job, **fault)
    assert (files["first_failure"]["rank"], files["first_failure"]["kind"]) == (rank, kind)
    assert words in files["first_failure"]["message"]
    assert files["suspect_ranks"] == console["suspect_ranks"] == [rank]
    assert files["vanished_ranks"] == [rank] * (kind == "vanished")


def test_a_restart_that_succeeds_lists_the_attempt_that_failed(job):
    fault = "if rank == 2 and not attempt: raise ValueError('bad batch')"
    files, _ = train(job, fault, code=0, flags=["--max-restarts=1"])
    assert (files["first_failure"], files["suspect_ranks"]) == (None, [])
    assert [it["status"] for it in files["attempts"]] == ["failed", "finished"]
    assert files["attempts"][0]["first_failure"]["rank"] == 2


def test_a_healthy_run_blames_nobody(job):
    for found in train(job, code=0):
        assert (found["first_failure"], found["suspect_ranks"], found["vanished_ranks"]) == (None, [], [])


def test_a_rank_that_is_ended_inside_all_reduce_shows_where_it_stood(job):
    files, _ = train(
        job, "if rank == 0: time.sleep(3), os.kill(os.getppid(), signal.SIGTERM), time.sleep(200)"
    )
    assert files["suspect_ranks"] == [0]
    # A peer may notice that rank 0 is gone before its own signal comes.
    peers = files["positions"][1:]
    assert sum(it["count"] for it in peers if it["where"].startswith("all_reduce")) == 3


def test_an_extra_collective_on_one_rank_is_a_mismatch(job):
    files, _ = train(job, "if rank == 1: dist.all_reduce(torch.ones(1), group=group)", timeout=5)
    assert (files["first_failure"]["cause"], files["suspect_ranks"]) == ("collective-mismatch", [1])


def test_the_log_dir_of_torchrun_is_read_with_its_ranks(job):
    job.torchrun(
        "1 / (int(os.environ['RANK']) - 1)", ranks=2, flags=["--log-dir=out", "--redirects=3"], code=1
    )
    found = job.report("out", code=1)
    assert found["suspect_ranks"] == [1] and "ZeroDivisionError" in found["summary"]


def test_torchs_own_flight_recorder_dumps_are_read(job):
    script = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        dist.all_reduce(torch.ones(1))
        if dist.get_rank() != 1:
            dist.all_reduce(torch.ones(1), async_op=True)
        time.sleep(1)
        with open(os.environ["TORCH_FR_DUMP_TEMP_FILE"] + os.environ["RANK"], "wb") as file:
            file.write(torch._C._distributed_c10d._dump_fr_trace(True, False))
        time.sleep(2)
        os._exit(1)
    """
    job.torchrun(script, ranks=3, code=1, DISTLOG_PROFILE="debug-hang")
    dumps = job.call("view", "distlogs", "--logger=flight_recorder").stdout
    assert (
        dumps.count("waits in all_reduce 2") == 2 and "[rank 1] flight_recorder: group 0: finished" in dumps
    )
