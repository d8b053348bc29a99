"""A DataLoader worker has the rank of its parent, and the role of a worker."""

import pytest
from harness import as_rank, needs

LOADER = """
    import multiprocessing, threading, torch, distlogcfg

    class Data(torch.utils.data.Dataset):
        def __init__(self, label):
            self.label = label
        def __len__(self):
            return 2
        def __getitem__(self, index):
            log.info("routine")
            log.warning("%s, item %d", self.label, index)
            return index

    if __name__ == "__main__":
        multiprocessing.log_to_stderr(logging.INFO)
        for label in sys.argv[1:]:
            profile, method, count = label.split()
            distlogcfg.apply(profile)
            data = Data(label)
            list(torch.utils.data.DataLoader(data, num_workers=int(count), multiprocessing_context=method))
        # torch does not wait for these. One that the exit cuts short makes Python warn of a leaked semaphore.
        [thread.join() for thread in threading.enumerate() if thread.name == "QueueFeederThread"]
"""


@needs("torch")
@pytest.mark.core_torch
def test_workers_are_quiet_but_for_their_warnings_under_each_start_method(job):
    """Rank 1 is the lead here. On any other rank, the rank filter alone would hide them."""
    labels = ["quiet fork 2", "default fork 2", "default spawn 1", "default forkserver 1"]
    result = job.python(LOADER, args=labels, DISTLOG_LEAD=1, **as_rank(1, 2))
    records = [record for record in result.records if record["logger"] != "distlogcfg"]
    assert {(record["rank"], record["role"]) for record in records} == {(1, "worker")}
    assert sorted((record["message"], record["worker"]) for record in records) == sorted(
        (f"{label}, item {index}", index % int(label[-1])) for label in labels for index in range(2)
    )
