"""Builds the state of one attempt from its processes. The clock and what is alive come in from outside."""

from __future__ import annotations

from collections.abc import Container

from ..._waits.calls import MAX_WORLD
from .attempts import Attempt
from .outcomes import outcome_of
from .recorded_clues import clues_of
from .run_state import RunState
from .signatures import Role
from .silence import Machine, judge_silent_ranks


def run_state(attempt: Attempt, has_files: bool, unread: Container[int], machine: Machine) -> RunState:
    """`unread` are the ranks whose files exist, or may exist, but were not given."""
    clues = clues_of(attempt)
    outcomes = {
        rank: outcome_of(process, has_files, machine.is_alive)
        for rank, process in sorted(attempt.ranks.items())
    }
    others = {
        other: outcome_of(other, has_files, machine.is_alive) for other in attempt.others if other.start
    }
    state = RunState(attempt, has_files, outcomes, others, machine.now, attempt.world_size, clues=clues)
    if has_files and not any(process.start_fact("some_ranks") for process in attempt.ranks.values()):
        size = min(attempt.world_size or 0, MAX_WORLD)
        state.never_started = [rank for rank in range(size) if rank not in outcomes and rank not in unread]
    _name_tasks(state)
    if any(process.start for process in attempt.processes):
        # torchrun says this of every failure, so it may be of an earlier attempt. The ranks say more.
        state.clues = [clue for clue in state.clues if not clue.signature.ends_one_attempt]
    judge_silent_ranks(state, machine)
    return state


def _name_tasks(state: RunState) -> None:
    """srun's tasks are ranks, unless each of them is a launcher for its node."""
    tasks = [clue for clue in state.clues if "task" in clue.found]
    if not tasks:
        return
    has_inner_launcher = any(
        clue.role is Role.EXIT and not clue.signature.is_outermost for clue in state.clues
    )
    hosts = {int(clue.found["task"]): clue.found.get("host") for clue in tasks}
    is_one_for_each_host = hosts.get(0, "") != hosts.get(1, "") and {0, 1} <= hosts.keys()
    if has_inner_launcher or (is_one_for_each_host and max(state.outcomes, default=0) >= 2 * max(hosts) + 1):
        return
    if {process.start_fact("launcher") for process in state.attempt.processes} <= {"slurm", None}:
        for clue in tasks:
            clue.rank = int(clue.found["task"])
