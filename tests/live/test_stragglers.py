"""`report` finds the straggler from real ranks' heartbeats. A sleep stands in for the GPU's work."""

import pytest
from harness import ROOT, needs

from distlogcfg._profile.installed import torch_version

pytestmark = needs("torch")
needs_recorder = pytest.mark.skipif((torch_version() or ()) < (2, 13), reason="gloo has no flight recorder")

BEGIN = """
    import time, torch, torch.distributed as dist
    from unittest import mock
    # A few seconds must give as many samples of the rank and of its workers as a minute does.
    mock.patch("distlogcfg._live.workers.PERIOD", 0.08).start()
    mock.patch("distlogcfg._live.heartbeat._BUDGET", 1).start()
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    def load_batch():
        time.sleep(0.16 if rank == 2 else 0.01)
        return torch.ones(8, 4)
"""
END = """
    time.sleep(0.5)  # gloo can deadlock if its group is freed while its threads still free their work
    dist.destroy_process_group()
"""


def train(job, source, ranks=4, **variables):
    profile = job.write("p.yaml", "extends: live\nlive: {heartbeat: 1.5}")
    job.finish(job.fork_ranks(job.script(BEGIN, source, END), ranks=ranks, profile=profile, **variables))
    return job.report("--html", "page.html")


@pytest.mark.core_torch
@needs_recorder
def test_under_ddp_the_rank_that_loads_slowly_is_named(job):
    source = """
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
        for _ in range(25):
            batch = load_batch()
            time.sleep(0.04)
            model(batch).sum().backward()
    """
    found = train(job, source, PRELOAD="torch._dynamo")
    assert found["slow_ranks"] == [2] and "time in load_batch (job.py:" in found["summary"]
    assert "Waiting for other ranks" in job.read("page.html")


@pytest.mark.core_torch
@needs_recorder
def test_the_stage_of_a_pipeline_that_takes_longest_is_not(job):
    source = """
        for _ in range(25):
            rank > 0 and dist.irecv(torch.ones(8, 4), rank - 1).wait()
            batch = load_batch()
            rank < 3 and dist.isend(batch, rank + 1).wait()
            dist.all_reduce(batch)
    """
    assert train(job, source)["slow_ranks"] == []
    assert "Waiting for other ranks" in job.read("page.html")


def test_it_is_named_also_where_the_ranks_run_ahead_of_their_gpus(job):
    source = """
        from pretend_gpu import PretendGpu
        gpu = PretendGpu(poll=1)
        for _ in range(25):
            load_batch()
            gpu.kernel(0.08), gpu.all_reduce()
            gpu.item()
    """
    found = train(job, source, PYTHONPATH=ROOT / "benchmarks/programs")
    assert found["slow_ranks"] == [2] and "% of its time in load_batch (job.py:" in found["summary"]


def test_time_in_a_dataloader_is_called_that_with_the_place_of_its_workers(job):
    source = """
        class Images(torch.utils.data.Dataset):
            def __len__(self):
                return 35
            def __getitem__(self, index):
                time.sleep(0.15 if rank == 1 else 0.01)
                return index
        def log_every(batches):
            yield from batches
        for _ in log_every(torch.utils.data.DataLoader(Images(), num_workers=1)):
            time.sleep(0.05)
            dist.barrier()
    """
    words = train(job, source, ranks=2)["pace"]
    assert (
        words.startswith("Rank 1 holds") and "in its DataLoader" in words and "__getitem__ (job.py:" in words
    )
