"""Ranks that wait long for one that is at work, or for something that we cannot see."""

import pytest
from harness import ROOT, events, needs, wait_for

pytestmark = needs("torch")
PROGRAMS = ROOT / "benchmarks/programs"
BEGIN = """
import fcntl, threading, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank, store = dist.get_rank(), dist.distributed_c10d._get_default_store()
lock = open("lock", "w")
rank == 1 and fcntl.flock(lock, fcntl.LOCK_EX)
dist.barrier()
def forward():
    time.sleep(0.05)
def spin():
    while True:
        sum(range(1000))
"""
LOGS = "while not os.path.exists('hang'):\n        log.info('evaluating'), time.sleep(0.3)"


def launch(job, *sources):
    profile = job.write("p.yaml", "extends: live\nlive: {interval: 0.1, stall: 1.5}")
    job.fork_ranks(job.script(BEGIN, *sources), profile=profile, PYTHONPATH=PROGRAMS)

    def has_spoken(records):
        return any(
            events(records, name) and events(records, name)[-1]["distlog"].get("calls")
            for name in ("stall", "stacks")
        )

    wait_for(lambda: len(files := job.files()) == 2 and all(map(has_spoken, files.values())))


def on_lead(job, work):
    launch(job, f"if rank == 0:\n    {work}\n    time.sleep(600)\ndist.barrier()")


@pytest.mark.parametrize(
    "work",
    [
        LOGS,
        "while True:" + "\n        forward()" * 8,
        "while True: os.pwrite(lock.fileno(), bytes(10**5), 0), time.sleep(0.05)",
    ],
    ids=["logs", "moves", "saves"],
)
def test_a_lead_that_is_at_work_is_no_suspect(job, work):
    on_lead(job, work)
    for found in (job.report(), job.stacks()):
        assert found["suspect_ranks"] == [] and [wait["waits_for"] for wait in found["waits"]] == [[0]]
        assert (
            "rank 0 is at work in" in found["summary"] and "rank 1 has waited for it in" in found["summary"]
        )
    assert job.report()["status"] == "running"


def test_it_becomes_one_when_it_stops_and_only_spins(job):
    on_lead(job, f"{LOGS}\n    spin()")
    (job.folder / "hang").touch()
    found = wait_for(lambda: (report := job.report(code=None))["status"] == "stalled" and report)
    assert found["suspect_ranks"] == [0]


@pytest.mark.parametrize(
    ("wait", "words"),
    [("store.wait(['never'])", "a store"), ("fcntl.flock(lock, fcntl.LOCK_EX)", "a file lock")],
)
def test_a_wait_outside_the_process_groups_makes_no_suspect(job, wait, words):
    on_lead(job, wait)
    found = job.report(code=1)
    assert found["suspect_ranks"] == [] and f"rank 0 waits for {words}" in found["summary"]


def test_ranks_that_all_spin_with_no_visible_call_are_stalled_with_no_suspect(job):
    launch(
        job,
        "from pretend_gpu import *; gpu = PretendGpu(0.1); gpu.all_reduce(); gpu.item()\nwhile True: pass",
    )
    found = job.report(code=1)
    assert (found["status"], found["suspect_ranks"]) == ("stalled", []) and "moving" not in found["summary"]


def test_the_stack_is_that_of_the_programs_thread_and_keeps_its_own_frames(job):
    job.write("site-packages/deep.py", "import time\ndef down(n):\n    down(n - 1) if n else time.sleep(600)")
    source = """
        sys.path.append("site-packages")
        def train():
            __import__("deep").down(150) if rank == 0 else dist.barrier()
        thread = threading.Thread(target=train)
        thread.start(), thread.join()
    """
    launch(job, source)
    shown = job.call("stacks").stdout
    assert (
        shown.startswith("rank 0 is in down (deep.py:3), from train (job.py:") and "  ...\n  train (" in shown
    )
