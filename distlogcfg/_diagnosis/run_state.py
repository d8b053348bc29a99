"""One attempt as the detectors see it. `assembly.py` builds it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from .._logs.record import Record, event_of
from .._logs.times import seconds_of
from .attempts import Attempt
from .clues import Clue, is_fatal
from .exits import own_exits
from .hangs.graph import LONG_WAIT
from .outcomes import Outcome
from .process_log import ProcessLog
from .signatures import Role

_SILENT = 300.0
"""Seconds of silence after which a job whose pace is not known had been hanging."""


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

    def ranks(self, *states: str) -> list[int]:
        """The one that got there first comes first."""
        found = [rank for rank, outcome in self.outcomes.items() if outcome.state in states]
        return sorted(found, key=lambda rank: self.outcomes[rank].time)

    def are_most(self, ranks: list[int]) -> bool:
        return len(ranks) > 1 and 2 * len(ranks) > (self.world_size or len(self.outcomes))

    def with_role(self, role: Role, fatal: bool = True) -> list[Clue]:
        return [it for it in (self.fatal if fatal else self.clues) if it.role is role]

    @cached_property
    def fatal(self) -> list[Clue]:
        return list(filter(is_fatal, self.clues))

    @cached_property
    def own_exits(self) -> list[Clue]:
        return own_exits(self.fatal, self.waiting())

    def waiting(self) -> set[int]:
        """The ranks that only waited for another, or lost one."""
        said = {it.rank for it in self.with_role(Role.SYMPTOM) if it.rank is not None}
        return (said | set(self.ranks("followed"))) - set(self.ranks("failed"))

    @property
    def is_live(self) -> bool:
        """A console does not show that ranks are alive, but only that nothing has ended."""
        is_over = self.ranks("failed", "followed", "terminated") or self.fatal
        return bool(self.ranks("running", "unknown")) and not is_over

    @property
    def unknown_codes(self) -> list[int]:
        """The ranks that shut down, and say that they do not know with which exit code."""
        exited = (rank for rank in sorted(self.ranks("exited")) if self.outcomes[rank].code is None)
        return [rank for rank in exited if self.attempt.ranks[rank].records_endings]

    @property
    def has_every_ending(self) -> bool:
        return len(self.outcomes) >= (self.world_size or 0) and not self.ranks("running", "unknown")

    @property
    def has_stopped_cleanly(self) -> bool:
        """Whether a signal asked the job to end, no more is known of why, and every rank then exited well."""
        ranks, causes = self.attempt.ranks.values(), {clue.cause for clue in self.with_role(Role.OUTSIDE)}
        was_asked = causes or any(event_of(process.end or {}).get("stopped") for process in ranks)
        are_well = all((own.state, own.code) == ("exited", 0) for own in self.outcomes.values())
        return bool(ranks and was_asked) and are_well and causes <= {"signal"} and not self.never_started

    def stalls(self) -> dict[int, Record]:
        """For each rank, the stall from which it did not recover. Crashing is no recovery."""
        found = {}
        for rank, process in self.attempt.ranks.items():
            outcome = self.outcomes[rank]
            has_moved = process.resumed and process.resumed < self.ended
            if process.stall and not has_moved and outcome.state != "exited":
                found[rank] = process.stall
        return found

    @cached_property
    def ended(self) -> str:
        """When the first rank crashed, timed out or was signalled. Later than any time if none was."""
        return min(
            (self.outcomes[it].time for it in self.ranks("failed", "followed", "terminated")), default="~"
        )

    def snapshots(self) -> dict[int, Record]:
        """Each rank's latest stall or answer, if that still held when the job began to end."""
        first_stall = min((it["time"] for it in self.stalls().values()), default="~")
        found = {}
        for rank, process in self.attempt.ranks.items():
            record, outcome = process.snapshot, self.outcomes[rank]
            if record and not (record["time"] < process.resumed < self.ended):
                has_left = outcome.state == "exited" and outcome.time < self.ended
                tells_of_moves = "calls" in event_of(record) or record["time"] >= first_stall
                found.update({rank: record} if tells_of_moves and not has_left else {})
        # A rank that was moving counts only if the others were waiting by then.
        since = min((began(it) for it in found.values() if _still(it) >= LONG_WAIT), default=math.inf)
        return {rank: it for rank, it in found.items() if seconds_of(it["time"]) >= since}

    def had_fallen_silent(self) -> bool:
        """Whether the ranks had said nothing for far longer than usual when they were signalled."""
        ranks, signalled = self.attempt.ranks.values(), self.ranks("terminated")
        last = max(
            ((it.last_words or it.start or {}).get("time") or "" for it in ranks if it.rank in signalled),
            default="",
        )
        if not last or self.ended == "~":
            return False
        paces = [seconds_of(it.pace[1]) - seconds_of(it.pace[0]) for it in ranks if it.pace and all(it.pace)]
        return seconds_of(self.ended) - seconds_of(last) > (max(20 * max(paces), 2) if paces else _SILENT)

    def exit_of(self, rank: int | None) -> Clue | None:
        """What a launcher says of how this rank ended."""
        return self._exits.get(rank)

    @cached_property
    def _exits(self) -> dict[int | None, Clue]:
        return {it.rank: it for it in reversed(self.with_role(Role.EXIT)) if it.code is not None}


def _still(snapshot: Record) -> float:
    seconds = event_of(snapshot).get("seconds")
    return seconds if isinstance(seconds, (int, float)) else 0


def began(snapshot: Record) -> float:
    """When its rank last made progress."""
    return seconds_of(snapshot["time"]) - _still(snapshot)
