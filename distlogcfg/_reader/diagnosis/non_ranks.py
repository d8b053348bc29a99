"""Finds the processes that carry a rank's number and yet are not one of the job's ranks."""

from bisect import bisect
from collections import defaultdict

from ..._common.parsed_record import Kind
from .processes import Process


def non_ranks(processes: list[Process]) -> dict[Process, str]:
    """The processes that are no ranks, each with the time at which it was last known to be alive.

    The records of no known rank are among them.
    """
    found = {process for process in processes if process.rank is None} | _renamed(processes)
    ranks = [process for process in processes if process not in found]
    found |= _lone_scripts(ranks)
    alive = {process: process.last for process in processes}
    for child, parent in _parents(ranks).items():
        alive[parent] = max(alive[parent], child.first)
        if child.world_size and parent.world_size and child.world_size < parent.world_size:
            found.add(child)  # a rank runs a smaller job, such as an evaluation
        elif child.world_size != parent.world_size or (
            child.rank == parent.rank and (parent.world_size == 1 or parent.has_detached)
        ):
            found.add(parent)  # as with `mp.spawn`; Lightning's rank 0 is of its children's world
    return {process: alive[process] for process in processes if process in found}


def _by_process(processes: list[Process]) -> dict[tuple[str | None, int | None], list[Process]]:
    found = defaultdict(list)
    for process in sorted(processes, key=lambda process: process.first):
        if process.has_main:
            found[process.host, process.pid].append(process)
    return found


def _renamed(processes: list[Process]) -> set[Process]:
    """The entries for what a process was before it learnt its rank.

    Only its file has a record of that change, and containers can share a host name and a pid.
    """

    found = set()
    for same_pid in _by_process(processes).values():
        if len(same_pid) == 1:
            continue
        # Of those that began later, the last of each kind is enough to compare with.
        latest: dict[tuple[int, bool], dict[int | None, Process]] = defaultdict(dict)
        for process in reversed(same_pid):
            later = [
                other for has_start in (False, True) for other in latest[process.attempt, has_start].values()
            ]
            if any(_went_on(process, other) for other in later):
                found.add(process)
            if len(kept := latest[process.attempt, bool(process.start)]) < 2:
                kept.setdefault(process.rank, process)
    return found


def _went_on(process: Process, later: Process) -> bool:
    if process.end:
        return process.has_detached and later.first > process.first
    has_crashed = any(evidence.kind is Kind.CRASH for evidence in process.evidence)
    is_silent = later.first > process.last_own and not has_crashed
    return is_silent and later.rank != process.rank and not (process.start and later.start)


def _parents(processes: list[Process]) -> dict[Process, Process]:
    """For each process, the one that started it. A pid can recur, so the latest to start before it counts."""
    by_pid, found = _by_process(processes), {}
    for process in processes:
        pid = process.start_fact("parent")
        if type(pid) is int and (named := by_pid.get((process.host, pid))):
            found[process] = named[
                max(bisect(named, process.first, key=lambda process: process.first) - 1, 0)
            ]
    return found


def _lone_scripts(processes: list[Process]) -> set[Process]:
    """Lone scripts that ran beside a launched job or after it, such as the next line of a batch script."""
    launch = min((process.first for process in processes if process.start_fact("launcher")), default="~")
    lone = [
        process
        for process in processes
        if process.start and process.world_size == 1 and not process.start_fact("launcher")
    ]
    return {
        process
        for process in lone
        if max([process.last, *(evidence.place.time for evidence in process.evidence)]) >= launch
    }
