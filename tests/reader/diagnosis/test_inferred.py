"""How ranks ended, from the lines of a console."""

import pytest

AGENT = "E0203 12:00:04.1 700 torch/distributed/elastic/multiprocessing/api.py:986]"
CLOSING = f"W{AGENT[1:]} Sending process 800 closing signal SIGTERM\n"
STEP_CANCELLED = "slurmstepd: error: *** STEP 4.0 ON a01 CANCELLED AT 2026-03-02T09:26:00 ***\n"
ANNOUNCED = "Exception (either an error or timeout) detected by watchdog at work: 5"
SIGNALLED = "Received a dump signal from rank 1. Last enqueued NCCL work: 6, last completed NCCL work: 5"
MET = "Process group watchdog thread terminated with exception:"
TIMED_OUT = "Watchdog caught collective operation timeout"
DUMP = 'Fatal Python error: Aborted\n\nThread 0x7f (most recent call first):\n  File "a.py", line 1 in f\n'
HANDLERS = "RuntimeError: asked to stop"
RESET = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer"
SPAWNED = "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGKILL"
WORK = "INFO:app:step done\n" * 20


def raised(rank, text):
    lines = "Traceback (most recent call last):", '  File "fit.py", line 9, in <module>', text
    return "".join(f"{line}\n" if rank is None else f"[rank{rank}]: {line}\n" for line in lines)


def spawn_quotes(text):
    head = raised(None, "torch.multiprocessing.spawn.ProcessRaisedException: ")
    return f"{head}\n-- Process 1 terminated with the following error:\n{raised(None, text)}\n"


def native(rank, text):
    return f"[rank{rank}]:[E302 09:19:00.1 ProcessGroupNCCL.cpp:1] {text}\n"


def table(*codes):
    """torchrun's, in which the last rank is the first that it saw fail."""
    rows = (
        f"[{rank}]:\n  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code} (pid: {800 + rank})\n"
        for rank, code in enumerate(codes)
    )
    return f"Failures:\n{''.join(rows)}{'=' * 60}\n"


def task(number, host, ending):
    return f"srun: error: {host}: task {number}: {ending}\n"


CONSOLES = {
    "a rank that had to be killed after it was asked": (CLOSING + table(-9, -9), "signal", [1]),
    "an error after the request, and a kill": (
        CLOSING + raised(0, "KeyError: 3") + table(1, -9),
        "signal",
        [1],
    ),
    "a handler raises after another rank's crash": (
        raised(1, "KeyError: 3") + CLOSING + raised(0, HANDLERS) + table(1, 1),
        "exception",
        [1],
    ),
    "a rank meets the same error after the request": (
        raised(1, "KeyError: 3") + CLOSING + raised(0, "KeyError: 4") + table(1, 1),
        "exception",
        [0, 1],
    ),
    "the traceback of the rank that died comes after the request": (
        CLOSING + raised(None, "KeyError: 3") + table(-15, 1),
        "exception",
        [1],
    ),
    "a handler raises when mp.spawn asks": (
        "W0203 12:00:04.1 70 torch/multiprocessing/spawn.py:9] Terminating process 800 via signal SIGTERM\n"
        + raised(0, HANDLERS)
        + raised(None, SPAWNED),
        "signal",
        [1],
    ),
    "a handler raises when Open MPI asks": (
        "a non-zero exit code. Per user-direction, the job has been aborted.\n"
        + raised(0, HANDLERS)
        + "mpirun noticed that process rank 1 with PID 0 on node a01 exited on signal 9 (Killed).\n",
        "signal",
        [1],
    ),
    "srun cancels the step after a failure": (
        f"{AGENT} agent\n" + task(1, "a02", "Exited with exit code 1") + STEP_CANCELLED,
        "exit",
        [],
    ),
    "each task is a torchrun": (f"{AGENT} agent\n" + task(1, "a02", "Killed"), "signal", []),
    "each task is some other launcher": (
        "[2026-02-03 12:00:03,101] [ERROR] [launch.py:325:main] ['python'] exits with return code = 2\n"
        + task(1, "a02", "Exited with exit code 2"),
        "exit",
        [],
    ),
    "the watchdog announces an error": (
        native(1, ANNOUNCED) + native(1, f"{MET} ECC error"),
        "hardware",
        [1],
    ),
    "its peers hear of a network error as a timeout": (
        "world_size = 3\n"
        + native(0, SIGNALLED)
        + native(2, SIGNALLED)
        + native(1, f"{MET} remote process exited"),
        "network",
        [],
    ),
    "faulthandler shows the abort after a timeout": (native(0, TIMED_OUT) + DUMP, "collective-timeout", []),
    "mp.spawn on two nodes": (
        raised(None, SPAWNED) + raised(1, RESET) + task(1, "a02", "Exited with exit code 1"),
        "signal",
        [],
    ),
    "mp.spawn on two nodes quotes an exception on each": (
        spawn_quotes("KeyError: 3") + spawn_quotes(RESET),
        "exception",
        [],
    ),
    "mp.spawn on one node": (
        spawn_quotes("KeyError: 3") + task(0, "a01", "Exited with exit code 1"),
        "exception",
        [1],
    ),
    "mp.spawn with ranks on two hosts": (
        "[rank0]: a01:7:7 [0] NCCL INFO up\n[rank2]: a02:8:8 [0] NCCL INFO up\n" + raised(None, SPAWNED),
        "signal",
        [],
    ),
    "other nodes work on after a crash, and then time out": (
        raised(None, "KeyError: 3") + WORK + native(9, TIMED_OUT),
        "exception",
        [],
    ),
}


