"""Each step of the order of strengths has a log that needs it."""

from itertools import pairwise

import pytest
from runs import crash, event, line, write_run

from distlogcfg._cli.report import read_run
from distlogcfg._logs.discover import Inputs
from distlogcfg._reader.diagnosis.detectors import detect
from distlogcfg._reader.diagnosis.findings import Strength
from distlogcfg._reader.diagnosis.verdict import diagnose

LOST = "RuntimeError", "[gloo/transport/tcp/pair.cc:547] Connection closed by peer"
MEMORY = "slurmstepd: error: Detected 1 oom_kill event in StepId=4.batch.\n"
CANCELLED = "slurmstepd: error: *** JOB 5 ON a CANCELLED AT 2026-03-02T09:20:00%s ***\n"
TIME_LIMIT = CANCELLED % " DUE TO TIME LIMIT"
EXIT = "srun: error: a: task %d: Exited with exit code 1\n"


def raised(rank, text, top="<module>"):
    lines = "Traceback (most recent call last):", f'  File "/src/fit.py", line 9, in {top}', text
    return "".join(f"[rank{rank}]:{' ' * (top == '<module>')}{it}\n" for it in lines)


def timeout(rank):
    work = "WorkNCCL(SeqNum=9, OpType=ALLREDUCE, NumelIn=4)"
    head = f"[rank{rank}]:[E302 09:19:00.1 a.cpp:1] [Rank {rank}]"
    return f"{head} Watchdog caught collective operation timeout: {work}\n"


def exits(rank, code=0):
    facts = {"event": "exit", "code": code}
    return line(3, rank, "interpreter shutting down", logger="distlogcfg", distlog=facts)


WORKER = raised(1, "RuntimeError: DataLoader worker (pid 7) exited unexpectedly")
WAITS = {rank: [crash(5, rank, *LOST)] for rank in (0, 1)}
THREAD = line(
    2, 3, "uncaught KeyError", "CRITICAL", logger="distlogcfg", distlog={"event": "crash", "thread": "t"}
)
CASES = {
    "OWN_FAULT": ({}, raised(1, "KeyError: 3") + MEMORY, "exception"),
    "LOST_RESOURCE": ({}, WORKER + MEMORY, "host-oom"),
    "VAGUE_FAULT": ({}, WORKER + "srun: error: a: task 0: Killed\n", "worker-died"),
    "KILLED": ({**WAITS, 2: []}, "srun: error: a: task 2: Segmentation fault\n", "signal"),
    "NEVER_STARTED": ({0: [], 1: [], 2: []}, TIME_LIMIT, "never-started"),
    "TIME_IS_UP": ({0: [], 1: [exits(1)], 2: [exits(2)], 3: [exits(3)]}, TIME_LIMIT, "time-limit"),
    "VANISHED": ({**WAITS, 2: [], 3: [line(4, 3, "skipped", "ERROR"), event(6, 3, "exit")]}, "", "vanished"),
    "GAVE_UP": ({**WAITS, 2: [exits(2)], 3: [line(2, 3, "no data", "ERROR"), exits(3)]}, "", "exception"),
    "LEFT": ({**WAITS, 2: [exits(2, 3)], 3: [THREAD, crash(5, 3, *LOST)]}, "", "exit"),
    "HELPER_FAULT": ({}, raised(1, "KeyError: 3", "load") + "[rank1]:INFO:app:bye\n" + EXIT % 1, "exception"),
    "EXITED_ALONE": ({}, "world_size = 3\n" + EXIT % 1 + timeout(0) + timeout(2), "exit"),
    "ODD_ONE_OUT": ({}, "world_size = 3\n" + timeout(0) + timeout(2), "collective-timeout"),
    "WAITED": ({}, raised(1, ": ".join(LOST)) + CANCELLED % "", "network"),
    "ENDED": ({}, "srun: error: a: task 0: Terminated\n" + CANCELLED % "", "cancelled"),
    "EXIT_CODE": ({rank: [] for rank in range(4)}, "pdsh@a: a: ssh exited with exit code 1\n", "exit"),
}
"""By the strength that must win over the next one: the ranks' files, the console, and the right cause."""


@pytest.mark.parametrize(("stronger", "weaker"), list(pairwise(Strength)), ids=lambda it: it.name)
def test_a_log_with_both_findings_gets_the_stronger(tmp_path, stronger, weaker):
    files, console, cause = CASES[stronger.name]
    write_run(tmp_path, {rank: [event(0, rank, "start"), *it] for rank, it in files.items()})
    (tmp_path / "console.log").write_text(console)
    verdict = diagnose(read_run(Inputs([str(tmp_path)])), set())[-1]
    assert weaker in {it.strength for it in detect(verdict.state)}
    assert (verdict.failure.strength, verdict.failure.cause) == (stronger, cause)


def test_the_order_is_that_of_the_cases():
    assert [it.name for it in Strength] == [*CASES, "UNDECIDED"]
