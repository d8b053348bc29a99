"""The fast path's formatting of a record's content: short ASCII text, and numbers or text as fields.

Its functions return None for anything else, and for all that holds a secret. A property test holds what they
accept equal to the full formatting.
"""

from __future__ import annotations

from collections.abc import Container
from itertools import islice
from json.encoder import encode_basestring_ascii as quote
from logging import LogRecord
from typing import Any

from .._system.signals import unless_from_signal
from .content import ATTRIBUTES, RESERVED, STANDARD
from .redaction.finder import is_secret_name
from .redaction.redactor import Redactor

Text = tuple[str, str]
"""A message, and the fields that go with it as JSON: `,"a":1,"b":2`."""

_LAST_STOCK = len(ATTRIBUTES) - 1
_SHORT = 5000
_MAX_KEYS = 4096
_MAX_FIELDS = 100
_WORDS = {None: "null", True: "true", False: "false"}
_prefixes: dict[str, str] = {}
"""For each field name seen, `,"name":`."""


def simple_content(
    record: LogRecord, taken: Container[str] = (), redactor: Redactor | None = None
) -> Text | None:
    extra = extra_of(record)
    return None if extra is None else content_of_call(record.msg, record.args, extra, taken, redactor)


def extra_of(record: LogRecord) -> dict[str, Any] | None:
    """The caller's fields. None if the record says more than those and its message."""
    if type(record) is not LogRecord or record.exc_info or record.exc_text or record.stack_info:
        return None
    attributes, extra = record.__dict__, {}
    names = islice(attributes, _LAST_STOCK, None)
    if next(names, None) != ATTRIBUTES[-1]:  # the fields follow a record's standard attributes
        return None
    for name in names:
        if name not in STANDARD:
            extra[name] = attributes[name]
    return extra


def content_of_call(
    message: Any, arguments: Any, extra: Any, taken: Container[str], redactor: Redactor | None
) -> Text | None:
    """Formats the arguments of a logging call. `taken` are the names of the bound and the static fields."""
    if type(message) is not str:
        return None
    if arguments:
        if type(arguments) is not tuple:
            return None
        for argument in arguments:
            kind = type(argument)
            if not (
                argument.bit_length() < 64
                if kind is int
                else kind is float or (kind is str and len(argument) < _SHORT)
            ):
                return None
        try:
            message %= arguments
        except unless_from_signal(Exception):
            return None
    if (
        len(message) >= _SHORT
        or not message.isascii()
        or "\x1b" in message
        or (redactor and redactor.finds(message))
    ):
        return None
    fields = "" if extra is None else _fields(extra, taken, redactor)
    return None if fields is None else (message, fields)


def _fields(extra: Any, taken: Container[str], redactor: Redactor | None) -> str | None:
    if type(extra) is not dict or len(extra) > _MAX_FIELDS:
        return None
    fields = ""
    for key, value in extra.items():
        prefix = _prefixes.get(key) or _prefix(key)
        kind = type(value)
        if not prefix or key in taken:
            return None
        if (kind is float and value - value == 0.0) or (kind is int and value.bit_length() < 64):
            fields = f"{fields}{prefix}{value!r}"
        elif (
            kind is str
            and len(value) < _SHORT
            and value.isascii()
            and not (redactor and redactor.finds(value))
        ):
            fields = f"{fields}{prefix}{quote(value)}"
        elif kind is bool or value is None:
            fields = f"{fields}{prefix}{_WORDS[value]}"
        else:
            return None
    return fields


def _prefix(key: object) -> str | None:
    if type(key) is not str or key in STANDARD or key in RESERVED or key.startswith(("_", "extra_")):
        return None
    if not key.isascii() or len(key) > 100 or is_secret_name(key):
        return None
    if len(_prefixes) > _MAX_KEYS:
        _prefixes.clear()
    prefix = _prefixes[key] = f",{quote(key)}:"
    return prefix
