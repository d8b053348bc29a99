"""Which lines of an error `report` quotes."""

import pytest
from runs import failed_run

from distlogcfg._common.tracebacks import CHAINED, HEADER

WORK = "".join(f"2026-03-02 09:2{minute}:00 INFO train: step {minute} done\n" for minute in range(6))
TOP = 'Traceback (most recent call last):\n  File "/job/fit.py", line 9, in <module>\n    main()\n'
EXIT = "srun: error: a01: task 0: Exited with exit code 1\n"


def said(found):
    return " ".join([found["summary"], *found["first_failure"]["evidence"]])


def test_the_last_line_of_a_message_is_quoted(report_on):
    message = "RuntimeError: it could not start\nFirst detail\nSecond detail\nThird detail\n"
    message += "Reason: the licence ran out\n"
    assert "the licence ran out" in said(report_on(text=TOP + message))


def test_of_copies_that_tore_each_other_a_whole_one_is_quoted(report_on):
    whole = "OSError: the shard /data/07.tar is empty"
    found = report_on(text=f"{TOP}OSError: the shOSError: the shard /data/07.tar is empty\n{TOP}{whole}\n")
    assert found["first_failure"]["message"] == whole


def test_the_earliest_unusual_error_is_quoted_as_a_guess(report_on):
    usual = "Error: the cache is cold\n"
    ending = f"{usual}Error: no mesh in grid.h5\nError: giving up\nsee the manual\nElapsed: 3 s\n{EXIT}"
    found = report_on(text=f"{usual}{WORK * 2}{ending}")
    assert "no mesh in grid.h5 (a guess)" in found["summary"] and "Elapsed" not in said(found)


def test_a_message_that_ends_in_a_colon_goes_on_and_an_exception_just_before_is_evidence(report_on):
    head = 'Traceback (most recent call last):\n  File "a.py", line 1, in {}\n'
    text = f"{head.format('load')}RuntimeError: cannot import, because of this:\nundefined symbol: _ZNK3\n"
    evidence = report_on(text=f"{text}{head.format('<module>')}AssertionError\n")["first_failure"]["evidence"]
    assert (evidence[0], evidence[-1]) == ("AssertionError", "undefined symbol: _ZNK3")


@pytest.mark.parametrize(
    ("link", "message", "function"),
    [
        (CHAINED[1], "OSError: truncated", "read"),
        (CHAINED[0], "uncaught RuntimeError: cannot load shard 12", "load"),
    ],
)
def test_the_first_line_leads_with_the_error_that_another_was_raised_from(
    tmp_path, report_on, link, message, function
):
    inner = f'{HEADER}:\n  File "io.py", line 3, in read\nOSError: truncated'
    outer = f'{HEADER}:\n  File "train.py", line 9, in load\nRuntimeError: cannot load shard 12'
    failure = report_on(failed_run(tmp_path, traceback=f"{inner}\n\n{link}:\n\n{outer}"))["first_failure"]
    assert failure["message"] == message
    assert any(line.endswith(f"in {function}") for line in failure["evidence"])
    for words in ("truncated", "shard 12"):
        assert sum(words in line for line in failure["evidence"]) == 1
