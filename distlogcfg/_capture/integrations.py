"""Support for structlog, loguru and `logging.captureWarnings`, whose records are not of the usual form."""

from __future__ import annotations

import logging
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from .._records.content import STANDARD, message_of, own_record
from .._sinks.emitter import Emitter
from .._sinks.job_console import StreamHook, job_console
from .comparison import as_shown

_WARNING = re.compile(r"(.*?):(\d+): (\w+): ((?s:.*?))\n(?:  .*\n)?")


def unpack(record: logging.LogRecord) -> None:
    """Turns what structlog or `captureWarnings` has packed into the message into an ordinary record."""
    if isinstance(record.msg, dict) and "_logger" in record.__dict__:
        _unpack_event(record, record.msg)
    elif record.name == "py.warnings" and (warning := _WARNING.fullmatch(message_of(record))):
        record.pathname, record.lineno = warning[1], int(warning[2])
        record.filename = os.path.basename(record.pathname)
        record.__dict__.update(category=warning[3], msg=warning[4], args=())


def _unpack_event(record: logging.LogRecord, event: dict[str, Any]) -> None:
    """Unpacks the event dict that structlog leaves in `msg` for its `ProcessorFormatter`."""
    del record.__dict__["_logger"]
    # structlog's level and logger repeat the record's own.
    fields = {key: value for key, value in event.items() if key not in ("level", "logger")}
    if "event" in fields:
        if "message" in fields:
            fields["extra_message"] = fields["message"]
        fields["message"] = fields.pop("event")
    raised = fields.pop("exc_info", None)
    if isinstance(raised, BaseException):
        record.exc_info = type(raised), raised, raised.__traceback__
    elif raised:
        record.exc_info = raised if isinstance(raised, tuple) else sys.exc_info()
    if isinstance(fields.get("exception"), str):
        record.exc_text = fields.pop("exception")
    if isinstance(fields.get("stack"), str):
        record.stack_info = fields.pop("stack")
    record.msg = fields


def loguru_entry(text: str) -> dict[str, Any] | None:
    """The data of loguru's record, if loguru wrote this text.

    It passes a subclass of `str` that carries them.
    """
    entry = None if type(text) is str else getattr(text, "record", None)
    return entry if isinstance(entry, dict) and "level" in entry and "extra" in entry else None


def loguru_fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {f"extra_{key}" if key in STANDARD else key: value for key, value in entry["extra"].items()}


def from_loguru(entry: dict[str, Any]) -> logging.LogRecord:
    caller, raised = (entry["file"].path, entry["line"]), entry["exception"] and tuple(entry["exception"])
    name, level = entry["name"] or "loguru", entry["level"]
    record = own_record(name, level.no, entry["message"], caller, loguru_fields(entry), raised)
    record.levelname, record.funcName = level.name, entry["function"]
    return record


class Loguru:
    """Turns the lines that loguru writes to the console into records."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._latest: object = None
        """Stands for the latest entry, which is not kept itself because it may hold a traceback."""

    def receive(self, hook: StreamHook, text: str) -> bool:
        if (entry := loguru_entry(text)) is None or not job_console.is_console_fd(hook.number):
            return False
        if entry["time"] is not self._latest:  # it may have a sink on each stream
            self._latest = entry["time"]
            self._emitter.emit(as_shown(from_loguru(entry), str(text)))
        return True


def emit_at_once(original: Callable[..., None], handler: Any, *arguments: Any) -> None:
    """The patch that makes a console sink of loguru's write in the caller's thread, even with `enqueue=True`.

    From another thread, a record that a bridge gave to loguru could not be recognised, and would show twice.
    That is also what happens if the private `_enqueue`, `_sink` or `_stream` is missing.
    """
    stream = getattr(getattr(handler, "_sink", None), "_stream", None)
    if getattr(handler, "_enqueue", False) and job_console.is_console_stream(stream):
        direct = object.__new__(type(handler))
        vars(direct).update(vars(handler), _enqueue=False)
        handler = direct
    original(handler, *arguments)
