"""Sorts lives into attempts. Agents can disagree on the attempt's number and a run id can recur, so
the start records decide.

The report covers the last attempt, so a restart that never happened would hide a failure. In doubt,
lives belong to one attempt.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .bystanders import bystanders
from .exits import exits
from .fates import fate_of
from .lives import POSITION, Life

_GRAVITY = ("exited", "unknown", "running", "terminated", "vanished", "followed", "failed")


@dataclass
class Attempt:
    ranks: dict[int, Life]
    others: list[Life] = field(default_factory=list)
    """Bystanders, and processes that claimed a rank beside the one that stands for it."""

    @property
    def lives(self) -> list[Life]:
        return [*self.ranks.values(), *self.others]

    @property
    def first(self) -> str:
        return min((life.first for life in self.ranks.values() if life.first), default="")

    @property
    def last(self) -> str:
        return max((life.last for life in self.lives), default="")

    @property
    def world_size(self) -> int | None:
        return max((life.world_size for life in self.ranks.values() if life.world_size), default=None)


def attempts_of(lives: list[Life], is_archive: bool) -> list[Attempt]:
    """In order. There is always at least one."""
    others = bystanders(lives)
    claimants = sorted((it for it in lives if it not in others), key=lambda it: (it.first, it.attempt))
    attempts = [_seated(group, is_archive) for group in _in_step(claimants) or _by_time(claimants)]
    firsts = [attempt.first for attempt in attempts]
    for life, alive in others.items():
        for number, part in _parts(life, alive, firsts).items():
            attempts[number].others.append(part)
    return attempts if any(life.start for life in lives) else [*attempts[:-1], *_by_restarts(attempts[-1])]


def _by_restarts(attempt: Attempt) -> list[Attempt]:
    """For a console with no start records."""
    said = [
        (it[POSITION], ended) for life in attempt.others for it in life.troubles for ended in exits(it)[:1]
    ]
    failures = sorted(at for at, ended in said if ended.is_torchruns_first_line())
    summaries = sum(ended.launcher == "torchrun" and ended.rank is not None for _, ended in said)
    end = max(
        (max([life.routine_at, *(it[POSITION] for it in life.troubles)]) for life in attempt.lives), default=0
    )
    restarts = [at for at in failures[: max(len(failures) - summaries, 0)] if at < end]

    def part(life: Life, after: int, until: int) -> Life:
        troubles = [it for it in life.troubles if after < it[POSITION] <= until]
        last_words = life.last_words if any(it is life.last_words for it in troubles) else None
        return replace(
            life, troubles=troubles, last_words=last_words, routine_at=life.routine_at if until == end else -1
        )

    if not restarts:
        return [attempt]
    return [
        Attempt(
            {rank: part(it, *span) for rank, it in attempt.ranks.items()},
            [part(it, *span) for it in attempt.others],
        )
        for span in pairwise([-1, *restarts, end])
    ]


def _parts(life: Life, alive: str, firsts: list[str]) -> dict[int, Life]:
    """A bystander by attempt. It ends in one, but a parent that tries again logs errors in several."""

    def number_at(time: str | None) -> int:
        return max((number for number, first in enumerate(firsts) if first <= (time or "~")), default=0)

    final, troubles = number_at(alive), defaultdict(list)
    for record in life.troubles:
        troubles[min(number_at(record["time"]), final) if life.has_main else final].append(record)
    own = troubles.pop(final, [])
    earlier = replace(life, start=None, end=None, last="", last_words=None, topics=Counter(), noise=Counter())
    is_stale = any(it is life.last_words for records in troubles.values() for it in records)
    return {
        **{number: replace(earlier, troubles=records) for number, records in troubles.items()},
        final: replace(life, troubles=own, last_words=None if is_stale else life.last_words),
    }


def _seated(group: list[Life], is_archive: bool) -> Attempt:
    """Of the processes that claim one rank, the one that ended worst stands for it."""

    def gravity(life: Life) -> tuple[int, bool, str]:
        fate = fate_of(life, is_archive)
        return _GRAVITY.index(fate.kind), bool(fate.last_error), life.last

    attempt = Attempt({})
    for rank, claimants in _by_rank(group).items():
        *rest, attempt.ranks[rank] = sorted(claimants, key=gravity) if claimants[1:] else claimants
        attempt.others += rest
    return attempt


def _by_rank(lives: list[Life]) -> dict[int, list[Life]]:
    found = defaultdict(list)
    for life in lives:
        assert life.rank is not None
        found[life.rank].append(life)
    return found


def _restarts(life: Life, earlier: Life) -> bool:
    """For two lives of one rank."""
    return life.attempt != earlier.attempt or (life.start is not None and life.first > earlier.last_own)


def _in_step(lives: list[Life]) -> list[list[Life]]:
    """If every rank started equally often, no two ranks' clocks have to be compared."""
    histories = _by_rank(lives).values()
    numbers = defaultdict(set)
    for own in histories:
        numbers[own[-1].host].add(own[-1].attempt)
    if len({len(own) for own in histories}) != 1 or any(len(found) > 1 for found in numbers.values()):
        return []  # a host has one agent, which agrees with itself
    rows = [list(row) for row in zip(*histories, strict=True)]
    return rows if all(_is_restart(earlier, row) for earlier, row in pairwise(rows)) else []


def _is_restart(earlier: list[Life], later: list[Life]) -> bool:
    """One rank that surely started again is enough, since a lost node's ranks may linger."""
    again = [(old, new) for old, new in zip(earlier, later, strict=True) if _restarts(new, old)]
    return len(again) == len(later) or any(
        old.attempt != new.attempt or old.host == new.host for old, new in again
    )


def _by_time(lives: list[Life]) -> list[list[Life]]:
    groups: list[list[Life]] = [[]]
    holders: dict[int | None, Life] = {}  # for each rank of the latest group, its life that spoke last
    number, last = 0, ""
    for life in lives:
        holder = holders.get(life.rank)
        if (holder and _restarts(life, holder)) or (last and life.attempt > number and life.first > last):
            groups.append([])
            holders = {}
        groups[-1].append(life)
        holders[life.rank] = max(holders.get(life.rank, life), life, key=lambda it: it.last_own)
        number, last = max(number, life.attempt), max(last, life.last)
    for earlier, group in pairwise(groups):  # some ranks may have been started again while the rest went on
        started, size = {it.rank for it in group}, max(it.world_size or 0 for it in group)
        latest = {it.rank: it for it in earlier if it.rank not in started and (it.rank or 0) < size}
        group += [it for it in latest.values() if it.last_own > group[0].first]
    return groups
