"""Sorts lives into attempts. Agents can disagree on the attempt's number and a run id can recur, so
the start records decide.

The report covers the last attempt, so a restart that never happened would hide a failure. In doubt,
lives belong to one attempt.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .bystanders import bystanders
from .exits import exits
from .fates import is_consequence, is_fatal
from .lives import POSITION, Life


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


def attempts_of(lives: list[Life]) -> list[Attempt]:
    """In order. There is always at least one."""
    others = bystanders(lives)
    claimants = sorted((it for it in lives if it not in others), key=lambda it: (it.first, it.attempt))
    attempts = [_seated(group) for group in _in_step(claimants) or _by_time(claimants)]
    for life in filter(others.__contains__, lives):
        earlier = [it for it in attempts if it.first <= life.last] if life.last else attempts
        (earlier[-1] if earlier else attempts[0]).others.append(life)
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


def _seated(group: list[Life]) -> Attempt:
    """Of the processes that claim one rank, the one that ended worst stands for it."""

    def gravity(life: Life) -> tuple[bool, bool, bool, str]:
        fatal = [it for it in life.troubles if is_fatal(it, life)]
        return bool(fatal) and not is_consequence(fatal[0]), bool(fatal), life.end is None, life.last

    attempt = Attempt({})
    for rank, claimants in _by_rank(group).items():
        *rest, attempt.ranks[rank] = sorted(claimants, key=gravity)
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
    is_in_step = (
        len({len(own) for own in histories}) == 1
        and all(len(found) == 1 for found in numbers.values())  # a host's one agent agrees with itself
        and all(_restarts(life, earlier) for own in histories for earlier, life in pairwise(own))
    )
    return [list(row) for row in zip(*histories, strict=True)] if is_in_step else []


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
        started, first = {it.rank for it in group}, group[0].first
        group += [it for it in earlier if it.rank not in started and it.last_own > first]
    return groups
