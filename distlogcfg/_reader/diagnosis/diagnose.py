"""Takes a scan through the stages of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass

from .attempts import Attempt, attempts_of
from .causes import Status
from .endings import Endings
from .hangs.hang import Hang, find_hang
from .inferred import inferred_endings, split_at_restarts
from .machine import Machine
from .recorded import recorded_endings
from .root_cause import Failure, decide, merge
from .scan import Scan
from .stragglers import Pace, pace_of


@dataclass(frozen=True)
class Diagnosis:
    """Of one attempt."""

    attempt: Attempt
    endings: Endings
    status: Status
    failure: Failure | None
    """The rule that decided, the cause and the suspects, if it failed or is stalled."""
    hang: Hang | None
    pace: Pace
    now: float


def diagnose(scan: Scan, machine: Machine) -> list[Diagnosis]:
    """One for each attempt, in order."""
    return [_diagnosis(attempt, machine) for attempt in attempts_in(scan)]


def attempts_in(scan: Scan) -> list[Attempt]:
    """Start records divide a run into attempts. On a console that has none, restarts must be inferred."""
    attempts = attempts_of(scan)
    if not any(process.start for process in scan.processes):
        attempts[-1:] = split_at_restarts(attempts[-1])
    return attempts


def _diagnosis(attempt: Attempt, machine: Machine) -> Diagnosis:
    endings = merge(recorded_endings(attempt, machine), inferred_endings(attempt), attempt.world_size)
    hang = find_hang(attempt, endings, machine)
    status, failure = decide(endings, hang)
    is_held_up = hang is not None or any(ending.late_by for ending in endings.all)
    return Diagnosis(
        attempt, endings, status, failure, hang, Pace() if is_held_up else _pace(attempt), machine.now
    )


def _pace(attempt: Attempt) -> Pace:
    leads = {rank for rank, process in attempt.ranks.items() if process.start_fact("lead")} or {0}
    return pace_of({rank: process.heartbeats.recent for rank, process in attempt.ranks.items()}, leads)
