"""`stacks`, stalls and `report` on real torchrun jobs that hang, and on some that do not."""

import os
import signal

import pytest
from harness import events, free_port, needs, strict, wait_for

pytestmark = [needs("torch"), pytest.mark.usefixtures("json_console")]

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
    open(f"imported{{rank}}", "w")
    [until(f"imported{{it}}") for it in range(int(os.environ["WORLD_SIZE"]))]
    open(f"watched{{rank}}", "w")
    if rank == 1:
        {before}
    dist.init_process_group("gloo")
    for step in torch.utils.data.DataLoader(Data(), batch_size=None, num_workers={workers}):
        if step == 2 and rank == 1:
            {in_rank}
        dist.all_reduce(kept := torch.ones(1))
    dist.destroy_process_group()
"""


def launch(job, nodes, per_node, in_rank="pass", in_worker="pass", before="pass"):
    text = TRAIN.format(in_rank=in_rank, in_worker=in_worker, before=before, workers=int(in_worker != "pass"))
    script, port = job.script(text), free_port()
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.3, stall: 6}")
    with open(job.folder / "console", "ab") as console:
        return [
            job.start(
                "torchrun", f"--nnodes={nodes}", f"--node-rank={node}", f"--nproc-per-node={per_node}",
                "--master-addr=127.0.0.1", f"--master-port={port}", script,
                DISTLOG_PROFILE=profile, stderr=console,
            )
            for node in range(nodes)
        ]  # fmt: skip


def on_console(job, event):
    lines = job.read("console").splitlines()
    return events([strict(it) for it in lines if it.startswith("{")], event)


def stalled(job, ranks):
    """Waits until these ranks are stalled, and returns each rank's records."""

    def is_stalled(records):
        return len(events(records, "stall")) > len(events(records, "resume"))

    def check():
        files = list(job.files().values())
        has_begun = all((job.folder / f"watched{rank}").exists() for rank in ranks)
        return has_begun and all(is_stalled(files[rank]) for rank in ranks) and files

    return wait_for(check)


def kill(files):
    for records in files:
        os.kill(records[0]["pid"], signal.SIGKILL)


@pytest.mark.parametrize(
    ("nodes", "per_node"), [pytest.param(1, 2, marks=pytest.mark.core_torch), (1, 4), (2, 2)]
)
def test_a_rank_that_sleeps_is_named_while_the_job_lives_and_after_it_is_killed(job, nodes, per_node):
    agents, size = launch(job, nodes, per_node, in_rank="load_batch()"), nodes * per_node
    files = stalled(job, range(size))
    found = job.stacks()
    assert (found["suspect_ranks"], found["silent_ranks"]) == ([1], [])
    assert [it["ranks"] for it in found["groups"]] == [[1], [0, *range(2, size)]]
    assert (
        found["summary"].startswith("rank 1 is in load_batch (job.py:10)")
        and "all_reduce" in found["summary"]
    )
    if found["groups"][0]["collectives"]:  # an old torch has no flight recorder for gloo
        assert "one collective behind" in found["summary"] and " for it in all_reduce 3" in found["summary"]

    live = job.report("distlogs", code=1)
    assert (live["status"], live["suspect_ranks"], live["vanished_ranks"]) == ("stalled", [1], [])
    assert "stalled for" in live["summary"] and "load_batch (job.py:10)" in live["summary"]
    assert len(on_console(job, "stall")) - len(on_console(job, "resume")) == 1
    assert all(agent.poll() is None for agent in agents)

    for records in files:
        os.kill(records[0]["pid"], signal.SIGSTOP)  # so that none sees another die
    for agent in agents:
        agent.kill()
    kill(files)
    wait_for(lambda: job.report("distlogs", code=1)["status"] == "failed")
    dead = job.report("distlogs", code=1)
    assert (dead["suspect_ranks"], dead["first_failure"]["cause"]) == ([1], "stuck")


