"""`report` finds the straggler from real ranks' heartbeats."""

import sys

import pytest
from harness import ROOT, needs

from distlogcfg._profile.installed import torch_version

PROGRAMS = ROOT / "benchmarks/programs"


@needs("torch")
@pytest.mark.parametrize(
    ("pace", "ranks", "slow"),
    [("0.6", 4, [2])],
)
def test_the_pace_on_pretend_gpus(job, pace, ranks, slow):
    job.write("beats.yaml", "extends: live\nlive: {heartbeat: 3}")
    job.run(
        sys.executable, PROGRAMS / "gpu_job.py", pace, 0.2, 1, 10, DISTLOG_PROFILE="beats.yaml", RANKS=ranks
    )
    found = job.report()
    assert found["slow_ranks"] == slow and bool(found["pace"]) == bool(slow)
    assert not slow or "% of its time in load_batch (gpu_job.py:" in found["summary"]


@needs("torch")
def test_time_in_a_dataloader_is_called_that_with_the_place_of_its_workers(job):
    source = """
        import time, torch, torch.distributed as dist
        dist.init_process_group("gloo")
        class Images(torch.utils.data.Dataset):
            def __len__(self):
                return 60
            def __getitem__(self, index):
                time.sleep(0.15 if os.environ["RANK"] == "1" else 0.01)
                return index
        def log_every(batches):
            yield from batches
        for _ in log_every(torch.utils.data.DataLoader(Images(), num_workers=1)):
            time.sleep(0.05)
            dist.barrier()
        time.sleep(0.5)
    """
    job.write("beats.yaml", "extends: live\nlive: {heartbeat: 2.5}")
    job.torchrun(source, ranks=2, DISTLOG_PROFILE="beats.yaml")
    pace = job.report()["pace"]
    assert pace.startswith("Rank 1 holds") and "in its DataLoader" in pace and "__getitem__ (job.py:" in pace


@pytest.mark.usefixtures("json_console")
@needs("torch")
@pytest.mark.core_torch
@pytest.mark.skipif((torch_version() or ()) < (2, 13), reason="gloo has no flight recorder")
@pytest.mark.parametrize(("shape", "pace", "slow"), [("ddp", "0.99", [2]), ("pipeline", "healthy", [])])
def test_report_names_the_slow_rank_and_no_stage_of_a_pipeline(job, shape, pace, slow):
    job.write("beats.yaml", "extends: live\nlive: {heartbeat: 3}")
    script = ROOT / "benchmarks/programs/paced_job.py"
    job.run(sys.executable, script, shape, pace, 12, DISTLOG_PROFILE="beats.yaml")
    found = job.report("--html", "page.html")
    assert found["slow_ranks"] == slow and ("time in load_batch (paced_job.py:" in found["summary"]) == bool(
        slow
    )
    assert "Waiting for other ranks" in job.read("page.html")
