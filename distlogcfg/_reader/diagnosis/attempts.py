"""Sorts processes into attempts. Agents can disagree on the attempt's number and a run id can recur, so
the start records decide.

The report covers the last attempt, so a restart that never happened would hide a failure. In doubt,
processes belong to one attempt.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .clues import Clue
from .non_ranks import non_ranks
from .outcomes import IsAlive, outcome_of
from .process_log import ProcessLog
from .restarts import restart_positions
from .told import CommandEnd

_GRAVITY = ("exited", "unknown", "running", "terminated", "vanished", "followed", "failed")


@dataclass
class Attempt:
    ranks: dict[int, ProcessLog]
    others: list[ProcessLog] = field(default_factory=list)
    """Processes that are not ranks, and those that claimed a rank beside the one that stands for it."""
    commands: list[CommandEnd] = field(default_factory=list)
    """How each `distlogcfg run` around it ended."""

    @property
    def processes(self) -> list[ProcessLog]:
        return [*self.ranks.values(), *self.others]

    @property
    def first(self) -> str:
        return min((process.first for process in self.ranks.values() if process.first), default="")

    @property
    def last(self) -> str:
        return max((process.last for process in self.processes), default="")

    @property
    def world_size(self) -> int | None:
        return max(
            (process.world_size for process in self.ranks.values() if process.world_size), default=None
        )


def attempts_of(
    processes: list[ProcessLog], has_files: bool, is_alive: IsAlive, commands: Sequence[CommandEnd] = ()
) -> list[Attempt]:
    """In order. There is always at least one."""
    others = non_ranks(processes)
    claimants = sorted(
        (process for process in processes if process not in others),
        key=lambda process: (process.first, process.attempt),
    )
    attempts = [_seated(group, has_files, is_alive) for group in _in_step(claimants) or _by_time(claimants)]
    firsts = [attempt.first for attempt in attempts]
    for process, alive in others.items():
        for number, part in _parts(process, alive, firsts).items():
            attempts[number].others.append(part)
    for end in commands:
        if begun := [attempt for attempt in attempts if attempt.first <= end.record["time"]]:
            begun[-1].commands.append(end)
    return (
        attempts
        if any(process.start for process in processes)
        else [*attempts[:-1], *_by_restarts(attempts[-1])]
    )


def _by_restarts(attempt: Attempt) -> list[Attempt]:
    clues = sorted(
        (clue for process in attempt.processes for clue in process.clues), key=lambda clue: clue.position
    )
    if not (restarts := restart_positions(clues)):
        return [attempt]

    def part(process: ProcessLog, after: float, until: float) -> ProcessLog:
        return _with_clues(process, [clue for clue in process.clues if after < clue.position <= until])

    return [
        Attempt(
            {rank: part(process, *span) for rank, process in attempt.ranks.items()},
            [part(process, *span) for process in attempt.others],
        )
        for span in pairwise([-1, *restarts, float("inf")])
    ]


def _with_clues(process: ProcessLog, clues: list[Clue]) -> ProcessLog:
    is_stale = any(clue.record is process.last_words for clue in process.clues if clue not in clues)
    return replace(process, clues=clues, last_words=None if is_stale else process.last_words)


def _parts(process: ProcessLog, alive: str, firsts: list[str]) -> dict[int, ProcessLog]:
    """Divides a process that is no rank among the attempts: a parent that tries again logs in several."""

    def number_at(time: str | None) -> int:
        return max((number for number, first in enumerate(firsts) if first <= (time or "~")), default=0)

    final, clues = number_at(alive), defaultdict(list)
    for clue in process.clues:
        clues[min(number_at(clue.record["time"]), final) if process.has_main else final].append(clue)
    own = _with_clues(process, clues.pop(final, []))
    earlier = replace(process, start=None, end=None, told=None, last="", last_words=None, topics={})
    return {**{number: replace(earlier, clues=theirs) for number, theirs in clues.items()}, final: own}


def _seated(group: list[ProcessLog], has_files: bool, is_alive: IsAlive) -> Attempt:
    """Of the processes that claim one rank, the one that ended worst stands for it."""

    def gravity(process: ProcessLog) -> tuple[int, bool, str]:
        outcome = outcome_of(process, has_files, is_alive)
        return _GRAVITY.index(outcome.state), bool(outcome.last_error or outcome.code), process.last

    attempt = Attempt({})
    for rank, claimants in _by_rank(group).items():
        *rest, attempt.ranks[rank] = sorted(claimants, key=gravity) if claimants[1:] else claimants
        attempt.others += rest
    return attempt


def _by_rank(processes: list[ProcessLog]) -> dict[int, list[ProcessLog]]:
    found = defaultdict(list)
    for process in processes:
        assert process.rank is not None
        found[process.rank].append(process)
    return found


def _restarts(process: ProcessLog, earlier: ProcessLog) -> bool:
    """For two processes of one rank."""
    return process.attempt != earlier.attempt or (
        process.start is not None and process.first > earlier.last_own
    )


def _in_step(processes: list[ProcessLog]) -> list[list[ProcessLog]]:
    """If every rank started equally often, no two ranks' clocks have to be compared."""
    histories = _by_rank(processes).values()
    numbers = defaultdict(set)
    for own in histories:
        numbers[own[-1].host].add(own[-1].attempt)
    if len({len(own) for own in histories}) != 1 or any(len(found) > 1 for found in numbers.values()):
        return []  # a host has one agent, which agrees with itself
    rows = [list(row) for row in zip(*histories, strict=True)]
    return rows if all(_is_restart(earlier, row) for earlier, row in pairwise(rows)) else []


def _is_restart(earlier: list[ProcessLog], later: list[ProcessLog]) -> bool:
    """One rank that surely started again is enough, since a lost node's ranks may linger."""
    again = [(old, new) for old, new in zip(earlier, later, strict=True) if _restarts(new, old)]
    return len(again) == len(later) or any(
        old.attempt != new.attempt or old.host == new.host for old, new in again
    )


def _by_time(processes: list[ProcessLog]) -> list[list[ProcessLog]]:
    groups: list[list[ProcessLog]] = [[]]
    holders: dict[
        int | None, ProcessLog
    ] = {}  # for each rank of the latest group, its process that spoke last
    number, last = 0, ""
    for process in processes:
        holder = holders.get(process.rank)
        if (holder and _restarts(process, holder)) or (
            last and process.attempt > number and process.first > last
        ):
            groups.append([])
            holders = {}
        groups[-1].append(process)
        holders[process.rank] = max(
            holders.get(process.rank, process), process, key=lambda process: process.last_own
        )
        number, last = max(number, process.attempt), max(last, process.last)
    for earlier, group in pairwise(groups):  # some ranks may have been started again while the rest went on
        started, size = {process.rank for process in group}, max(process.world_size or 0 for process in group)
        latest = {
            process.rank: process
            for process in earlier
            if process.rank not in started and (process.rank or 0) < size
        }
        group += [process for process in latest.values() if process.last_own > group[0].first]
    return groups
