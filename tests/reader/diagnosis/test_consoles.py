"""`report` on the consoles of jobs that never used us. Those in `data/consoles` are model-written and
model-labelled, in the line formats of public logs."""

import json
import time

import pytest
from harness import ROOT
from runs import event, line, write_run

from distlogcfg._common.line_formats.table import FORMATS, parse_line
from distlogcfg._reader.diagnosis.inputs import Input, Place
from distlogcfg._reader.diagnosis.match import ALL_SIGNATURES, evidence_in
from distlogcfg._reader.diagnosis.signatures import Role
from distlogcfg._reader.logs.parser import Parser
from distlogcfg._reader.logs.source import Source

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


@pytest.mark.parametrize("signature", ALL_SIGNATURES, ids=lambda it: it.name)
def test_each_signature_is_the_first_to_fit_its_sample(tmp_path, signature):
    (tmp_path / "a.log").write_text(signature.sample + "\n")
    parser, records = Parser(Source(str(tmp_path / "a.log"))), []
    while batch := parser.read(10_000):
        records += batch.records
    found = [evidence for record in records for evidence in evidence_in(record, Place(Input(), 0, 0, ""))]
    assert [evidence.signature for evidence in found] == [signature]
    assert signature.role in (Role.ASKS, Role.START, Role.FINISH) or signature.advice.endswith(".")


@pytest.mark.parametrize("entry", FORMATS, ids=lambda entry: entry.sample[:20])
def test_each_line_format_is_the_first_to_read_its_sample(entry):
    record = parse_line(entry.sample, None)
    assert record["logger"] == entry.logger and record == parse_line(entry.sample, None, [entry])


def test_the_first_line_of_a_time_limit_blames_no_rank(report_on):
    found = report_on(FOLDER / "outside-time-limit.log")
    assert found["summary"] == "Slurm ended job 5150 at its time limit. No rank is at fault."
    assert found["first_failure"]["advice"] == "Raise --time, or checkpoint and requeue."


@pytest.mark.parametrize(
    "more",
    [
        {"message": "['aws'] exits with return code = 1; retrying"},
        {"message": "Fatal Python error: Aborted", "logger": "stack"},
        {"message": "a01: task 2: Out Of Memory", "logger": "slurm"},
        {"message": "KeyError: 3", "logger": "traceback"},
        {"message": "failed (exitcode: 1) local_rank: 0", "logger": "torch"},
    ],
)
def test_a_programs_own_words_are_never_a_launchers(tmp_path, report_on, more):
    own = line(1, 0, level="ERROR", world_size=1, **more) + line(2, 0, "done", world_size=1)
    lines = [event(0, 0, "start", world_size=1), own, event(3, 0, "exit", world_size=1)]
    assert report_on(write_run(tmp_path / "run", {0: lines}))["status"] == "finished"
    assert report_on(text=own)["status"] == "no failure seen"
    stock = f"ERROR:{more.get('logger', 'app')}:{more['message']}\nINFO:app:done\n"
    assert report_on(text=stock)["status"] == "no failure seen"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "[rank1]:iter 11: loss 2.5\n[rank1]:iter 12: loss nan, time 3ms\n[rank0]:iter 13: loss nan\n",
            (1, 12),
        ),
        (" 7%|#   | 14/200 [00:01<00:09, 9.1it/s]\n{'loss': inf, 'epoch': 0.1}\n", (None, 14)),
        *(
            (line(1, 2, "stepped", step=5, loss=0.1) + line(2, 2, "stepped", step=6, loss=loss), (2, 6))
            for loss in ("NaN", "-Infinity", "nan", "inf")
        ),
        ("best_loss: inf\nloss_scale: 65536\ninference took 3 s\n", None),
    ],
)
def test_the_first_loss_that_is_not_finite_is_a_finding_and_no_failure(report_on, text, expected):
    found = report_on(text=text)
    first = found["first_non_finite"]
    assert found["status"] == "no failure seen" and (first and (first["rank"], first["step"])) == expected


def test_noise_is_counted_by_message(report_on):
    first = report_on(FOLDER / "noise-is-one-bucket.log")["noise"][0]
    assert (first["message"], first["lines"]) == ("cache miss for shard N", 12)


def test_no_remedy_hides_the_evidence_of_a_failure(report_on):
    chatter = "a:1:1 [0] NCCL INFO Channel 00\n" * 300
    assert "NCCL_DEBUG=WARN" in report_on(text=chatter)["noise"][0]["remedy"]
    assert (
        "NCCL_DEBUG"
        not in report_on(text=chatter + "srun: error: Node failure on b7\n")["noise"][0]["remedy"]
    )


def test_a_message_that_ends_in_a_colon_goes_on_and_an_exception_just_before_is_evidence(report_on):
    head = 'Traceback (most recent call last):\n  File "a.py", line 1, in {}\n'
    text = f"{head.format('load')}RuntimeError: cannot import, because of this:\nundefined symbol: _ZNK3\n"
    evidence = report_on(text=f"{text}{head.format('<module>')}AssertionError\n")["first_failure"]["evidence"]
    assert (evidence[0], evidence[-1]) == ("AssertionError", "undefined symbol: _ZNK3")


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
