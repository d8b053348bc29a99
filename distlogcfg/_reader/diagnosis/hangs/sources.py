"""Gathers each rank's facts about a hang from the best source that it has.

The sources are, from the best: its own snapshot, a flight recorder's dump, the watchdog's lines, the stack
that it left, and its silence.
"""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from ...._common.collectives import MAX_WORLD, START, Call, decode_members, from_data
from ...._common.parsed_record import Kind, Record, detail, event_of, frames
from ...._common.stack_frames import Frame, is_in_collective, is_joining, is_logging, outside_wait
from ...._common.times import seconds_of
from ..attempts import Attempt
from ..endings import NEVER, Endings, How, RankEnding, Witness
from ..machine import Machine, Presence
from ..processes import Process
from .facts import Facts, WorkerStack
from .watchdog_lines import facts_in_lines, timeouts

EXITED = Facts(absence="exited")
_NO_TIMEOUT = Facts(recorded="some", absence="reported no timeout")
_MOVED_ON = Facts(still=0)
"""The facts of a rank that has said that it has moved since its snapshot."""


_FROM_A_PEER = re.compile(r"Dist\w+Error|gloo/|NCCL ")
"""An exception that only says that another rank is missing."""


def facts_of_silent_rank(presence: Presence, has_gpus: bool) -> Facts:
    """The facts of a rank that was asked for its stack, and did not answer."""
    if presence is Presence.STOPPED:
        return Facts(recorded="some", absence="is stopped")
    if presence is Presence.GONE:
        return Facts(recorded="some", absence="is gone")
    return Facts(recorded="some", absence="did not answer", has_gpus=has_gpus)


def facts_of_ranks(
    attempt: Attempt, endings: Endings, snapshots: Mapping[int, Record], machine: Machine
) -> tuple[dict[int, Facts], Collection[int]]:
    """The facts of the ranks of which something is known, and all the job's ranks."""
    sources = _Sources(attempt, endings, snapshots, machine)
    known = {rank: facts for rank in sorted(sources.world) if (facts := sources.facts_of(rank))}
    for rank in known.keys() & attempt.ranks.keys():
        if type(step := attempt.ranks[rank].step) is int:
            known[rank] = known[rank]._replace(step=step)
    return known, sources.world


class _Sources:
    def __init__(
        self, attempt: Attempt, endings: Endings, snapshots: Mapping[int, Record], machine: Machine
    ) -> None:
        self._attempt, self._endings, self._machine = attempt, endings, machine
        self._snapshots, self._dumps = snapshots, _dumps(attempt)
        self._asked_at = min((record["time"] for record in snapshots.values()), default=NEVER)
        self.world = {*_ranks_in_log(attempt), *_members(self._dumps)}
        self._in_lines = facts_in_lines(endings)
        """What the lines about timeouts say."""
        may_miss_ranks = attempt.is_filtered
        if _is_mesh_of_unknown_size(attempt, self._in_lines):
            # The cause may be a rank that the log does not show.
            self._in_lines = {rank: _in_doubt(facts) for rank, facts in self._in_lines.items()}
            may_miss_ranks = True
        if self._snapshots or self._dumps:  # those name groups in another way than the lines
            self._in_lines = {rank: facts._replace(calls=()) for rank, facts in self._in_lines.items()}
        half_have_lines = len(self._in_lines) >= max(len(self.world) / 2, 1)
        self._is_silence_evidence = half_have_lines and not may_miss_ranks and bool(timeouts(endings))

    def facts_of(self, rank: int) -> Facts | None:
        snapshot, dump = self._snapshots.get(rank), self._dumps.get(rank)
        facts = facts_in_snapshot(snapshot) if snapshot else self._at_its_end(rank)
        if dump and (snapshot is None or all(call.group.members for call in dump.calls)):
            return _with_dump(facts or dump, dump)
        return facts or self._of_silence(rank)

    def _at_its_end(self, rank: int) -> Facts | None:
        in_lines, ending = self._in_lines.get(rank), self._endings.by_rank.get(rank)
        if ending is None or rank not in self._attempt.ranks:
            return in_lines
        if ending.how is How.EXITED and ending.witness is not Witness.CONSOLE:
            return EXITED if ending.time < self._endings.end_began else None
        has_last_stack = ending.how not in (How.VANISHED, How.UNKNOWN, How.RUNNING)
        stack = tuple(frames(ending.record)) if ending.record and has_last_stack else ()
        if in_lines:
            return in_lines._replace(stack=stack)
        if not stack:
            return None
        process, has_timeouts = self._attempt.ranks[rank], bool(self._in_lines)
        # On a GPU a rank may wait in any line. But if others timed out and it did not, it was not waiting.
        may_wait_unseen = (
            is_logging(stack) or outside_wait(stack) or (process.start_fact("gpus") and not has_timeouts)
        )
        return Facts(
            recorded="none" if may_wait_unseen else "some",
            is_blocked=is_in_collective(stack) or ending.how is How.LOST_PEER,
            still=math.inf if has_timeouts else _last_silence(process, ending),
            stack=stack,
        )

    def _of_silence(self, rank: int) -> Facts | None:
        if self._snapshots and self._attempt.has_files and (process := self._attempt.ranks.get(rank)):
            if process.resumed > self._asked_at:
                return _MOVED_ON
            # Once the job is over every rank is gone, which says nothing of the time of the hang.
            presence = self._machine.presence_of(process.host, process.pid, process.first)
            return facts_of_silent_rank(
                presence if presence.is_here else Presence.ELSEWHERE, bool(process.start_fact("gpus"))
            )
        return _NO_TIMEOUT if self._is_silence_evidence else None


