"""A wrapper round `sys.stderr` is a writer like any other: what it masks stays masked, also in the files."""

from __future__ import annotations

import json
import sys
from logging import LogRecord
from typing import Any

from .._records.content import WRITTEN, copy_of
from .._records.text import holds, strip_escapes
from .._signals import quietly
from .._sinks.console import is_wrapper, offer_to
from .._sinks.emit import Emitter
from .._sinks.job_console import StreamHook, job_console, observed_by
from .lines import Line, as_plain_text, message_text, version_of, with_message
from .stock import Function

_TRACEBACK_KEYS = ("stack_trace", "error.stack_trace")
"""Where the layouts `gcp` and `ecs` have the traceback."""


def is_stderr_wrapped() -> bool:
    """Whether the program's own code sees what is written to `sys.stderr` on its way to the console."""
    return job_console.is_console_stream(sys.stderr) and is_wrapper(sys.stderr, 2)


def text_written_by(function: Function, *arguments: Any) -> str:
    """Calls the function, and takes what it writes to the console."""
    written: list[str] = []

    def take(hook: StreamHook, text: str) -> bool:
        written.append(text)
        return True

    observed_by(take, function, *arguments)
    if is_stderr_wrapped():
        with quietly(Exception):  # a wrapper may keep its text until then
            observed_by(take, sys.stderr.flush)
    return "".join(written)


def through_stderr(emitter: Emitter, record: LogRecord) -> LogRecord:
    """Gives a wrapper our line for a record that no handler has shown it. Returns what it left of it."""
    console = emitter.outputs.console
    if emitter.plan.stream != "stderr" or not is_stderr_wrapped():
        return record
    emitter.begin(record.created)
    line = (console or emitter.outputs.json_formatter).format(record) + "\n"
    if not holds(strip_escapes(line), message_text(record)):  # a mask cannot match what JSON has escaped
        if arrived := offer_to(sys.stderr, as_plain_text(record) + "\n", 2):
            record = version_of(record, Line(arrived, record)).record
    elif (arrived := offer_to(sys.stderr, line, 2)) and not holds(
        strip_escapes(arrived), strip_escapes(line)
    ):
        record = _from_our_line(record, strip_escapes(arrived).strip())
    return copy_of(record, **{WRITTEN: True})


def _from_our_line(record: LogRecord, line: str) -> LogRecord:
    """The message and the traceback as they stand in a line of ours that a wrapper has changed."""
    try:
        data = json.loads(line)
        tracebacks = [data.get("exception", {}).get("traceback"), *map(data.get, _TRACEBACK_KEYS)]
        return copy_of(with_message(record, data["message"]), exc_text=next(filter(None, tracebacks), None))
    except (ValueError, KeyError, AttributeError):  # the console is text, or the mask broke the JSON
        return with_message(record, line)
