"""Our record says no more than the line that the program made of it."""

import logging

import pytest

from distlogcfg._capture.comparison import as_shown
from distlogcfg._records.content import body_of


def shown(line, template="", **attributes):
    record = logging.makeLogRecord(attributes)
    return body_of(as_shown(record, line, template), {})


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("step 3 done", "12:00 INFO step 3 done"),
        ("step 3 done", "\x1b[32mstep \x1b[1m3\x1b[0m done"),
        ("a\nb", "[rank0] a\n[rank0] b"),
        ("at /data/checkpoints now", "INFO at /data/check\n     points now"),
        ("at /data/checkpoints now", "INFO at /data/check   train.py:7\n     points now"),
        ('say "é"', '{"level": "info", "text": "say \\"\\u00e9\\"", "shard": "a.tar"}'),
    ],
)
def test_a_record_stands_if_the_line_holds_its_message(message, line):
    assert shown(line, msg=message, shard="a.tar", filename="train.py", lineno=7) == {
        "message": message,
        "shard": "a.tar",
    }


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("login hunter2 worked", "INFO login (gone) worked"),
        ("db://postgres:postgres@a", "INFO db://postgres:#@a"),
        ("card 4111-1111", "card 1111"),
        ("disk full: no space left", "disk full"),
        ("a\nb", "b a"),
    ],
)
def test_otherwise_the_line_is_the_message_and_the_rest_stays_out(message, line):
    assert shown(f"\x1b[31m{line}\x1b[0m\n", msg=message, repeat=message, loss=0.5) == {"message": line}


def test_an_exception_that_the_line_lacks_stays_out():
    raised = OSError, OSError("hunter2"), None
    assert (
        shown("ERROR failed\nOSError: hunter2", msg="failed", exc_info=raised)["exception"]["type"]
        == "OSError"
    )
    assert shown("ERROR failed", msg="failed", exc_info=raised) == {"message": "ERROR failed"}


@pytest.mark.parametrize(
    ("line", "template"),
    [
        ("login user=ann pin=(gone) loss=0.1", ""),
        ("login ann (gone)", "%(message)s %(user)s %(pin)s"),
        ('{"message": "login", "user": "ann"}', ""),
    ],
)
def test_a_field_stays_out_if_the_line_has_a_place_for_it_and_lacks_its_value(line, template):
    fields = shown(line, template, msg="login", user="ann", pin=1234, loss=0.125)
    assert fields == {"message": "login", "user": "ann", "loss": 0.125}


def test_the_items_of_a_dict_are_its_message():
    event = {"message": "login", "pin": "hunter2"}
    assert shown("login pin='hunter2'", msg=event) == event
    assert shown("login pin=(gone)", msg=event) == {"message": "login pin=(gone)"}