def _last_silence(process: Process, ending: RankEnding) -> float:
    """The seconds from its last record to its end."""
    last = process.last_record if process.last_record is not ending.record else None
    since = (last or process.start or {}).get("time")
    return max(seconds_of(ending.time) - seconds_of(since), 0) if since and ending.time else math.inf


def _is_mesh_of_unknown_size(attempt: Attempt, in_lines: dict[int, Facts]) -> bool:
    groups = {call.group for facts in in_lines.values() for call in facts.calls if call.state == "open"}
    return not attempt.world_size and len(groups) > 1


def _in_doubt(facts: Facts) -> Facts:
    return facts if facts.is_blocked else facts._replace(recorded="none", absence="")


def _with_dump(facts: Facts, dump: Facts) -> Facts:
    """Adds a dump's calls to a rank's facts.

    A dump with nothing open outweighs a timeout, which may have come later.
    """
    is_blocked = is_in_collective(facts.stack) or (facts.is_blocked and dump.recorded != "all")
    return facts._replace(calls=dump.calls, recorded=dump.recorded, is_blocked=is_blocked, absence="")


def _ranks_in_log(attempt: Attempt) -> Collection[int]:
    seen = {*attempt.ranks, *(line.rank for line in attempt.evidence if line.rank is not None)}
    seen.update(rank for line in attempt.evidence for rank in line.absent)
    if attempt.world_size or not seen:
        return {*range(min(attempt.world_size or 0, MAX_WORLD)), *seen}
    # With the world size unknown, this may be the console of one node. No node's ranks begin with 1.
    first = 0 if min(seen) == 1 and len(seen) > 1 else min(seen)
    return range(first, min(max(seen) + 1, first + MAX_WORLD))


def _members(dumps: dict[int, Facts]) -> set[int]:
    groups = {call.group.members for facts in dumps.values() for call in facts.calls}
    return {rank for members in groups for rank in decode_members(members)}


def _dumps(attempt: Attempt) -> dict[int, Facts]:
    dumps = (line for line in attempt.evidence if line.kind is Kind.COLLECTIVES)
    events = {dump.rank: event_of(dump.record) for dump in dumps if dump.rank is not None}
    return {rank: Facts(from_data(event), event.get("recorded") or "some") for rank, event in events.items()}


def facts_in_snapshot(record: Record) -> Facts:
    """The facts in a live rank's stall, or in its answer to `stacks`."""
    event, stack = event_of(record), _frames(detail(record))
    try:
        calls = _calls_that_hold_it(from_data(event), stack)
        workers = tuple(
            WorkerStack(int(worker["pid"]), _frames(worker["stack"])) for worker in event.get("workers", ())
        )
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
