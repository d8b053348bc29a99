"""NCCL's watchdog aborts a rank for a timeout and for an error alike, and says which only on the console."""

import os
import sys

import pytest
from harness import as_rank, events, strict

pytestmark = pytest.mark.usefixtures("json_console")

HEAD = "[rank1]:[E302 10:03:10.1 ProcessGroupNCCL.cpp:1895] [PG ID 0 PG GUID 0(default_pg) Rank 1]"
ANNOUNCED = f"{HEAD} Exception (either an error or timeout) detected by watchdog at work: 5\n"
MET = f"{ANNOUNCED}{HEAD} Process group watchdog thread terminated with exception:"
ECC = f"{MET} CUDA error: uncorrectable ECC error encountered, password=hunter2hunter2\n"
NETWORK = f"{MET} NCCL error: remote process exited or there was a network error\n"
TIMEOUT = f"{HEAD} Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5, OpType=ALLREDUCE)\n"
RANKS = """
    import ctypes, time
    log.info("step 1")
    open("up" + os.environ["RANK"], "w").close()
    if os.environ["RANK"] == "1":
        while not os.path.exists("up0"):
            time.sleep(0.01)
        os.write(2, os.environ["SAYS"].encode())
        libc = ctypes.CDLL(None)
        libc.pthread_create(ctypes.byref(ctypes.c_ulong()), None, libc.abort, None)
    time.sleep(60)
"""
# As srun does, it gives the ranks pipes, and ends the other when one has died.
LAUNCHER = """
    RANK=0 python job.py 2> >(cat >&2) & other=$!
    RANK=1 python job.py 2>&1 | cat >&2
    kill $other; wait; exit 1
"""


def launch(job, says, *command, mode="w", profile="live"):
    job.script(RANKS), job.write("launch.sh", LAUNCHER)
    command = command or ("distlogcfg", "run", "--", "bash", "launch.sh")
    with open(job.folder / "out.txt", mode) as console:
        job.run(*command, code=None, stderr=console, SAYS=says, DISTLOG_PROFILE=profile, WORLD_SIZE=2)
    return strict(job.read("out.txt").splitlines()[-1])


@pytest.mark.parametrize(
    ("says", "cause", "suspects", "retry"),
    [
        (ECC, "hardware", [1], True),
        (NETWORK, "network", [], True),
        (TIMEOUT, "stuck", [0], None),
    ],
    ids=["ecc", "network", "timeout"],
)
def test_the_reason_is_read_from_a_console_that_is_a_file(job, says, cause, suspects, retry):
    verdict, found = launch(job, says)["distlog"], job.report(code=1)
    assert (verdict["cause"], verdict["suspect_ranks"], verdict["next"]["retry"]) == (cause, suspects, retry)
    assert (found["first_failure"]["cause"], found["next"]) == (cause, verdict["next"])
    assert found["next"]["exclude_hosts"] == (found["hosts"] if says == ECC else [])
    assert "hunter2" not in str(verdict) + str(job.files("distlogs/*/*.jsonl"))


def test_torchruns_agent_reads_it_too(job):
    verdict = launch(job, ECC, "torchrun", "--standalone", "--nproc-per-node=2", "job.py")
    assert "uncorrectable ECC" in verdict["message"] and verdict["distlog"]["suspect_ranks"] == [1]


@pytest.mark.parametrize(("profile", "cause"), [("live", "signal"), ("live,all-json", "hardware")])
def test_on_a_pipe_only_all_json_knows_the_reason(job, profile, cause):
    job.script(RANKS), job.write("launch.sh", LAUNCHER)
    console = job.cli(
        "run", "--profile", profile, "--", "bash", "launch.sh", code=1, SAYS=ECC, WORLD_SIZE=2
    ).stderr
    [verdict] = events([strict(console.splitlines()[-1])], "verdict")
    assert verdict["distlog"]["cause"] == cause
    if cause == "signal":
        assert verdict["message"].startswith("Rank 1 aborted in native code. The reason is on the console.")
        assert (verdict["distlog"]["suspect_ranks"], verdict["distlog"]["next"]["retry"]) == ([], None)


@pytest.mark.parametrize(("mode", "cause"), [("a", "network"), ("w", "signal")])
def test_the_lines_of_another_job_in_the_same_file_explain_nothing(job, mode, cause):
    first = launch(job, NETWORK)["distlog"]["folder"]
    second = launch(job, ECC, mode=mode)["distlog"]["folder"]
    third = launch(job, "", mode="a")["distlog"]["folder"]
    causes = [job.report(run, code=1)["first_failure"]["cause"] for run in (first, second, third)]
    assert causes == [cause, "hardware", "signal"]


def test_with_no_parent_the_file_is_read_unless_it_was_written_much_later(job):
    job.write("up0", "")
    with open(job.folder / "out.txt", "w") as console:
        variables = {"SAYS": ECC, "DISTLOG_PROFILE": "cluster", **as_rank(1, 2)}
        job.run(sys.executable, job.script(RANKS), code=-6, stderr=console, **variables)
    assert job.report(code=1)["first_failure"]["cause"] == "hardware"
    later = os.path.getmtime(job.folder / "out.txt") + 3600
    os.utime(job.folder / "out.txt", (later, later))
    assert job.report(code=1)["first_failure"]["cause"] == "signal"
