"""One attempt as the detectors see it. `assembly.py` builds it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

from ..._lines.record import Record, event_of
from ..._lines.times import seconds_of
from .attempts import Attempt
from .clues import Clue, is_fatal
from .exits import own_exits
from .hangs.graph import LONG_WAIT
from .outcomes import NEVER, Outcome, State
from .process_log import ProcessLog
from .signatures import Role

_UNUSUAL_GAP, _SHORTEST_SILENCE = 20, 2.0
"""A job had fallen silent after so many of its usual gaps between records, but at least so many seconds."""
_SILENCE_AT_UNKNOWN_PACE = 300.0


@dataclass
class RunState:
    attempt: Attempt
    has_files: bool
    outcomes: dict[int, Outcome]
    others: dict[ProcessLog, Outcome]
    """Of the processes with a start record that are not ranks."""
    now: float
    world_size: int | None = None
    never_started: list[int] = field(default_factory=list)
    is_filtered: bool = False
    """Whether the console shows only some ranks."""
    clues: list[Clue] = field(default_factory=list)
    late: dict[int, float] = field(default_factory=dict)
    """The ranks on other hosts that have missed three beats, each with the seconds of its silence."""

    # How the ranks ended.

    def ranks(self, *states: State) -> list[int]:
        """Those in one of these states. The one that got there first comes first."""
        found = [rank for rank, outcome in self.outcomes.items() if outcome.state in states]
        return sorted(found, key=lambda rank: self.outcomes[rank].time)

    def are_most(self, ranks: list[int]) -> bool:
        return len(ranks) > 1 and 2 * len(ranks) > (self.world_size or len(self.outcomes))

    def waiting(self) -> set[int]:
        """The ranks that only waited for another, or lost one."""
        said_so = {clue.rank for clue in self.with_role(Role.SYMPTOM) if clue.rank is not None}
        return said_so.union(self.ranks("followed")).difference(self.ranks("failed"))

    @cached_property
    def ended(self) -> str:
        """When the first rank crashed, timed out or was signalled. `NEVER` if none was."""
        ranks = self.ranks("failed", "followed", "terminated")
        return self.outcomes[ranks[0]].time if ranks else NEVER

    @property
    def is_live(self) -> bool:
        """Whether the job may be running. A console shows only that nothing has ended."""
        is_over = self.ranks("failed", "followed", "terminated") or self.fatal
        return bool(self.ranks("running", "unknown")) and not is_over

    @property
    def unknown_codes(self) -> list[int]:
        """The ranks that shut down, and say that they do not know with which exit code."""
        exited = (rank for rank, own in self.outcomes.items() if own.state == "exited" and own.code is None)
        return [rank for rank in exited if self.attempt.ranks[rank].records_endings]

    @property
    def has_every_ending(self) -> bool:
        return len(self.outcomes) >= (self.world_size or 0) and not self.ranks("running", "unknown")

    @property
    def has_stopped_cleanly(self) -> bool:
        """Whether a signal asked the job to end, no more is known of why, and every rank then exited well."""
        if self.never_started or any(
            (own.state, own.code) != ("exited", 0) for own in self.outcomes.values()
        ):
            return False
        ranks, causes = self.attempt.ranks.values(), {clue.cause for clue in self.with_role(Role.OUTSIDE)}
        was_asked = causes or any(event_of(process.end or {}).get("stopped") for process in ranks)
        return bool(ranks and was_asked) and causes <= {"signal"}

    # The clues.

    @cached_property
    def fatal(self) -> list[Clue]:
        return list(filter(is_fatal, self.clues))

    def with_role(self, role: Role, fatal: bool = True) -> list[Clue]:
        return [clue for clue in (self.fatal if fatal else self.clues) if clue.role is role]

    @cached_property
    def own_exits(self) -> list[Clue]:
        """What launchers say of the exits that neither they nor a watchdog brought about."""
        return own_exits(self.fatal, self.waiting())

    def exit_of(self, rank: int | None) -> Clue | None:
        """What a launcher first said of how this rank ended."""
        return self._exits.get(rank)

    @cached_property
    def _exits(self) -> dict[int | None, Clue]:
        return {clue.rank: clue for clue in reversed(self.with_role(Role.EXIT)) if clue.code is not None}

    # Whether it hung.

    def stalls(self) -> dict[int, Record]:
        """For each rank, the stall from which it did not recover. Crashing is no recovery."""
        found = {}
        for rank, process in self.attempt.ranks.items():
            if process.stall and not (
                "" < process.resumed < self.ended or self.outcomes[rank].state == "exited"
            ):
                found[rank] = process.stall
        return found

    def snapshots(self) -> dict[int, Record]:
        """Each rank's latest word on where it stands, if that still held when the job began to end."""
        first_stall = min((stall["time"] for stall in self.stalls().values()), default=NEVER)
        holding = {
            rank: process.snapshot
            for rank, process in self.attempt.ranks.items()
            if process.snapshot and self._still_held(rank, process.snapshot, first_stall)
        }
        # A rank that was moving counts only if the others were waiting by then.
        waits = (snapshot for snapshot in holding.values() if _seconds_still(snapshot) >= LONG_WAIT)
        since = min(map(began, waits), default=math.inf)
        return {rank: snapshot for rank, snapshot in holding.items() if seconds_of(snapshot["time"]) >= since}

    def _still_held(self, rank: int, snapshot: Record, first_stall: str) -> bool:
        outcome = self.outcomes[rank]
        has_moved = snapshot["time"] < self.attempt.ranks[rank].resumed < self.ended
        has_left = outcome.state == "exited" and outcome.time < self.ended
        # The releases before `calls` did not say when a rank moved after an answer.
        may_be_outdated = "calls" not in event_of(snapshot) and snapshot["time"] < first_stall
        return not (has_moved or has_left or may_be_outdated)

    def had_fallen_silent(self) -> bool:
        """Whether the ranks had said nothing for far longer than usual when they were signalled."""
        signalled = [self.attempt.ranks[rank] for rank in self.ranks("terminated")]
        last = max(
            ((process.last_words or process.start or {}).get("time") or "" for process in signalled),
            default="",
        )
        if not last or self.ended == NEVER:
            return False
        paces = (process.pace for process in self.attempt.ranks.values())
        gaps = [seconds_of(pace[1]) - seconds_of(pace[0]) for pace in paces if pace and all(pace)]
        patience = max(_UNUSUAL_GAP * max(gaps), _SHORTEST_SILENCE) if gaps else _SILENCE_AT_UNKNOWN_PACE
        return seconds_of(self.ended) - seconds_of(last) > patience


def _seconds_still(snapshot: Record) -> float:
    seconds: float = event_of(snapshot).get("seconds") or 0
    return seconds


def began(snapshot: Record) -> float:
    """When its rank last made progress."""
    return seconds_of(snapshot["time"]) - _seconds_still(snapshot)
