"""The rule for masks: our record says no more than the line that the program made of it.

If the line holds the message and the exception as they were made, the record stands. If not, the line is the
message, and whatever it left out stays out.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from logging import LogRecord
from operator import itemgetter
from typing import Any, NamedTuple

from .._records.content import STANDARD, copy_of, exception_of, message_of
from .._records.text import holds, readable, strip_escapes
from .._records.values import safe_text

_SAID = ("msg", "args", "exc_info", "exc_text", "stack_info")
"""The attributes that make up what a record says."""


class Line(NamedTuple):
    """What one writer of the program's made of a record."""

    text: str | None
    """None if the writer is known to write the whole record that it was given."""
    given: LogRecord
    """The record, with whatever the program's filters had changed by then."""
    template: str = ""
    """The formatter's format, which may put a field in the line without its name."""


class Version(NamedTuple):
    record: LogRecord
    is_whole: bool


def version_of(made: LogRecord, line: Line) -> Version:
    """As much of the record as the line shows."""
    if line.text is None:
        is_whole = says_all_of(line.given, made)
        return Version(line.given if is_whole else without_fields(line.given), is_whole)
    text = readable(line.text)
    if holds_record(text, made):
        return Version(_without_masked_fields(line, text), True)
    if not says_the_same(made, line.given) and holds_record(text, line.given):  # a filter has masked it
        return Version(without_fields(line.given), False)
    return Version(with_message(made, strip_escapes(line.text).strip()), False)


def holds_all(text: str, message: str, fields: Iterable[str], template: str) -> bool:
    """A quick way to see that a record with no exception stands. If it says no, `version_of` decides."""
    for name in fields:
        if type(name) is not str or name in text or name in template:
            return False
    return message in text and not text.startswith("{")


def says_the_same(one: LogRecord, other: LogRecord) -> bool:
    return one is other or all(getattr(one, name) is getattr(other, name) for name in _SAID)


def says_all_of(changed: LogRecord, made: LogRecord) -> bool:
    """Whether a filter's changes have left all that the record said. It may have added a prefix."""
    if says_the_same(changed, made):
        return True
    exception = exception_of(changed) or {"traceback": ""}
    return holds_record(f"{message_text(changed)}\n{changed.exc_text or exception['traceback']}", made)


def holds_record(text: str, record: LogRecord) -> bool:
    """Whether a text has the record's message and its exception."""
    if not holds(text, message_text(record)):
        return False
    if isinstance(record.msg, dict) and not _holds_value(text, record.msg):  # its items are the message
        return False
    exception = exception_of(record) if record.exc_info or record.exc_text else None
    return exception is None or holds_traceback(text, exception["traceback"])


def holds_traceback(text: str, traceback: str) -> bool:
    """Like `holds`, without the lines of carets, which not every printer of tracebacks draws."""
    return holds(text, "\n".join(line for line in traceback.splitlines() if line.strip(" ^~|")))


def message_text(record: LogRecord) -> str:
    """The message as a formatter gets it, without colours. Of a dict, that is the item `message`."""
    if isinstance(record.msg, dict) and not record.args:
        return safe_text(record.msg.get("message", ""))
    try:
        return strip_escapes(record.getMessage())
    except (TypeError, ValueError, KeyError):  # the arguments do not fit, which `message_of` notes
        return message_of(record)


def as_plain_text(record: LogRecord) -> str:
    """The message, the fields and the traceback, with nothing escaped."""
    fields = [f"{name}={safe_text(value)}" for name, value in sorted(_fields(record), key=itemgetter(0))]
    text, exception = " ".join([message_text(record), *fields]), exception_of(record)
    return f"{text}\n{exception['traceback']}" if exception else text


def with_message(record: LogRecord, text: str) -> LogRecord:
    """A record from the same logger, level and place that says this text and nothing else."""
    return without_fields(copy_of(record, msg=text, args=(), exc_info=None, exc_text=None, stack_info=None))


def without_fields(record: LogRecord) -> LogRecord:
    """A field may repeat what was masked in the message."""
    return _without(record, [name for name, _ in _fields(record)])


def _without_masked_fields(line: Line, text: str) -> LogRecord:
    """Leaves out each field that the line has a place for, and does not show as it is.

    A line of JSON has a place for every field. Any other has one for the fields that it names.
    """
    record = line.given
    is_json = line.text is not None and text != strip_escapes(line.text)
    masked = []
    for name, value in _fields(record):
        if name in text or name in line.template or is_json:
            beside = text.replace(message_text(record), "", 1)
            is_named = any(name + mark in beside for mark in "=:'\"") or name in line.template
            if (is_named or is_json) and not _holds_value(beside, value):
                masked.append(name)
    if record.stack_info and not holds(text, safe_text(record.stack_info)):
        record = copy_of(record, stack_info=None)
    return _without(record, masked) if masked else record


def _holds_value(text: str, value: Any) -> bool:
    """A float may be rounded, and is no secret. Nor is a tensor, whose text would be read from its device."""
    if value is None or isinstance(value, (bool, float)) or hasattr(type(value), "dtype"):
        return True
    if isinstance(value, dict):
        return all(_holds_value(text, item) for item in value.values())
    if isinstance(value, (list, tuple)):
        return all(_holds_value(text, item) for item in value)
    return holds(text, safe_text(value)) or holds(text, safe_text(value, repr).strip("'\""))


def _fields(record: LogRecord) -> Iterator[tuple[str, Any]]:
    for name in record.__dict__.keys() - STANDARD:
        if isinstance(name, str) and not name.startswith("_"):
            yield name, record.__dict__[name]


def _without(record: LogRecord, names: list[str]) -> LogRecord:
    record = copy_of(record)
    for name in names:
        del record.__dict__[name]
    return record
