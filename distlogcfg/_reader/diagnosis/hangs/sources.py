"""Gathers each rank's facts about a hang from the best source that it has.

From the best: its own snapshot, a flight recorder's dump, the watchdog's lines, the stack that it left, its
silence.
"""

from __future__ import annotations

import math
from collections.abc import Collection

from ...._lines.record import Kind, event_of
from ...._lines.times import seconds_of
from ...._waits.calls import MAX_WORLD, decode_members, from_data
from ...._waits.frames import is_in_collective, is_logging, outside_wait
from ..frames import frames
from ..outcomes import NEVER, Outcome
from ..process_log import ProcessLog
from ..run_state import RunState
from .facts import Facts
from .snapshots import of_snapshot, recorded_in
from .watchdog_lines import facts_in_lines, timeouts

EXITED = Facts(absence="exited")
SILENT = Facts(recorded="some", absence="did not answer")
_NO_TIMEOUT = Facts(recorded="some", absence="reported no timeout")
_MOVED_ON = Facts(still=0)
"""A rank that has said that it no longer stands where it did."""


def of_run(state: RunState) -> tuple[dict[int, Facts], Collection[int]]:
    """The facts of the ranks of which something is known, and all the job's ranks."""
    sources = _Sources(state)
    known = {rank: facts for rank in sorted(sources.world) if (facts := sources.facts_of(rank))}
    for rank in known.keys() & state.attempt.ranks.keys():
        if type(step := state.attempt.ranks[rank].step) is int:
            known[rank] = known[rank]._replace(step=step)
    return known, sources.world


class _Sources:
    def __init__(self, state: RunState) -> None:
        self._state, self._snapshots, self._dumps = state, state.snapshots(), _dumps(state)
        self._asked_at = min((record["time"] for record in self._snapshots.values()), default=NEVER)
        self.world = {*_ranks_in_log(state), *_members(self._dumps)}
        self._said = facts_in_lines(state)
        """What the lines about timeouts say."""
        may_miss_ranks = state.is_filtered
        if _is_mesh_of_unknown_size(state, self._said):  # the cause may be a rank that the log does not show
            self._said = {rank: _in_doubt(facts) for rank, facts in self._said.items()}
            may_miss_ranks = True
        if self._snapshots or self._dumps:  # those name groups in another way than the lines
            self._said = {rank: facts._replace(calls=()) for rank, facts in self._said.items()}
        half_have_said = len(self._said) >= max(len(self.world) / 2, 1)
        self._is_silence_telling = half_have_said and not may_miss_ranks and bool(timeouts(state))

    def facts_of(self, rank: int) -> Facts | None:
        snapshot, dump = self._snapshots.get(rank), self._dumps.get(rank)
        facts = of_snapshot(snapshot) if snapshot else self._at_its_end(rank)
        if dump and (snapshot is None or all(call.group.members for call in dump.calls)):
            return _with_dump(facts or dump, dump)
        return facts or self._of_silence(rank)

    def _at_its_end(self, rank: int) -> Facts | None:
        said, outcome = self._said.get(rank), self._state.outcomes.get(rank)
        if outcome is None:
            return said
        if outcome.state == "exited":
            return EXITED if outcome.time < self._state.ended else None
        stack = tuple(frames(outcome.record)) if outcome.record and outcome.state != "vanished" else ()
        if said:
            return said._replace(stack=stack)
        if not stack:
            return None
        process, has_timeouts = self._state.attempt.ranks[rank], bool(self._said)
        # On a GPU a rank may wait in any line. But if others timed out and it did not, it was not waiting.
        may_wait_unseen = (
            is_logging(stack) or outside_wait(stack) or (process.start_fact("gpus") and not has_timeouts)
        )
        return Facts(
            recorded="none" if may_wait_unseen else "some",
            is_blocked=is_in_collective(stack) or outcome.state == "followed",
            still=math.inf if has_timeouts else _last_silence(process, outcome),
            stack=stack,
        )

    def _of_silence(self, rank: int) -> Facts | None:
        if self._snapshots and self._state.has_files and (process := self._state.attempt.ranks.get(rank)):
            return _MOVED_ON if process.resumed > self._asked_at else SILENT
        return _NO_TIMEOUT if self._is_silence_telling else None


def _last_silence(process: ProcessLog, outcome: Outcome) -> float:
    """The seconds from its last record to its end."""
    last = process.last_words if process.last_words is not outcome.record else None
    since = (last or process.start or {}).get("time")
    return (
        max(seconds_of(outcome.time) - seconds_of(since), 0) if since and outcome.time != NEVER else math.inf
    )


def _is_mesh_of_unknown_size(state: RunState, said: dict[int, Facts]) -> bool:
    groups = {call.group for facts in said.values() for call in facts.calls if call.state == "open"}
    return not state.world_size and len(groups) > 1


def _in_doubt(facts: Facts) -> Facts:
    return facts if facts.is_blocked else facts._replace(recorded="none", absence="")


def _with_dump(facts: Facts, dump: Facts) -> Facts:
    """A dump with nothing open outweighs a timeout, which may have come later."""
    is_blocked = is_in_collective(facts.stack) or (facts.is_blocked and dump.recorded != "all")
    return facts._replace(calls=dump.calls, recorded=dump.recorded, is_blocked=is_blocked, absence="")


def _ranks_in_log(state: RunState) -> Collection[int]:
    seen = {*state.outcomes, *(clue.rank for clue in state.clues if clue.rank is not None)}
    seen.update(rank for clue in state.clues for rank in clue.absent)
    if state.world_size or not seen:
        return {*range(min(state.world_size or 0, MAX_WORLD)), *seen}
    # With the world size unknown, this may be the console of one node. No node's ranks begin with 1.
    first = 0 if min(seen) == 1 and len(seen) > 1 else min(seen)
    return range(first, min(max(seen) + 1, first + MAX_WORLD))


def _members(dumps: dict[int, Facts]) -> set[int]:
    groups = {call.group.members for facts in dumps.values() for call in facts.calls}
    return {rank for members in groups for rank in decode_members(members)}


def _dumps(state: RunState) -> dict[int, Facts]:
    dumps = (clue for clue in state.clues if clue.kind is Kind.COLLECTIVES)
    events = {clue.rank: event_of(clue.record) for clue in dumps if clue.rank is not None}
    return {rank: Facts(from_data(event), recorded_in(event, ())) for rank, event in events.items()}
