"""Whether to run a job again, and which hosts to leave out."""

import pytest
from runs import crash, event, write_run

CANCELLED = "slurmstepd: error: *** JOB 7 ON a CANCELLED AT 2026-02-03T12:00:03"


@pytest.mark.parametrize(
    ("kind", "text", "retry", "hosts"),
    [
        ("KeyError", "'labels'", False, []),
        ("torch.OutOfMemoryError", "CUDA out of memory", False, []),
        ("RuntimeError", "CUDA error: device-side assert triggered", False, []),
        ("RuntimeError", "CUDA error: an illegal memory access was encountered", None, []),
        ("RuntimeError", "CUDA error: uncorrectable ECC error encountered", True, ["node1"]),
        ("RuntimeError", "Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus", True, ["node1"]),
        ("RuntimeError", "Xid (PCI:0000:3b:00): 31, MMU Fault", None, []),
        ("RuntimeError", "Invalid access of peer GPU memory over nvlink or a hardware error", None, []),
        ("DistBackendError", "NCCL error in: a.cpp, unhandled system error", True, []),
        ("ConnectionResetError", "the object store hung up", None, []),
    ],
)
def test_by_exception(tmp_path, report_on, kind, text, retry, hosts):
    lines = {rank: [event(0, rank, "start", world_size=9)] for rank in range(9)}
    lines[8].append(crash(1, 8, kind, text, world_size=9))
    step = report_on(write_run(tmp_path / "run", lines))["next"]
    assert (step["retry"], step["exclude_hosts"]) == (retry, hosts) and step["why"]


@pytest.mark.parametrize(
    ("console", "retry"),
    [
        (f"{CANCELLED} DUE TO PREEMPTION ***", True),
        ("srun: error: Node failure on b7", True),
        (f"{CANCELLED} ***", False),
        (f"{CANCELLED} DUE TO TIME LIMIT ***", None),
        ("step 2", None),
    ],
)
def test_by_the_schedulers_word(report_on, console, retry):
    step = report_on(text=f"step 1\n{console}\n")["next"]
    assert (step["retry"], step["exclude_hosts"]) == (retry, [])
