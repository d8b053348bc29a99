"""Reduces each source of evidence about a hang to the facts that `who_waits` reasons from."""

import math
import re
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..._logs.record import Kind, Record, detail, event_of
from ..._logs.times import seconds_of
from ..._waits.calls import MAX_WORLD, START, Call, Recorded, decode_members, from_data
from ..._waits.frames import Frame, is_in_collective, is_joining, is_logging, outside_wait
from ..frames import frames
from ..run_state import RunState
from .facts import Facts, Worker
from .watchdog_lines import facts_in_lines, timeouts

EXITED, SILENT = Facts(absence="exited"), Facts(recorded="some", absence="did not answer")
_MOVED_ON = Facts(still=0)
"""A rank that has said that it no longer stands where it did."""
_FROM_A_PEER = re.compile(r"Dist\w+Error|gloo/|NCCL ")


def of_snapshot(record: Record) -> Facts:
    """From a stall, or from an answer to `stacks`."""
    event, stack = event_of(record), _frames(detail(record))
    try:
        calls, still = from_data(event), float(event.get("seconds", 0))
        workers = tuple(Worker(int(it["pid"]), _frames(it["stack"])) for it in event.get("workers", ()))
    except (KeyError, TypeError, ValueError):
        return Facts(stack=stack, still=0)
    if any(file.endswith("/threading.py") for file, _, _ in stack[:1]):  # it waits for one of its threads
        calls = tuple(it._replace(state="open") if it.state == "aside" else it for it in calls)
    if is_joining(stack):
        calls = (Call(START, 1, "init_process_group"),)
    exception = str(event.get("exception", ""))
    outside = str(event.get("waits_outside") or outside_wait(stack))
    is_second_hand = bool(_FROM_A_PEER.search(exception))
    return Facts(
        calls=calls,
        recorded="none" if outside else _recorded(event, calls),
        is_blocked=is_in_collective(stack) or is_second_hand,
        still=still,
        stack=stack,
        exception="" if is_second_hand else exception,
        workers=workers,
        is_calling=event.get("calling") is True,
        is_working=event.get("working") is True,
        is_busy=event.get("busy") is True,
        waits_outside=outside,
    )


def _recorded(event: dict[str, Any], calls: tuple[Call, ...]) -> Recorded:
    """An event that does not say has all of gloo's collectives, and of NCCL's only the default group's."""
    stated: Recorded | None = event.get("recorded")
    return stated or ("all" if any(it.group.is_default and it.operation for it in calls) else "some")


@lru_cache(256)
def _frames(text: str) -> tuple[Frame, ...]:
    return tuple(frames({"stack": text}))


def of_run(state: RunState) -> tuple[dict[int, Facts], Collection[int]]:
    """Each rank's facts from the best source that it has, and all the job's ranks."""
    snapshots = {rank: of_snapshot(it) for rank, it in state.snapshots().items()}
    dumps, said, world = _dumps(state), facts_in_lines(state), _world(state)
    world = {*world, *_members(dumps)}
    if _is_mesh_of_unknown_size(state, said):  # the cause may be a rank that the log does not show
        said = {
            rank: it if it.is_blocked else it._replace(recorded="none", absence="")
            for rank, it in said.items()
        }
        state = replace(state, is_filtered=True)
    if snapshots or dumps:
        said = {rank: it._replace(calls=()) for rank, it in said.items()}  # they name groups in another way
    first_snapshot = min((record["time"] for record in state.snapshots().values()), default="")
    facts, is_silence_telling = {}, _would_have_said(state, said, len(world))
    for rank in sorted(world):
        known = snapshots.get(rank) or _at_its_end(state, rank, said.get(rank), bool(said))
        if (dump := dumps.get(rank)) and (rank not in snapshots or _names_members(dump)):
            known = _with_dump(known or dump, dump)
        elif known is None and snapshots and state.has_files and rank in state.outcomes:
            known = _MOVED_ON if state.attempt.ranks[rank].resumed > first_snapshot else SILENT
        elif known is None and is_silence_telling:
            known = Facts(recorded="some", absence="reported no timeout")
        if known:
            step = state.attempt.ranks[rank].step if rank in state.outcomes else None
            facts[rank] = known._replace(step=step) if type(step) is int else known
    return facts, world


def _is_mesh_of_unknown_size(state: RunState, said: dict[int, Facts]) -> bool:
    groups = {it.group for own in said.values() for it in own.calls if it.state == "open"}
    return not state.world_size and len(groups) > 1


def _names_members(dump: Facts) -> bool:
    return all(it.group.members for it in dump.calls)


def _with_dump(known: Facts, dump: Facts) -> Facts:
    """A dump with nothing open outweighs a timeout, which may have come later."""
    is_blocked = is_in_collective(known.stack) or (known.is_blocked and dump.recorded != "all")
    return known._replace(calls=dump.calls, recorded=dump.recorded, is_blocked=is_blocked, absence="")


def _world(state: RunState) -> Collection[int]:
    """With the world size unknown, this may be the console of one node."""
    seen = {*state.outcomes, *(it.rank for it in state.clues if it.rank is not None)}
    seen.update(it for clue in state.clues for it in clue.absent)
    if state.world_size or not seen:
        return {*range(min(state.world_size or 0, MAX_WORLD)), *seen}
    first = 0 if min(seen) == 1 and len(seen) > 1 else min(seen)
    return range(first, min(max(seen) + 1, first + MAX_WORLD))


def _members(dumps: dict[int, Facts]) -> set[int]:
    groups = {call.group.members for it in dumps.values() for call in it.calls}
    return {rank for it in groups for rank in decode_members(it)}


def _would_have_said(state: RunState, said: dict[int, Facts], size: int) -> bool:
    """Whether a rank's silence means that it did not time out. Only a single one can be named for that."""
    return not state.is_filtered and len(said) >= max(size / 2, 1) and bool(timeouts(state))


def _dumps(state: RunState) -> dict[int, Facts]:
    events = {it.rank: event_of(it.record) for it in state.clues if it.kind is Kind.COLLECTIVES}
    return {
        rank: Facts(from_data(event), _recorded(event, ()))
        for rank, event in events.items()
        if rank is not None
    }


def _at_its_end(state: RunState, rank: int, said: Facts | None, has_timeouts: bool) -> Facts | None:
    """From how a rank ended, and from the stack that it left."""
    outcome, process = state.outcomes.get(rank), state.attempt.ranks.get(rank)
    if outcome is None or process is None:
        return said
    if outcome.state == "exited":
        return EXITED if outcome.time < state.ended else None
    stack = tuple(frames(outcome.record)) if outcome.record and outcome.state != "vanished" else ()
    if said or not stack:
        return said and said._replace(stack=stack)
    last = process.last_words if process.last_words is not outcome.record else None
    since, until = (last or process.start or {}).get("time"), outcome.time
    still = seconds_of(until) - seconds_of(since) if since and until != "~" and not has_timeouts else math.inf
    is_hidden = is_logging(stack) or outside_wait(stack) or (process.start_fact("gpus") and not has_timeouts)
    return Facts(
        recorded="none" if is_hidden else "some",
        is_blocked=is_in_collective(stack) or outcome.state == "followed",
        still=max(still, 0),
        stack=stack,
    )