@pytest.mark.parametrize(("console", "cause", "suspects"), CONSOLES.values(), ids=CONSOLES)
def test_the_cause_and_the_suspects(report_on, console, cause, suspects):
    found = report_on(text=console)
    assert (found["first_failure"]["cause"], found["suspect_ranks"]) == (cause, suspects)


def test_a_silent_abort_that_the_others_missed_is_no_fault_of_the_network(report_on):
    found = report_on(text=raised(0, RESET) + table(1, -6))
    assert found["summary"] == "Rank 1 aborted in native code. The console gives no known reason."
    assert found["suspect_ranks"] == []
    assert report_on(text=raised(None, RESET) + table(1, -6))["first_failure"]["cause"] == "network"


@pytest.mark.parametrize(
    ("work", "cause"), [(WORK, "exit"), ("", "exception")], ids=["a new run", "a late node"]
)
def test_a_start_after_a_failure_is_another_run_if_work_follows(report_on, work, cause):
    start = "Setting OMP_NUM_THREADS environment variable for each process to be 1\n"
    found = report_on(text=raised(1, "KeyError: 3") + table(-15, 1) + start + work + table(-15, 3))
    assert found["first_failure"]["cause"] == cause


TIMED_WORK = "".join(f"2026-03-02 09:2{minute}:00 INFO train: step {minute} done\n" for minute in range(6))
TOP = 'Traceback (most recent call last):\n  File "/job/fit.py", line 9, in <module>\n    main()\n'
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=4.0.\n"


@pytest.mark.parametrize(
    "head", ["[2026-03-02 09:30:00 TP0] Scheduler hit an exception", "The engine stopped"]
)
@pytest.mark.parametrize(("after", "status"), [("", "failed"), (TIMED_WORK, "no failure seen")])
def test_a_traceback_in_mid_line_ended_the_job_unless_work_follows(report_on, head, after, status):
    traceback = TOP.replace("<module>", "serve") + "KeyError: 'pages'\n"
    assert report_on(text=f"{TIMED_WORK}{head}: {traceback}{after}")["status"] == status


@pytest.mark.parametrize(
    ("exception", "cause"),
    [
        ("RuntimeError: a helper went away", "host-oom"),
        ("EOFError", "host-oom"),
        ("KeyError: 'labels'", "exception"),
    ],
)
def test_a_reported_kill_beats_any_exception_but_a_plain_bug(report_on, exception, cause):
    assert report_on(text=f"{TIMED_WORK}{TOP}{exception}\n{OOM}")["first_failure"]["cause"] == cause


@pytest.mark.parametrize(("hour", "is_advised"), [("09", True), ("19", False)])
def test_more_time_is_not_advised_for_a_job_that_had_stopped_working(report_on, hour, is_advised):
    ending = (
        f"slurmstepd: error: *** JOB 4 ON a01 CANCELLED AT 2026-03-02T{hour}:26:00 DUE TO TIME LIMIT ***\n"
    )
    assert ("Raise --time" in report_on(text=TIMED_WORK + ending)["first_failure"]["advice"]) == is_advised
