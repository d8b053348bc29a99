"""Whether to run a job again, and which hosts to leave out."""

import pytest
from runs import ECC, LOST, crash, event, line, write_run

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
        ("OSError", "the mount has gone", None, []),
        ("AssertionError", "no GPU is available", None, []),
        ("ValueError", "ProcessGroupNCCL is only supported with GPUs, no GPUs found!", None, []),
        ("ValueError", "no model\nConnectionError: the hub is down", None, []),
        ("ImportError", "libcuda.so.1: cannot open shared object file", None, []),
        ("ImportError", "cannot import name 'shard'", False, []),
        *(
            ("RuntimeError", f"Xid (PCI:0000:3b:00): {number}, pid=7", True, ["node1"])
            for number in (46, 74, 149, 158)
        ),
        ("RuntimeError", "Xid (PCI:0000:3b:00): 94, Contained ECC error", True, []),
        ("RuntimeError", "Xid (PCI:0000:3b:00): 63, pid=48, Row Remapper", None, []),
        ("RuntimeError", "Xid (PCI:0000:3b:00): 92, High single-bit ECC error rate", None, []),
    ],
)
def test_by_exception(tmp_path, report_on, kind, text, retry, hosts):
    lines = {rank: [event(0, rank, "start", world_size=9)] for rank in range(9)}
    for rank in range(8):
        lines[rank].append(crash(2, rank, *LOST, world_size=9))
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


def with_ecc(tmp_path, faulty, seen=16, node=None):
    """Of sixteen ranks on two hosts, some have an ECC error and the others lose their peer."""

    def lines(rank):
        start = event(0, rank, "start", world_size=16)
        if node:
            start = start.replace('"format"', f'"node":"{node(rank)}","format"')
        return [start, crash(1, rank, *(ECC if rank in faulty else LOST), world_size=16)]

    return write_run(tmp_path / "run", {rank: lines(rank) for rank in range(seen)})


@pytest.mark.parametrize(
    ("faulty", "seen", "hosts"),
    [
        ([3], 16, ["node0"]),
        (range(8), 16, ["node0"]),
        ([3], 8, ["node0"]),
        ([3, 9], 16, []),
        (range(16), 16, []),
        (range(8), 8, []),
    ],
    ids=[
        "one rank",
        "one host",
        "one rank of those seen",
        "two hosts",
        "every rank",
        "every rank that is seen",
    ],
)
def test_a_host_is_excluded_only_if_it_alone_shows_the_fault(tmp_path, report_on, faulty, seen, hosts):
    step = report_on(with_ecc(tmp_path, faulty, seen))["next"]
    assert (step["retry"], step["exclude_hosts"]) == (True, hosts)


@pytest.mark.parametrize(
    ("node", "name"), [(lambda rank: f"gpu{rank // 8}", "gpu1"), (lambda rank: "gpu0", "node1")]
)
def test_it_has_slurms_name_unless_all_hosts_got_the_same(tmp_path, report_on, node, name):
    assert report_on(with_ecc(tmp_path, [9], node=node))["next"]["exclude_hosts"] == [name]


def test_a_lost_peer_is_no_network_fault_while_that_peer_may_have_more_to_tell(tmp_path, report_on):
    run = with_ecc(tmp_path, [])
    assert report_on(run)["next"]["retry"] is True
    assert report_on(*sorted(run.iterdir())[:8])["next"]["retry"] is None


def test_two_attempts_that_were_ended_at_one_step_did_not_fail_alike(tmp_path, report_on):
    def life(attempt):
        own, start = {"attempt": attempt, "world_size": 1}, 100 * attempt
        interrupted = line(
            start + 2, 0, "exit", logger="distlogcfg", distlog={"event": "exit", "code": 130}, **own
        )
        return [event(start, 0, "start", **own), line(start + 1, 0, "step 5", **own), interrupted]

    assert (
        report_on(write_run(tmp_path / "run", {0: life(0) + life(1)}))["next"]["why"]
        == "Someone interrupted it."
    )


def failed_attempt(attempt, step, error):
    own, start = {"attempt": attempt, "world_size": 1}, 100 * attempt
    return [
        event(start, 0, "start", **own),
        line(start + 1, 0, f"step {step}", **own),
        crash(start + 2, 0, *error, **own),
    ]


def test_two_attempts_on_the_same_faulty_gpu_are_retried_elsewhere(tmp_path, report_on):
    lines = failed_attempt(0, 5, ECC) + failed_attempt(1, 5, ECC)
    step = report_on(write_run(tmp_path / "run", {0: lines}))["next"]
    assert (step["retry"], step["exclude_hosts"]) == (True, ["node0"])


RESTARTS = """
    log.info("step 5")
    raise RuntimeError(sys.argv[1 + int(os.environ["TORCHELASTIC_RESTART_COUNT"])])
"""
NETWORK = "RuntimeError", "NCCL error in: a.cpp, unhandled system error"


def test_after_a_restart_that_fails_in_another_way_the_first_line_has_both_causes(job):
    errors = "bad sample " + "x" * 300, ECC[1] + "y" * 300
    command = "torchrun", "--standalone", "--max-restarts=1", job.script(RESTARTS), *errors
    job.run(*command, code=1, DISTLOG_PROFILE="cluster")
    found = job.report(code=1)
    first_line = job.call("report", code=1).stdout.splitlines()[0]
    assert "bad sample" in first_line and "ECC" in first_line and len(first_line) <= 200
    assert (found["next"]["retry"], found["next"]["exclude_hosts"]) == (True, found["hosts"])
    assert job.report("--attempt", "0", code=1)["next"] == {
        "retry": None,
        "exclude_hosts": [],
        "why": "The log does not show whether another attempt would do better.",
    }
    shown = job.call("view", "--attempt", "0", "--level", "ERROR", "--role", "main").stdout
    assert "bad sample" in shown and "ECC" not in shown
    assert "there is no attempt 2" in job.call("report", "--attempt", "2", code=2).stderr


@pytest.mark.parametrize(("second_step", "retry"), [(5, False), (9, True)])
def test_the_same_failure_at_the_same_step_is_not_retried(tmp_path, report_on, second_step, retry):
    lines = failed_attempt(0, 5, NETWORK) + failed_attempt(1, second_step, NETWORK)
    step = report_on(write_run(tmp_path / "run", {0: lines}))["next"]
    assert (step["retry"], step["exclude_hosts"]) == (retry, [])
