"""Stragglers under real DDP, in a pipeline and in a DataLoader."""

import pytest
from harness import needs
from live.test_stragglers import train

from distlogcfg._profile.installed import torch_version

pytestmark = needs("torch")
needs_recorder = pytest.mark.skipif((torch_version() or ()) < (2, 13), reason="gloo has no flight recorder")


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
