"""Puts the parts of a diagnosis together."""

import socket
import time
from collections.abc import Container
from typing import Any, NamedTuple

from ..._waits.calls import MAX_WORLD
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
    long_wait: str = ""
    """For a live run in which ranks have waited long for one that is at work: who, and for how long."""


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
        highest = max((*state.outcomes, *(clue.rank or 0 for clue in state.clues)), default=0)
        if state.world_size is None and (run.lines.world_size or 0) > highest:
            state.world_size = run.lines.world_size
        state.is_filtered = run.lines.is_filtered
        findings = [] if state.has_stopped_cleanly else detect(state)
        findings = [finding for finding in findings if not _blames_unread(finding, state, unread)]
        verdicts.append(_verdict(state, findings))
    return verdicts


def _verdict(state: RunState, findings: list[Finding]) -> Verdict:
    waits = [wait for finding in findings for wait in finding.waits]
    at_work = next((finding for finding in findings if finding.kind == "waiting"), None)
    is_unharmed = state.is_live and best(findings) is None
    if is_unharmed and at_work:
        return Verdict(state, None, False, waits, Pace([], ""), at_work.message)
    is_stalled = is_unharmed and bool(state.stalls())
    failure = best(findings, is_stalled)
    pace = _pace(state, has_hung=bool(failure and failure.kind in ("stuck", "waiting")))
    return Verdict(state, failure and with_memory(failure, state), is_stalled, waits if failure else [], pace)


def _pace(state: RunState, has_hung: bool) -> Pace:
    ranks = state.attempt.ranks
    if not (has_hung or state.late):
        # Earlier releases took an open collective for waiting, which on a GPU means nothing.
        known = {
            rank: own for rank, own in ranks.items() if own.records_endings or not own.start_fact("gpus")
        }
        if (pace := pace_of({rank: own.beats.recent for rank, own in known.items()})).slow_ranks:
            return pace
    return Pace([], "")


def _blames_unread(finding: Finding, state: RunState, unread: Container[int]) -> bool:
    """Whether it takes a rank for the odd one out when only that rank's file is missing."""
    return finding.kind == "stuck" and any(
        rank in unread and rank not in state.outcomes for rank in finding.ranks
    )
