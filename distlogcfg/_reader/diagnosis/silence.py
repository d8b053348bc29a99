"""Decides what it means that a rank's file just stops: it runs, it was ended with the rest, or it is lost."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NamedTuple

from ..._lines.times import seconds_of
from .findings import Strength
from .liveness import RECENT, patience_for, period_of
from .outcomes import IsAlive, Outcome
from .process_log import ProcessLog
from .run_state import RunState
from .signatures import Role

_LAUNCHERS = ("srun", "mpirun", "mpiexec", "deepspeed")
"""These exit with 0 only if all their ranks did."""


class Machine(NamedTuple):
    """What the reader's own machine knows."""

    host: str
    now: float
    is_alive: IsAlive
    silence_of: Callable[[ProcessLog, float], float]
    may_run_elsewhere: bool = False
    """The job is ending on this host at this moment, and has perhaps not yet ended on the others."""


def judge_silent_ranks(state: RunState, machine: Machine) -> None:
    """Changes the outcome `vanished`, which every such rank has so far, where more is known."""
    whole = next((end for end in state.attempt.commands if end.is_whole_job), None)
    if whole is None:
        _judge_other_hosts(state, machine)
    elif whole.code == 0 and os.path.basename(whole.command.partition(" ")[0]) in _LAUNCHERS:
        exited = Outcome("exited", record=whole.record, code=0)
        state.outcomes.update(dict.fromkeys([*state.ranks("vanished"), *state.unknown_codes], exited))
    for rank in _ended_with_the_rest(state):
        state.outcomes[rank] = Outcome("terminated")


def _judge_other_hosts(state: RunState, machine: Machine) -> None:
    """A process on another host has no end record while it runs, and none after it was killed."""
    attempt, outcomes, running = state.attempt, state.outcomes, Outcome("running")

    def is_unseen(process: ProcessLog, outcome: Outcome) -> bool:
        return process.host != machine.host and outcome.state == "vanished" and process.told is None

    unseen = {rank: process for rank, process in attempt.ranks.items() if is_unseen(process, outcomes[rank])}
    beating = {rank: process for rank, process in unseen.items() if period_of(process.live)}
    for rank, process in beating.items():
        if (silence := machine.silence_of(process, machine.now)) > patience_for(process.live):
            state.late[rank] = silence
    states = {outcome.state for rank, outcome in outcomes.items() if rank not in unseen}
    if beating:
        # While others live, a rank with a late beat may be stopped, or hold the GIL.
        is_live = len(state.late) < len(beating) or "running" in states
        is_unharmed = states <= {"running", "exited"}
    else:
        is_recent = bool(attempt.last) and machine.now - seconds_of(attempt.last) < RECENT
        is_live = is_recent or any(rank.stall and not rank.resumed for rank in attempt.ranks.values())
        is_unharmed = states <= {"running"}
    if is_live:
        state.others.update({other: running for other, own in state.others.items() if is_unseen(other, own)})
    if is_live and is_unharmed:
        outcomes.update(dict.fromkeys(unseen, running))
    elif machine.may_run_elsewhere:
        outcomes.update(dict.fromkeys(unseen.keys() - state.late.keys(), Outcome("unknown")))
    elif not states and _may_be_suspended(state):
        outcomes.update(dict.fromkeys(unseen, Outcome("unknown")))


def _may_be_suspended(state: RunState) -> bool:
    """For a job whose ranks all fell silent on other hosts: whether nothing speaks of its end."""
    return not state.fatal and all(
        process.records_endings and not process.stall and not process.beats.had_run_out_of_memory
        for process in state.attempt.ranks.values()
    )


def _ended_with_the_rest(state: RunState) -> list[int]:
    """The silent ranks of a job that was at work when it was ended from outside.

    A signal can end a rank before it has written its stacks. That does not make it a suspect.
    """
    outside = [clue.signature for clue in state.with_role(Role.OUTSIDE)]
    if (
        not state.ranks("vanished")
        or state.ranks("failed", "followed")
        or any(signature.strength is Strength.LOST_RESOURCE for signature in outside)
        or not (signalled := state.ranks("terminated"))
        or state.had_fallen_silent()
    ):
        return []
    named, ended = {clue.rank for clue in state.own_exits}, state.outcomes[signalled[0]].time

    def was_gone_before(process: ProcessLog) -> bool:
        if process.told or process.rank in named or process.beats.had_run_out_of_memory:
            return True
        if not (period_of(process.live) and ended != "~"):
            return False
        return seconds_of(ended) - seconds_of(process.last) > patience_for(process.live)

    silent = ((rank, state.attempt.ranks[rank]) for rank in state.ranks("vanished"))
    return [
        rank
        for rank, process in silent
        if (outside or process.has_empty_stack_file) and not was_gone_before(process)
    ]