@pytest.mark.parametrize(
    ("size", "fault", "suspects", "words"),
    [
        (4, {"in_rank": "dist.barrier()"}, [1], "a mismatch: rank 1 waits in barrier 3"),
        (2, {"in_rank": "dist.barrier()"}, [], "a mismatch: rank 0 waits in all_reduce 3"),
        (2, {"before": "load_batch()"}, [1], "rank 1 is in load_batch (job.py:10)"),
    ],
    ids=["extra barrier", "extra barrier in a pair", "before init"],
)
def test_other_hangs(job, size, fault, suspects, words):
    launch(job, 1, size, **fault)
    stalled(job, range(size))
    for found in (job.stacks(), job.report("distlogs", code=1)):
        assert found["suspect_ranks"] == suspects and words in found["summary"]


def test_a_rank_under_sigstop_is_silent_and_the_job_goes_on_afterwards(job):
    (agent,) = launch(job, 1, 2, in_rank="os.kill(os.getpid(), 19)")
    files = stalled(job, [0])
    found = job.stacks()
    assert (
        found["suspect_ranks"]
        == found["silent_ranks"]
        == job.report("distlogs", code=1)["suspect_ranks"]
        == [1]
    )
    os.kill(files[1][0]["pid"], signal.SIGCONT)
    job.finish(agent)
    assert job.report("distlogs")["status"] == "finished"


def test_a_rank_that_spins_is_not_stalled_and_yet_its_line_is_known(job):
    launch(job, 1, 2, in_rank="compute(600)")
    stalled(job, [0])
    wait_for(lambda: events(job.files()["rank00001"], "stacks"))
    found = job.report("distlogs", code=1)
    assert found["suspect_ranks"] == [1] and "rank 1 is moving, now in compute" in found["summary"]


def test_a_long_checkpoint_that_ends_well_is_one_stall_and_no_failure(job):
    (agent,) = launch(job, 1, 2, in_rank="until('saved'), time.sleep(1)")
    stalled(job, range(2))
    (job.folder / "saved").touch()
    job.finish(agent)
    assert [it["distlog"]["event"] for it in job.files()["rank00001"]][-2:] == ["resume", "exit"]
    found = job.report("distlogs")
    assert (found["status"], found["suspect_ranks"]) == ("finished", [])


def test_a_busy_job_that_logs_nothing_does_not_stall(job):
    script = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        log.warning("begun")
        end, matrix = time.time() + 5, torch.ones(900, 900)
        while time.time() < end: matrix @ matrix
        for _ in range(50): time.sleep(0.1), dist.all_reduce(kept := torch.ones(1))
        dist.destroy_process_group()
    """
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.2, stall: 3}")
    job.torchrun(script, ranks=2, DISTLOG_PROFILE=profile)
    for records in job.files().values():
        begun = [it["message"] for it in records].index("begun")
        assert events(records[begun:], "stall") == []


def test_a_worker_that_hangs_is_shown_with_its_stack_and_one_that_is_busy_is_progress(job):
    launch(job, 1, 2, in_worker="if rank == 1: compute(8), open('computed', 'w'), load_batch()")
    wait_for(lambda: (job.folder / "computed").exists())
    records = job.files()["rank00001"]
    assert not [it for it in events(records, "stall") if "_try_get_data" in it["stack"]]
    stalled(job, range(2))
    asked, reported = job.stacks(), job.report("distlogs", code=1)
    (worker,) = asked["groups"][0]["workers"]
    assert [it["function"] for it in worker["stack"][:2]] == ["load_batch", "__getitem__"]
    with open(f"/proc/{worker['pid']}/stat") as file:
        assert int(file.read().rpartition(")")[2].split()[1]) == records[0]["pid"]
    for found in (asked, reported):
        assert found["suspect_ranks"] == [1] and "rank 1 waits for a DataLoader worker" in found["summary"]
        assert f"worker {worker['pid']} is in load_batch (job.py:10)" in found["summary"]
    assert "from __getitem__" in reported["first_failure"]["evidence"][1]
