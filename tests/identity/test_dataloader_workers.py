"""A DataLoader worker has the rank of its parent, and the role of a worker."""

import pytest
from harness import needs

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


@needs("torch")
@pytest.mark.core_torch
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


@needs("torch")
def test_workers_carry_the_rank_that_torchrun_gave_their_parent(job):
    result = job.torchrun(LOADER, ranks=2)
    assert {(it["rank"], it["worker"]) for it in result.of()} == {(0, 0), (0, 1), (1, 0), (1, 1)}
    assert all(f"rank {it['rank']} item {it['worker']}" in it["message"] for it in result.of())
    assert "process shutting down" not in result.stderr
