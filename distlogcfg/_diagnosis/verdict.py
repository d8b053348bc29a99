"""Puts the parts of a diagnosis together."""

import socket
import time
from collections.abc import Container
from typing import Any, NamedTuple

from .._waits.calls import MAX_WORLD
from .assembly import run_state
from .attempts import attempts_of
from .detectors import detect
from .findings import Finding, best
from .index import RunIndex
from .liveness import is_alive, silence_of
from .memory import with_memory
from .run_state import RunState
from .silence import Machine
from .stragglers import Pace, pace_of


class Verdict(NamedTuple):
    state: RunState
    failure: Finding | None
    is_stalled: bool
    waits: list[dict[str, Any]]
    """Who waited for whom, if the run failed or is stalled."""
    pace: Pace


EVERY_RANK = range(MAX_WORLD)
"""As `unread`, for a reader to whom other hosts' files may not be visible."""


def diagnose(run: RunIndex, unread: Container[int], may_run_elsewhere: bool = False) -> list[Verdict]:
    """One for each attempt. `unread` are the ranks whose files exist but were not given."""
    verdicts, machine = (
        [],
        Machine(socket.gethostname(), time.time(), is_alive, silence_of, may_run_elsewhere),
    )
    for attempt in attempts_of(run.processes, run.has_files, is_alive, run.commands):
        state = run_state(attempt, run.has_files, unread, machine)
        highest = max((*state.outcomes, *(it.rank or 0 for it in state.clues)), default=0)
        if state.world_size is None and run.world_size and run.world_size > highest:
            state.world_size = run.world_size
        state.is_filtered = run.is_filtered
        findings = [] if state.has_stopped_cleanly else detect(state)
        findings = [finding for finding in findings if not _blames_unread(finding, state, unread)]
        is_stalled = state.is_live and bool(state.stalls()) and best(findings) is None
        failure = best(findings, is_stalled)
        waits = [wait for it in findings for wait in it.waits] if failure else []
        beats = {rank: it.beats.recent for rank, it in attempt.ranks.items()}
        pace = Pace([], "") if (failure and failure.kind == "stuck") or state.late else pace_of(beats)
        verdicts.append(Verdict(state, failure and with_memory(failure, state), is_stalled, waits, pace))
    return verdicts


def _blames_unread(finding: Finding, state: RunState, unread: Container[int]) -> bool:
    """Whether it takes a rank for the odd one out when only that rank's file is missing."""
    return finding.kind == "stuck" and any(
        rank in unread and rank not in state.outcomes for rank in finding.ranks
    )
