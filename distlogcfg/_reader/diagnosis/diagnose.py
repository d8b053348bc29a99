"""Takes a scan through the stages of a diagnosis."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..._common.parsed_record import Kind
from ..logs.parser import Parser
from .attempts import Attempt, attempts_of
from .causes import Status
from .console_excerpt import consoles_of
from .endings import Endings
from .hangs.hang import Hang, find_hang
from .inferred import inferred_endings, split_at_restarts
from .machine import Machine
from .recorded import recorded_endings
from .root_cause import Failure, Rule, decide, merge
from .scan import Scan
from .stragglers import Stragglers, find_stragglers

_FILED = (Kind.LOG, Kind.TRACEBACK)
"""What Python code writes. The rank files have all of that already, and know better what became of it."""


@dataclass(frozen=True)
class Diagnosis:
    """How one attempt ended, and why."""

    attempt: Attempt
    endings: Endings
    status: Status
    failure: Failure | None
    """The rule that decided, the cause and the suspects, if it failed or is stalled."""
    hang: Hang | None
    stragglers: Stragglers
    now: float


def diagnose(scan: Scan, machine: Machine) -> list[Diagnosis]:
    """Returns a diagnosis for each attempt, in order."""
    diagnoses = []
    for attempt in attempts_in(scan):
        diagnosis = _diagnosis(attempt, machine)
        if _lacks_reason(diagnosis) and (fuller := _with_console(attempt)).consoles:
            diagnosis = _diagnosis(fuller, machine)
        diagnoses.append(diagnosis)
    return diagnoses


def attempts_in(scan: Scan) -> list[Attempt]:
    """Divides a run into attempts by its start records. On a console without any, restarts are inferred."""
    attempts = attempts_of(scan)
    if not any(process.start for process in scan.processes):
        attempts[-1:] = split_at_restarts(attempts[-1])
    return attempts


def _diagnosis(attempt: Attempt, machine: Machine) -> Diagnosis:
    recorded, inferred = recorded_endings(attempt, machine), inferred_endings(attempt)
    endings = merge(recorded, inferred, attempt.world_size, ranks_in_log=attempt.ranks)
    hang = find_hang(attempt, endings, machine)
    status, failure = decide(endings, hang)
    is_held_up = hang is not None or any(ending.late_by for ending in endings.all)
    return Diagnosis(
        attempt,
        endings,
        status,
        failure,
        hang,
        Stragglers() if is_held_up else _stragglers(attempt),
        machine.now,
    )


def _lacks_reason(diagnosis: Diagnosis) -> bool:
    failure = diagnosis.failure
    if failure is None or diagnosis.status is not Status.FAILED:
        return False
    return (
        failure.rule is not Rule.OWN_FAULT
        or failure.main_error is None
        or failure.main_error.signature.is_vague
    )


def _with_console(attempt: Attempt) -> Attempt:
    """Adds what only the job's console has: the lines of native code, of launchers and of the scheduler."""
    for source in consoles_of(attempt):
        scan = Scan()
        for _ in scan.read(Parser(source)):
            pass
        lines = attempts_in(scan)[-1].evidence
        unfiled = [line for line in lines if line.record["role"] is None and line.kind not in _FILED]
        attempt = replace(
            attempt,
            evidence=[*attempt.evidence, *unfiled],
            is_filtered=attempt.is_filtered or scan.is_filtered,
            has_torch_launcher=attempt.has_torch_launcher or scan.has_torch_launcher,
            consoles=[*attempt.consoles, source.path],
        )
    return attempt


def _stragglers(attempt: Attempt) -> Stragglers:
    leads = {rank for rank, process in attempt.ranks.items() if process.start_fact("lead")} or {0}
    return find_stragglers(
        {rank: process.heartbeats.recent for rank, process in attempt.ranks.items()}, leads
    )
