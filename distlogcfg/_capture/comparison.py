"""Compares a record with the text that the program's handlers made of it. What they mask stays masked."""

from __future__ import annotations

from logging import LogRecord
from typing import Any

from .._records.content import STANDARD, copy_of, exception_of, message_of
from .._records.fast_content import extra_of
from .._records.text import contains_lines, readable, strip_escapes
from .._records.values import safe_text
from .._system.signals import unless_from_signal


def as_shown(record: LogRecord, console_text: str, formats: str = "") -> LogRecord:
    """Returns as much of the record as the console's text shows.

    If the text has the message and the exception, the record is kept, without the fields that the text masks.
    Any other text becomes the record's message. `formats` are the formatters' format strings, which can put a
    field into the text without its name.
    """
    if _is_shown_as_it_is(record, console_text, formats):
        return record
    shown = strip_escapes(console_text)
    text = readable(shown)
    if not shows_record(text, record):
        return with_message(record, shown.strip())
    if record.stack_info and not contains_lines(text, safe_text(record.stack_info)):
        record = copy_of(record, stack_info=None)
    is_json = text != shown  # `readable` changes nothing else
    return without(
        record, [name for name in field_names(record) if _is_masked(record, name, text, formats, is_json)]
    )


def _is_shown_as_it_is(record: LogRecord, text: str, formats: str) -> bool:
    """A quick check for the usual record: the text has its message, and mentions none of its fields."""
    if (extra := extra_of(record)) is None or type(record.msg) is not str or "{" in text:
        return False
    for name in extra:
        if type(name) is not str or name in text or name in formats:
            return False
    return _message(record) in text


def shows_record(text: str, record: LogRecord) -> bool:
    """Whether a text has the record's message and its exception.

    The text must have been through `readable`.
    """
    message = _message(record)
    # rich wraps a long message round the column that has the place.
    if not (
        contains_lines(text, message)
        or contains_lines(text.replace(f"{record.filename}:{record.lineno}", "", 1), message)
    ):
        return False
    if isinstance(record.msg, dict) and not _shows_value(text, record.msg):  # its items are the message
        return False
    exception = exception_of(record) if record.exc_info or record.exc_text else None
    if exception is None:
        return True
    # Not every printer of tracebacks draws the lines of carets.
    lines = [line for line in exception["traceback"].splitlines() if line.strip(" ^~|")]
    return contains_lines(text, "\n".join(lines))


def _is_masked(record: LogRecord, name: str, text: str, formats: str, is_json: bool) -> bool:
    """Whether the text should show a field, and lacks its value. JSON should show every field."""
    rest = text.replace(_message(record), "", 1)
    has_place = is_json or name in formats or any(name + mark in rest for mark in "=:'\"")
    return has_place and not _shows_value(rest, vars(record)[name])


def _message(record: LogRecord) -> str:
    """The message as a formatter gets it, without colours. Of a dict, that is the item `message`."""
    if isinstance(record.msg, dict) and not record.args:
        return safe_text(record.msg.get("message", ""))
    try:
        return strip_escapes(record.getMessage())
    except unless_from_signal(Exception):  # as when the arguments do not fit, which `message_of` notes
        return message_of(record)


def _shows_value(text: str, value: Any) -> bool:
    """Whether the text shows a value. A value that cannot be a secret always counts as shown.

    That holds for a float, which the text may round, and for a tensor, which would have to be read from its
    GPU.
    """
    if value is None or isinstance(value, (bool, float)) or hasattr(type(value), "dtype"):
        return True
    if isinstance(value, dict):
        return all(_shows_value(text, item) for item in value.values())
    if isinstance(value, (list, tuple)):
        return all(_shows_value(text, item) for item in value)
    return contains_lines(text, safe_text(value)) or contains_lines(text, safe_text(value, repr).strip("'\""))


def with_message(record: LogRecord, text: str) -> LogRecord:
    """A record from the same logger, level and place that says this text and nothing else."""
    copy = copy_of(record, msg=text, args=(), exc_info=None, exc_text=None, stack_info=None)
    return without(copy, field_names(record))


def without_text_fields(record: LogRecord) -> LogRecord:
    """Keeps only a record's numeric fields.

    Its message may have been masked already, and a field could repeat the secret.
    """
    fields = vars(record)
    return without(
        record, [name for name in field_names(record) if not isinstance(fields[name], (int, float))]
    )


def field_names(record: LogRecord) -> list[str]:
    """The names of the caller's own fields."""
    return [name for name in vars(record).keys() - STANDARD if isinstance(name, str) and name[:1] != "_"]


def without(record: LogRecord, fields: list[str]) -> LogRecord:
    if fields:
        record = copy_of(record)
        for name in fields:
            del vars(record)[name]
    return record
