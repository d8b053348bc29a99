"""Puts one error into words, with the lines that prove it."""

from __future__ import annotations

import logging
import re
from itertools import takewhile

from ..._lines.crashes import CUT_OFF
from ..._lines.record import Kind, Record, kind_of, level_number
from ..._profile.selectors import format_ranks
from ..._records.tracebacks import HEADER
from ..._waits.frames import own_frame
from .clues import Clue, exception_lines
from .findings import Finding, Strength
from .frames import frames
from .input_log import NEAR
from .run_state import RunState
from .signatures import EXCEPTION, UNKNOWN, WORKERS_SIGNAL, Role, vagueness
from .traits import gist, is_work

_FURTHER_LINES = 3
"""Of an exception's message, beyond its first."""
_SAME_START = 25
"""Characters that two copies of an exception share, if one of them is torn."""
_TORN = re.compile(rf'.(?:{re.escape(HEADER)}|File ".*", line \d|\[rank\d+\]:)')


def explain(
    state: RunState, clue: Clue, ranks: list[int], strength: Strength, proves_failure: bool = True
) -> Finding:
    clue = _whole_copy(state, clue)
    best = most_specific(state, clue)
    signature, message = EXCEPTION if best.signature is UNKNOWN else best.signature, _message(clue)
    if signature.role is Role.SYMPTOM:
        ranks = []  # the rank that notices a broken link need not be at its broken end
    if best is not clue and best.line not in message:
        message = f"{best.line} ({message})" if clue.signature.says_little else message
    frame = own_frame(frames((best if signature is WORKERS_SIGNAL else clue).record))
    raised, exited = exception_lines(clue.record), state.exit_of(ranks[0]) if ranks else None
    where = [f'File "{frame[0]}", line {frame[1]}, in {frame[2]}'] if frame else []
    lines = [
        "" if best is clue else best.line,
        *raised[:1],
        *where,
        *raised[-2:],
        clue.line,
        *_further_lines(clue),
    ]
    if signature.cause == "exception" and (earlier := _caught_before(state, clue)):
        lines += [f"before it: {earlier.record['message']}", *_further_lines(earlier)]
    is_alike = _fail_alike(state, clue, ranks)
    return Finding(
        strength=strength,
        cause=signature.cause,
        summary=f"{_opening(state, ranks, is_alike)}: {message.rstrip('.')}.",
        message=message,
        advice=signature.advice if frame or signature is not EXCEPTION else "",
        ranks=ranks,
        is_alike=is_alike,
        evidence=lines,
        record=clue.record,
        host=clue.record["host"] or best.record["host"] or (exited.found.get("host") if exited else None),
        time=clue.time,
        is_bug=signature.is_bug,
        proves_failure=proves_failure,
    )


def _whole_copy(state: RunState, clue: Clue) -> Clue:
    """Processes that fail at once tear each other's tracebacks.

    This finds one that stayed whole, if it is torn.
    """
    message = clue.record["message"]
    if clue.kind is not Kind.TRACEBACK:
        return clue

    def is_better(other: Clue) -> bool:
        theirs = other.record["message"]
        if other.kind is not Kind.TRACEBACK or theirs in (message, CUT_OFF) or _is_torn(theirs):
            return False
        if other.role is not Role.CAUSE:
            return False
        if message == CUT_OFF:
            return other.rank in (None, clue.rank)
        is_alike = theirs[:_SAME_START] == message[:_SAME_START] or message.startswith(
            theirs.partition(" ")[0]
        )
        return theirs.startswith(message) or (is_alike and _is_torn(message))

    near = (
        other for other in state.clues if other.source == clue.source and abs(other.work - clue.work) <= NEAR
    )
    return next(filter(is_better, near), clue)


def _is_torn(message: str) -> bool:
    name = message.partition(": ")[0]
    return bool(_TORN.search(message)) or message.count(f"{name.rpartition('.')[2]}: ") > 1


