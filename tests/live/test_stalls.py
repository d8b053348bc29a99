"""`stacks`, stalls and `report` on real jobs that hang, and on some that do not."""

import os
import signal

import pytest
from harness import events, needs, strict, wait_for

pytestmark = [needs("torch"), pytest.mark.usefixtures("json_console")]

PROFILE = "extends: live\nlive: {interval: 0.1, stall: 1.5}"
TRAIN = """
    import time, torch, torch.distributed as dist
    rank = int(os.environ["RANK"])
    def until(name):
        while not os.path.exists(name):
            time.sleep(0.1)
    def load_batch():
        time.sleep(600)
    def compute(seconds):
        end, matrix = time.time() + seconds, torch.ones(600, 600)
        while time.time() < end:
            matrix @ matrix
    class Data:
        def __len__(self):
            return 3
        def __getitem__(self, step):
            if step == 2:
                {in_worker}
            return step
    def last_step():
        if rank == 1:
            {in_rank}
        dist.all_reduce(kept := torch.ones(1))
    if rank == 1:
        {before}
    dist.init_process_group("gloo")
    for step in torch.utils.data.DataLoader(Data(), batch_size=None, num_workers={workers}):
        last_step() if step == 2 else dist.all_reduce(kept := torch.ones(1))
    time.sleep(0.5)  # gloo can deadlock if its group is freed while its threads still free their work
    dist.destroy_process_group()
"""


def script(job, in_rank="pass", in_worker="pass", before="pass"):
    workers = int(in_worker != "pass")
    return job.script(TRAIN.format(in_rank=in_rank, in_worker=in_worker, before=before, workers=workers))


def launch(job, ranks=2, **faults):
    return job.fork_ranks(script(job, **faults), ranks=ranks, profile=job.write("p.yaml", PROFILE))


def on_console(job, event):
    lines = job.read("console").splitlines()
    return events([strict(line) for line in lines if line.startswith("{")], event)


def stalled(job, *functions):
    """Waits until the first ranks are stalled, each in its function, and returns every rank's records.

    On a busy machine a rank may also stall for a moment on its way there.
    """

    def is_stalled(records, function):
        stalls = events(records, "stall")
        return (
            len(stalls) > len(events(records, "resume")) and f" in {function}\n" in stalls[-1]["stack"] + "\n"
        )

    def check():
        files = job.files()
        ranks = [files.get(f"rank{rank:05d}", []) for rank in range(len(functions))]
        return all(map(is_stalled, ranks, functions)) and list(files.values())

    return wait_for(check)


def check_rank_1_sleeps(job, *nodes):
    """`nodes` has the flags of each torchrun, which starts two ranks."""
    size, source = 2 * len(nodes), script(job, in_rank="load_batch()")
    with open(job.folder / "console", "ab") as console:
        options = {"DISTLOG_PROFILE": job.write("p.yaml", PROFILE), "stderr": console}
        agents = [job.start("torchrun", *flags, "--nproc-per-node=2", source, **options) for flags in nodes]
    stalled(job, *["load_batch" if rank == 1 else "last_step" for rank in range(size)])
    found = strict(job.cli("stacks", "--json").stdout)
    assert (found["suspect_ranks"], found["silent_ranks"]) == ([1], [])
    assert [group["ranks"] for group in found["groups"]] == [[1], [0, *range(2, size)]]
    assert found["summary"].startswith("rank 1 is in load_batch (job.py:10)")
    assert "all_reduce" in found["summary"]
    if found["groups"][0]["collectives"]:  # an old torch has no flight recorder for gloo
        assert "one collective behind" in found["summary"] and " for it in all_reduce 3" in found["summary"]
    live = job.report("distlogs", code=1)
    assert (live["status"], live["suspect_ranks"], live["vanished_ranks"]) == ("stalled", [1], [])
    assert "stalled for" in live["summary"] and "load_batch (job.py:10)" in live["summary"]
    assert len(on_console(job, "stall")) - len(on_console(job, "resume")) == 1
    assert all(agent.poll() is None for agent in agents)

    job.kill_ranks()
    dead = job.report("distlogs", code=1)
    assert (dead["suspect_ranks"], dead["first_failure"]["cause"]) == ([1], "stuck")


