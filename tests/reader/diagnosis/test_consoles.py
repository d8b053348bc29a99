"""`report` on the consoles of jobs that never used us. Those in `data/consoles` are model-written and
model-labelled, in the line formats of public logs."""

import json
import time

import pytest
from harness import ROOT

FOLDER = ROOT / "tests/data/consoles"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.fixture
def in_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC"), time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("name", EXPECTED)
def test_each_console_gets_its_right_answer(report_on, name, in_utc):
    found, right = report_on(FOLDER / name), EXPECTED[name]
    failure = found["first_failure"] or {}
    assert (found["status"] == "failed") == right["failed"]
    if right["failed"]:
        assert failure["cause"] in right["cause"] and failure["advice"]
        assert right["quote"] in " ".join([found["summary"], failure["message"], *failure["evidence"]])
    facts = {
        "suspects": found["suspect_ranks"],
        "host": failure.get("host"),
        "world_size": found["world_size"],
        "attempts": len(found["attempts"]),
        "retry": found["next"]["retry"],
        "duration": round(found["duration"] or 0),
        "time": (failure.get("time") or "")[:19],
    }
    assert {key: facts[key] for key in facts if key in right} == {k: right[k] for k in facts if k in right}


def test_the_first_line_of_a_time_limit_blames_no_rank(report_on):
    found = report_on(FOLDER / "outside-time-limit.log")
    assert found["summary"] == "Slurm ended job 5150 at its time limit. No rank is at fault."
    assert found["first_failure"]["advice"] == "Raise --time, or checkpoint and requeue."


@pytest.mark.parametrize(
    ("code", "said", "quote"),
    [
        (-9, "Signal 9 (SIGKILL) received by PID 8", "received by PID 8"),
        (
            1,
            'Traceback (most recent call last):\n    File "a.py", line 1, in f\n  KeyError: 3',
            "KeyError: 3",
        ),
    ],
)
def test_torchruns_table_is_read_to_the_end_of_each_row(report_on, code, said, quote):
    row = f"  rank      : 5 (local_rank: 1)\n  exitcode  : {code} (pid: 8)\n  traceback : {said}\n"
    found = report_on(text=f"Root Cause (first observed failure):\n[0]:\n{row}{'=' * 60}\n")
    assert found["suspect_ranks"] == [5] and quote in " ".join(found["first_failure"]["evidence"])


TIMEOUT = "[rank0]:[E203 12:05:01.1 a.cpp:6] [Rank 0] Watchdog caught collective operation timeout\n"
CRASH = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\nKeyError: 3\n'


@pytest.mark.parametrize(
    ("text", "cause", "quote"),
    [
        (f"{TIMEOUT}terminate called without an active exception\n", "collective-timeout", "Watchdog"),
        ("terminate called without an active exception\n", "signal", "active exception"),
        (f"Error: mkl-service is incompatible with libgomp\n{CRASH}", "exception", "KeyError: 3"),
        (
            f"[2026-02-03 12:00:03,101] [ERROR] [launch.py:325:sigkill_handler] {['python'] * 200} "
            "exits with return code = 2\n",
            "exit",
            "return code = 2",
        ),
    ],
)
def test_a_line_that_says_little_does_not_hide_the_cause(report_on, text, cause, quote):
    failure = report_on(text=text)["first_failure"]
    assert failure["cause"] == cause and quote in failure["evidence"][0]