def most_specific(state: RunState, clue: Clue) -> Clue:
    """The clue itself, unless it is vague and a line close by says more."""
    if not clue.signature.is_vague:
        return clue
    if clue.cause == "worker-died":
        dumps = (
            other
            for other in state.clues
            if other.signature is WORKERS_SIGNAL and other.rank in (clue.rank, None)
        )
        if dump := next(dumps, None):
            return dump

    def may_explain(other: Clue) -> bool:
        is_near = other.source == clue.source and abs(other.work - clue.work) <= NEAR
        is_its_own = other.rank in (None, clue.rank) or clue.rank is None
        is_link = _is_broken_link(other) and (clue.role is Role.SYMPTOM or clue.cause == "network")
        is_cause = other.role is Role.CAUSE and clue.role is not Role.SYMPTOM
        return is_near and is_its_own and (is_link or is_cause)

    return min([clue, *filter(may_explain, state.clues)], key=lambda other: vagueness(other.signature))


def _is_broken_link(clue: Clue) -> bool:
    """Whether it says what failed in the fabric, and not only that a peer is gone."""
    signature = clue.signature
    is_specific = not (signature.is_vague or signature.in_distributed)
    return signature.role is Role.SYMPTOM and signature.cause == "network" and is_specific


def _message(clue: Clue) -> str:
    """The words that say most come first, since the report's first line is cut."""
    message, raised = str(clue.record["message"]).partition("\n")[0], exception_lines(clue.record)
    if last := _last_error(clue):
        return f"NCCL: {last} ({message})"
    if raised and raised[-1].partition(": ")[2][:40] not in message and not raised[-1].startswith("None:"):
        return f"{message.rstrip(': ')} {raised[-1]}"  # a worker's exception, inside the one that reports it
    if clue.signature is not EXCEPTION and clue.line not in message and message not in clue.line:
        return f"{message.rstrip('.')}: {clue.line}"
    return message


def _opening(state: RunState, ranks: list[int], is_alike: bool) -> str:
    if is_alike:
        return (
            f"All {len(ranks)} ranks failed alike"
            if len(ranks) == state.world_size
            else f"Ranks {format_ranks(ranks)} failed alike"
        )
    return f"Rank {ranks[0]} failed first" if ranks else "The job failed"


def _fail_alike(state: RunState, clue: Clue, ranks: list[int]) -> bool:
    """Whether most of the job has the same error, so that being the first with it means nothing."""
    if not state.are_most(ranks):
        return False
    clues = (
        own.clue or own.last_error or clue if (own := state.outcomes.get(rank)) else clue for rank in ranks
    )
    return len({gist(each.record["message"]) for each in clues}) == 1


def _caught_before(state: RunState, clue: Clue) -> Clue | None:
    """Another exception just before, which a worker or a library printed. It is often the reason."""
    earlier = (
        other
        for other in reversed(state.with_role(Role.CAUSE, fatal=False))
        if other.precedes(clue)
        and clue.work - other.work <= NEAR
        and other.record["message"] != clue.record["message"]
    )
    return next((other for other in earlier if other.kind is Kind.TRACEBACK), None)


def _lines_of_message(clue: Clue) -> list[str]:
    exception = clue.record.get("exception")
    text = str(
        exception.get("message", "") if isinstance(exception, dict) else clue.record.get("stack") or ""
    )
    skipped = ("frame #", "  File", "    ", "Original", "  what()", "Exception raised")
    lines = text.splitlines()[1:] if clue.kind is not Kind.STACK else []
    return [line.rstrip() for line in lines if line.strip() and not line.startswith(skipped)]


def _last_error(clue: Clue) -> str | None:
    lines = _lines_of_message(clue)
    return next(iter(lines[lines.index("Last error:") + 1 :]), None) if "Last error:" in lines else None


def _further_lines(clue: Clue) -> list[str]:
    """An exception's message may go on, and its last line often has the reason."""
    if last := _last_error(clue):
        return [last]
    lines = _lines_of_message(clue) or [
        record["message"] for record in takewhile(_may_go_on, clue.lines_after)
    ]
    return [*lines[: _FURTHER_LINES - 1], *lines[_FURTHER_LINES - 1 :][-1:]]


def _may_go_on(record: Record) -> bool:
    """Whether a line that follows a traceback with no prefix may be a part of its message."""
    is_error = kind_of(record) is Kind.LOG and level_number(record["level"]) >= logging.ERROR
    return (
        record["role"] is None
        and (is_error or kind_of(record) is Kind.TEXT)
        and not is_work(record["message"])
    )
