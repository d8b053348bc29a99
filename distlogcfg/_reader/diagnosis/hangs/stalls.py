"""Chooses the stalls and the answers to `stacks` that still held when the job began to end."""

from __future__ import annotations

import math

from ...._common.parsed_record import Record, event_of
from ...._common.times import seconds_of
from ..attempts import Attempt
from ..endings import NEVER, Endings, How
from .graph import LONG_WAIT


def lasting_stalls(attempt: Attempt, endings: Endings) -> dict[int, Record]:
    """For each rank, the stall from which it did not recover. Crashing is no recovery."""
    return {
        rank: process.stall
        for rank, process in attempt.ranks.items()
        if process.stall
        and not "" < process.resumed < endings.end_began
        and endings.by_rank[rank].how is not How.EXITED
    }


def standing_snapshots(attempt: Attempt, endings: Endings) -> dict[int, Record]:
    """Each rank's latest word on where it stands."""
    first_stall = min((stall["time"] for stall in lasting_stalls(attempt, endings).values()), default=NEVER)

    def still_held(rank: int, snapshot: Record) -> bool:
        ending = endings.by_rank[rank]
        has_moved = snapshot["time"] < attempt.ranks[rank].resumed < endings.end_began
        has_left = ending.how is How.EXITED and ending.time < endings.end_began
        may_be_outdated = event_of(snapshot).get("may_be_outdated") and snapshot["time"] < first_stall
        return not (has_moved or has_left or may_be_outdated)

    holding = {
        rank: process.snapshot
        for rank, process in attempt.ranks.items()
        if process.snapshot and still_held(rank, process.snapshot)
    }
    # A rank that was moving counts only if the others were waiting by then.
    waits = (snapshot for snapshot in holding.values() if _seconds_still(snapshot) >= LONG_WAIT)
    since = min(map(began, waits), default=math.inf)
    return {rank: snapshot for rank, snapshot in holding.items() if seconds_of(snapshot["time"]) >= since}


def began(snapshot: Record) -> float:
    """When its rank last made progress."""
    return seconds_of(snapshot["time"]) - _seconds_still(snapshot)


def _seconds_still(snapshot: Record) -> float:
    seconds: float = event_of(snapshot).get("seconds") or 0
    return seconds
