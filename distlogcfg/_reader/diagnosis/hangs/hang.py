"""Asks whether an attempt hung, and if so who held it up."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...._common.parsed_record import Kind, Record, event_of
from ...._common.times import seconds_of
from ..attempts import Attempt
from ..causes import Cause
from ..endings import NEVER, Endings, How, ranks_of
from ..machine import Machine
from ..match import Evidence
from .reasoning import Case, Conclusion, who_waits
from .sources import facts_of_ranks
from .wait_for_graph import LONG_WAIT
from .watchdog_lines import timeouts

_CAUSES = {
    Case.MISMATCH: Cause.COLLECTIVE_MISMATCH,
    Case.DEADLOCK: Cause.COLLECTIVE_MISMATCH,
    Case.ALONE: Cause.COLLECTIVE_MISMATCH,
    Case.RAISED: Cause.EXCEPTION,
}


@dataclass(frozen=True)
class Hang:
    conclusion: Conclusion
    cause: Cause
    suspects: Sequence[int]
    snapshots: Mapping[int, Record]
    """Each rank's own last record of where it was: a stall, or an answer to `stacks`."""
    timeouts: Sequence[Evidence]
    has_stalls: bool
    proves_failure: bool
    """True for flight recorder dumps without a run folder, since torch writes them only when a job fails."""

    @property
    def is_fault(self) -> bool:
        """Whether the job really hung.

        A wait for a rank that is working is no fault, unless it ran into a timeout.
        """
        return self.conclusion.case is not Case.AT_WORK or bool(self.timeouts)


def find_hang(attempt: Attempt, endings: Endings, machine: Machine) -> Hang | None:
    """The attempt's hang, if it had one.

    A live job shows it by its stalls, and a dead one by any sign of a wait.
    """
    stalls, snapshots = lasting_stalls(attempt, endings), valid_snapshots(attempt, endings)
    timed_out, has_dumps = timeouts(endings), any(line.kind is Kind.COLLECTIVES for line in attempt.evidence)
    stopped = [ending for ending in endings.of_ranks(How.STOPPED) if ending.code != 0]
    if not (stalls or snapshots or timed_out or has_dumps or stopped):
        return None
    conclusion = who_waits(*facts_of_ranks(attempt, endings, snapshots, machine))
    # A healthy job that is ended leaves stacks too, so those alone show no wait.
    has_waited = (
        snapshots or timed_out or has_dumps or attempt.had_fallen_silent(ranks_of(stopped), endings.end_began)
    )
    if conclusion.case is Case.NO_WAIT:
        says_something = bool(conclusion.suspects and (snapshots or endings.of_ranks(How.EXITED)))
    else:
        says_something = bool(has_waited) and _shows_waits(conclusion, attempt)
    suspects = list(conclusion.suspects) if attempt.has_files or not snapshots else []
    if not (stalls or says_something) or any(
        rank in machine.unread and rank not in attempt.ranks for rank in suspects
    ):
        return None
    has_own_word = bool(snapshots) or any(
        endings.by_rank[rank].record for rank in suspects[:1] if rank in endings.by_rank
    )
    is_timeout = timed_out and (conclusion.case is Case.AT_WORK or not has_own_word)
    return Hang(
        conclusion,
        _CAUSES.get(conclusion.case, Cause.COLLECTIVE_TIMEOUT if is_timeout else Cause.STUCK),
        suspects,
        snapshots,
        timed_out,
        has_stalls=bool(stalls),
        proves_failure=has_dumps and not attempt.has_files,
    )


def _shows_waits(conclusion: Conclusion, attempt: Attempt) -> bool:
    if conclusion.case is Case.ALL_INSIDE:  # there may be more members than the log shows
        return bool(attempt.world_size or conclusion.waits[0].call.group.members)
    return conclusion.case is not Case.CANNOT_TELL or bool(conclusion.graph.waits)


def lasting_stalls(attempt: Attempt, endings: Endings) -> dict[int, Record]:
    """For each rank, the stall from which it did not recover before the job began to end."""
    return {
        rank: process.stall
        for rank, process in attempt.ranks.items()
        if process.stall
        and not "" < process.resumed < endings.end_began
        and endings.by_rank[rank].how is not How.EXITED
    }


def valid_snapshots(attempt: Attempt, endings: Endings) -> dict[int, Record]:
    """Each rank's latest stall or answer to `stacks`, if that still held when the job began to end."""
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
    """When the rank of a snapshot last made progress."""
    return seconds_of(snapshot["time"]) - _seconds_still(snapshot)


def _seconds_still(snapshot: Record) -> float:
    seconds: float = event_of(snapshot).get("seconds") or 0
    return seconds
