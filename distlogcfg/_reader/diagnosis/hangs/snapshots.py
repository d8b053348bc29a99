"""Reduces a live rank's own word on where it stands to the facts that `who_waits` reasons from."""

from __future__ import annotations

import re
from functools import lru_cache

from ...._common.collectives import START, Call, from_data
from ...._common.parsed_record import Record, detail, event_of
from ...._common.stack_frames import Frame, is_in_collective, is_joining, outside_wait
from ..frames import frames
from .facts import Facts, Worker

_FROM_A_PEER = re.compile(r"Dist\w+Error|gloo/|NCCL ")
"""An exception that only says that another rank is missing."""


def of_snapshot(record: Record) -> Facts:
    """From a stall, or from an answer to `stacks`."""
    event, stack = event_of(record), _frames(detail(record))
    try:
        calls = _calls_that_hold_it(from_data(event), stack)
        workers = tuple(Worker(int(own["pid"]), _frames(own["stack"])) for own in event.get("workers", ()))
    except (KeyError, TypeError, ValueError):
        return Facts(stack=stack, still=0)
    exception, outside = event.get("exception") or "", str(event.get("waits_outside") or outside_wait(stack))
    is_second_hand = bool(_FROM_A_PEER.search(exception))
    return Facts(
        calls=calls,
        recorded="none" if outside else event.get("recorded") or "some",
        is_blocked=is_in_collective(stack) or is_second_hand,
        still=event.get("seconds") or 0,
        stack=stack,
        exception="" if is_second_hand else exception,
        workers=workers,
        is_calling=event.get("calling") is True,
        is_working=event.get("working") is True,
        is_busy=event.get("busy") is True,
        waits_outside=outside,
    )


def _calls_that_hold_it(calls: tuple[Call, ...], stack: tuple[Frame, ...]) -> tuple[Call, ...]:
    if is_joining(stack):
        return (Call(START, 1, "init_process_group"),)
    if stack and stack[0][0].endswith("/threading.py"):  # it waits for one of its threads
        return tuple(call._replace(state="open") if call.state == "aside" else call for call in calls)
    return calls


@lru_cache(256)
def _frames(text: str) -> tuple[Frame, ...]:
    return tuple(frames({"stack": text}))
