"""The jobs that left `tests/data/jobs` run again, and the reader must judge each as it does the stored one.

The reader's own tests use the stored folders. This shows that a job of today still leaves what they hold.
"""

import os
import signal
import sys
from functools import partial

import pytest
from harness import RANKS_MEET, ROOT, as_rank, free_port, needs, wait_for
from reader.diagnosis.test_recorded import HANDLER_RAISES
from runs import stored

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
    workers = int(in_worker != "pass")
    script = TRAIN.format(in_rank=in_rank, in_worker=in_worker, timeout=timeout, workers=workers)
    job.write("console.log", job.torchrun(script, flags=flags, code=code, DISTLOG_PROFILE="cluster").stderr)


DDP = """
    import torch, torch.distributed as dist
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    for step, batch in enumerate(torch.utils.data.DataLoader(torch.zeros(10**6, 4), num_workers=1)):
        model(batch).sum().backward()
        log.info("step %d", step)
        if step == 20:
            open(f"ready{dist.get_rank()}", "w").close()
"""


def signal_all(job, number):
    """Sends it to torchrun, three ranks and their workers at once, as a terminal or a scheduler does."""
    command = "torchrun", "--standalone", "--nproc-per-node=3", job.script(DDP)
    with open(job.folder / "console", "w") as console:
        agent = job.start(*command, DISTLOG_PROFILE="live", stdout=console, stderr=console)
    wait_for(lambda: len(list(job.folder.glob("ready*"))) == 3)
    with open(f"/proc/{agent.pid}/task/{agent.pid}/children") as children:
        for pid in [agent.pid, *map(int, children.read().split())]:
            os.killpg(pid, number)
    job.finish(agent, code=None)


def kill_rank_1(job, number, setup="", **variables):
    ending = f"os.environ['RANK'] == '1' and os.kill(os.getpid(), {number:d}); time.sleep(60)"
    return job.torchrun(setup, RANKS_MEET, ending, ranks=2, code=1, **variables)


def handler_raises(job):
    job.write("console.log", kill_rank_1(job, signal.SIGKILL, HANDLER_RAISES).stderr)


def raise_under_log_dir(job):
    flags = "--log-dir=out", "--redirects=3"
    job.torchrun("1 / (int(os.environ['RANK']) - 1)", ranks=2, flags=flags, code=1)


SPAWN = """
    import torch.distributed as dist, torch.multiprocessing as mp
    port, node, nodes, count, failing = map(int, sys.argv[1:])

    def run(index):
        log.info("starting")
        rank = node * count + index
        dist.init_process_group("gloo", f"tcp://127.0.0.1:{port}", rank=rank, world_size=nodes * count)
        log.info("in the group")
        dist.barrier()
        dist.destroy_process_group()
        if rank == failing:
            raise KeyError("missing")

    if __name__ == "__main__":
        try:
            mp.start_processes(run, nprocs=count, start_method="fork")
        except mp.ProcessRaisedException:
            pass
        log.info("the parent's first word")
"""
NOBODY = -1
RANKED_NODES = [{"RANK": node, "WORLD_SIZE": 2} for node in range(2)]


def spawn(job, parents, count, failing):
    """`parents` has the variables of each script, which starts `count` ranks."""
    start = partial(job.start, sys.executable, job.script(SPAWN), free_port(), DISTLOG_PROFILE="rank0")
    with open(job.folder / "console.log", "ab") as console:
        nodes = [
            start(node, len(parents), count, failing, stderr=console, **variables)
            for node, variables in enumerate(parents)
        ]
    for node in nodes:
        job.finish(node)


def on_pretend_gpus(job, pace, ranks):
    profile = job.write("fast.yaml", "extends: live\nlive: {heartbeat: 3}")
    program = ROOT / "benchmarks/programs/gpu_job.py"
    job.run(sys.executable, program, pace, 0.2, 1, 10, DISTLOG_PROFILE=profile, RANKS=ranks)