@pytest.mark.core_torch
def test_a_rank_that_sleeps_is_named_while_the_job_lives_and_after_it_is_killed(job):
    check_rank_1_sleeps(job, ["--standalone"])


@pytest.mark.parametrize(
    ("fault", "functions", "words"),
    [
        ({"in_rank": "dist.barrier()"}, ["last_step"] * 3, "a mismatch: rank 1 waits in barrier 3"),
        (
            {"before": "load_batch()"},
            ["init_process_group", "load_batch"],
            "rank 1 is in load_batch (job.py:10)",
        ),
    ],
    ids=["extra barrier", "before init"],
)
def test_other_hangs(job, fault, functions, words):
    launch(job, len(functions), **fault)
    stalled(job, *functions)
    for found in (job.stacks(), job.report("distlogs", code=1)):
        assert found["suspect_ranks"] == [1] and words in found["summary"]


def test_a_rank_under_sigstop_is_silent_and_the_job_goes_on_afterwards(job):
    launcher = launch(job, in_rank="os.kill(os.getpid(), 19)")
    files = stalled(job, "last_step")
    found = job.stacks()
    assert found["suspect_ranks"] == found["silent_ranks"] == [1]
    assert job.report("distlogs", code=1)["suspect_ranks"] == [1]
    os.kill(files[1][0]["pid"], signal.SIGCONT)
    job.finish(launcher)
    assert job.report("distlogs")["status"] == "finished"


def test_a_rank_that_spins_is_not_stalled_and_yet_its_line_is_known(job):
    launch(job, in_rank="compute(600)")
    stalled(job, "last_step")
    wait_for(lambda: events(job.files()["rank00001"], "stacks"))
    found = job.report("distlogs", code=1)
    assert found["suspect_ranks"] == [1] and "rank 1 is moving, now in compute" in found["summary"]


def test_a_long_checkpoint_that_ends_well_is_one_stall_and_no_failure(job):
    launcher = launch(job, in_rank="until('saved'), time.sleep(0.7)")
    stalled(job, "last_step", "until")
    (job.folder / "saved").touch()
    job.finish(launcher)
    story = [record["distlog"]["event"] for record in job.files()["rank00001"]]
    assert [event for event in story if event in ("stall", "resume", "exit")][-3:] == [
        "stall",
        "resume",
        "exit",
    ]
    found = job.report("distlogs")
    assert (found["status"], found["suspect_ranks"]) == ("finished", [])


def test_a_busy_job_that_logs_nothing_does_not_stall(job):
    source = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        log.warning("begun")
        end, matrix = time.time() + 2.5, torch.ones(900, 900)
        while time.time() < end: matrix @ matrix
        for _ in range(25): time.sleep(0.1), dist.all_reduce(kept := torch.ones(1))
        os._exit(0)
    """
    job.finish(job.fork_ranks(job.script(source), ranks=1, profile=job.write("p.yaml", PROFILE)))
    [records] = job.files().values()
    begun = [record["message"] for record in records].index("begun")
    assert events(records[begun:], "stall") == []


def test_a_worker_that_hangs_is_shown_with_its_stack_and_one_that_is_busy_is_progress(job):
    launch(job, in_worker="if rank == 1: compute(3), open('computed', 'w'), load_batch()")
    wait_for(lambda: (job.folder / "computed").exists())
    records = job.files()["rank00001"]
    assert not [stall for stall in events(records, "stall") if "_try_get_data" in stall["stack"]]
    stalled(job, "last_step", "_try_get_data")
    asked, reported = job.stacks(), job.report("distlogs", code=1)
    (worker,) = asked["groups"][0]["workers"]
    assert [frame["function"] for frame in worker["stack"][:2]] == ["load_batch", "__getitem__"]
    with open(f"/proc/{worker['pid']}/stat") as file:
        assert int(file.read().rpartition(")")[2].split()[1]) == records[0]["pid"]
    for found in (asked, reported):
        assert found["suspect_ranks"] == [1] and "rank 1 waits for a DataLoader worker" in found["summary"]
        assert f"worker {worker['pid']} is in load_batch (job.py:10)" in found["summary"]
    assert "from __getitem__" in reported["first_failure"]["evidence"][1]
