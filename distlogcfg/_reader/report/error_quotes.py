"""Quotes one error: its message for the first line, and the lines that prove it."""

from __future__ import annotations

import logging
import re
from itertools import takewhile

from ..._common.line_formats.crash_lines import CUT_OFF
from ..._common.parsed_record import Kind, Record, detail, frames, kind_of, level_number
from ..._common.stack_frames import own_frame
from ..._common.tracebacks import CHAINED, FRAME, HEADER, exception_from_text, summary_of
from ..diagnosis.attempts import Attempt
from ..diagnosis.causes import Cause
from ..diagnosis.line_classes import is_work
from ..diagnosis.match import Evidence, exception_lines
from ..diagnosis.signatures import EXCEPTION, UNKNOWN, WORKERS_SIGNAL, Role
from .shortening import without_module

_FURTHER_LINES = 3
"""How many lines of an exception's message are quoted, beyond its first."""
_WATCHDOGS_PREFACE = re.compile(r"^\[[^\]]*Rank \d+\] .{0,20}watchdog thread terminated with exception: ")
_PASSED_ON = re.compile(r"(?m)^(?:uncaught )?[\w.]+: Caught \w+ in (.*)\.$")
"""How torch raises a worker's exception again in its rank."""
_NOT_OF_MESSAGE = ("frame #", "  File", "    ", "Original", "  what()", "Exception raised")


def message_of(error: Evidence, reason: Evidence) -> str:
    """An error's message for the report's first line.

    The most useful words come first, since that line is cut.
    """
    message = _own_message(error)
    if error.signature.says_little and reason is not error and reason.line not in message:
        return f"{reason.line} ({message})"
    return message


def _own_message(error: Evidence) -> str:
    message, raised = (
        _WATCHDOGS_PREFACE.sub("", error.message.partition("\n")[0]),
        exception_lines(error.record),
    )
    if last := _last_error_of_nccl(error):
        return f"NCCL: {last} ({message})"
    if inner := _inner_error(error):
        return inner
    if raised and message == CUT_OFF:
        return raised[-1]
    if raised and raised[-1].partition(": ")[2][:40] not in message and not raised[-1].startswith("None:"):
        return f"{message.rstrip(': ')} {raised[-1]}"  # a logged error, or a child's inside its parent's
    if error.signature is not EXCEPTION and error.line not in message and message not in error.line:
        return f"{message.rstrip('.')}: {error.line}"
    return message


def _inner_error(error: Evidence) -> str | None:
    """The exception that this one only passes on: a DataLoader worker's, or one that it was raised `from`."""
    traceback = _innermost_traceback(error)
    is_from_worker = _PASSED_ON.search(traceback)
    if not is_from_worker and traceback == detail(error.record):
        return None
    summary = without_module(summary_of(exception_from_text(traceback)).strip())
    return f"uncaught {summary}" if is_from_worker and error.message.startswith("uncaught ") else summary


def _innermost_traceback(error: Evidence) -> str:
    """Follows `raise ... from` to the first exception that has a message of its own.

    It does so only for an exception of no known signature, since a signature has chosen its line already. It
    does not follow "during handling", where the earlier exception is often no error.
    """
    text = detail(error.record)
    while error.signature is EXCEPTION and HEADER in text:
        inner, is_chained, outer = text.rpartition(CHAINED[1])
        if not is_chained or CHAINED[0] in outer or not exception_from_text(inner)["message"]:
            break
        text = inner.rstrip()
    return text


def proof_of(error: Evidence, reason: Evidence, attempt: Attempt) -> list[str]:
    raised, where = (
        exception_lines(error.record),
        _own_line(reason if reason.signature is WORKERS_SIGNAL else error),
    )
    lines = [] if reason is error else [reason.line, _own_line(reason)]
    lines += [*raised[:1], where, *raised[-2:], error.line, *_further_lines(error)]
    lines = [f"raised in {passed[1]}" if (passed := _PASSED_ON.search(line)) else line for line in lines]
    if reason.cause is Cause.EXCEPTION and (earlier := _printed_before(error, attempt)):
        lines += [f"before it: {earlier.message}", *_further_lines(earlier)]
    return lines


def advice_on(error: Evidence, reason: Evidence) -> str:
    if reason.signature in (EXCEPTION, UNKNOWN):  # that advice points to a frame
        return EXCEPTION.advice if _own_line(error) else ""
    return reason.signature.advice


def _own_line(error: Evidence) -> str:
    """The innermost frame of the program's own."""
    stack = frames(error.record)
    if HEADER in (traceback := detail(error.record)):
        # The frames of the exceptions round it show which package is the program, and may be its only ones.
        stack = [
            *FRAME.findall(_innermost_traceback(error).rpartition(HEADER)[2])[::-1],
            *FRAME.findall(traceback)[::-1],
        ]
    frame = own_frame(stack)
    return f'File "{frame[0]}", line {frame[1]}, in {frame[2]}' if frame else ""


def _printed_before(error: Evidence, attempt: Attempt) -> Evidence | None:
    """Another exception just before, which a worker or a library printed. It is often the reason."""
    for other in reversed(attempt.evidence):
        is_another = (
            other.kind is Kind.TRACEBACK and other.role is Role.CAUSE and other.message != error.message
        )
        if is_another and other.place.precedes(error.place) and other.place.is_near(error.place):
            return other
    return None


def _lines_of_message(error: Evidence) -> list[str]:
    """The lines of an exception's message, beyond its first."""
    exception = error.record.get("exception")
    text = exception.get("message", "") if isinstance(exception, dict) else error.record.get("stack") or ""
    lines = str(text).splitlines()[1:] if error.kind is not Kind.STACK else []
    return [line.rstrip() for line in lines if line.strip() and not line.startswith(_NOT_OF_MESSAGE)]


def _last_error_of_nccl(error: Evidence) -> str | None:
    lines = _lines_of_message(error)
    return next(iter(lines[lines.index("Last error:") + 1 :]), None) if "Last error:" in lines else None


def _further_lines(error: Evidence) -> list[str]:
    """The further lines of an exception's message that are worth quoting.

    The last one often has the reason.
    """
    if last := _last_error_of_nccl(error):
        return [last]
    lines = _lines_of_message(error) or [
        record["message"] for record in takewhile(_may_go_on, error.lines_after)
    ]
    return [*lines[: _FURTHER_LINES - 1], *lines[_FURTHER_LINES - 1 :][-1:]]


def _may_go_on(record: Record) -> bool:
    """Whether a line that follows a traceback with no prefix may be a part of its message."""
    is_error = kind_of(record) is Kind.LOG and level_number(record["level"]) >= logging.ERROR
    is_text = is_error or kind_of(record) is Kind.TEXT
    return record["role"] is None and is_text and not is_work(record["message"])