JOBS = {
    "healthy": partial(train, code=0),
    "rank-exits": partial(train, in_rank="if rank == 2: sys.exit(1)"),
    "worker-raises": partial(train, in_worker="if rank == 1: raise OSError('bad shard')"),
    "restart-succeeds": partial(
        train,
        in_rank="if rank == 2 and not attempt: raise ValueError('bad batch')",
        flags=["--max-restarts=1"],
        code=0,
    ),
    "extra-collective": partial(
        train, in_rank="if rank == 1: dist.all_reduce(torch.ones(1), group=group)", timeout=5
    ),
    "sigterm-in-all-reduce": partial(
        train, in_rank="if rank == 0: time.sleep(3), os.kill(os.getppid(), signal.SIGTERM), time.sleep(200)"
    ),
    "sigterm-to-all": partial(signal_all, number=signal.SIGTERM),
    "sigterm-to-one-rank": partial(kill_rank_1, number=signal.SIGTERM, DISTLOG_PROFILE="live"),
    "handler-raises": handler_raises,
    "torchrun-log-dir": raise_under_log_dir,
    "spawn-lone-parent": partial(spawn, parents=[{}], count=2, failing=0),
    "spawn-one-rank": partial(spawn, parents=[as_rank(0, 1)], count=1, failing=0),
    "spawn-ranked-parent": partial(spawn, parents=[as_rank(0, 1)], count=2, failing=1),
    "spawn-ranked-nodes": partial(spawn, parents=RANKED_NODES, count=2, failing=0),
    "spawn-ranked-nodes-healthy": partial(spawn, parents=RANKED_NODES, count=2, failing=NOBODY),
    "spawn-lone-nodes": partial(spawn, parents=[{}, {}], count=2, failing=0),
    "slow-gpu": partial(on_pretend_gpus, pace="slow-gpu", ranks=4),
    "lead-syncs": partial(on_pretend_gpus, pace="lead-syncs", ranks=4),
    "lead-syncs-in-a-pair": partial(on_pretend_gpus, pace="lead-syncs", ranks=2),
}
STORED = sorted(folder.name for folder in (ROOT / "tests/data/jobs").iterdir() if folder.is_dir())


def conclusions(report_on, source):
    """Only files tell the attempts. On a console, each node's first spawned process begins as rank 0, so
    the later one may look like a restart."""
    found = report_on(source)
    failure = found["first_failure"] or {}
    keys = "status", "world_size", "suspect_ranks", "vanished_ranks", "slow_ranks"
    return {
        **{key: found[key] for key in keys},
        **{key: failure.get(key) for key in ("kind", "cause")},
        "attempts": [attempt["status"] for attempt in found["attempts"]] if source.is_dir() else None,
    }


@pytest.mark.parametrize("name", STORED)
def test_a_new_run_is_judged_as_the_stored_one(job, report_on, name):
    job.variables.update(DISTLOG_DIR=".", DISTLOG_RUN_ID="run")
    JOBS[name](job)
    for source in stored(name, job.folder).iterdir():
        assert conclusions(report_on, job.folder / source.name) == conclusions(report_on, source), source.name


def test_ctrl_c_in_place_of_sigterm_is_an_interrupt_and_has_no_suspect_either(job):
    """DDP and the DataLoader put in exception hooks, which change what the ranks then say."""
    signal_all(job, signal.SIGINT)
    found = job.report(code=1)
    assert found["first_failure"]["cause"] == "interrupted"
    assert found["suspect_ranks"] == found["vanished_ranks"] == []


def test_a_spawned_rank_on_the_second_node_is_named_by_its_rank_and_not_by_its_index(job):
    job.variables.update(DISTLOG_DIR=".", DISTLOG_RUN_ID="run")
    spawn(job, parents=[{}, {}], count=2, failing=2)
    files, console = job.report("run", code=1), job.report("console.log", code=1)
    assert files["suspect_ranks"] == console["suspect_ranks"] == [2]
    assert (files["world_size"], console["world_size"], len(files["attempts"])) == (4, 4, 1)
