"""Sorts lives into attempts. Agents can disagree on the attempt's number and a run id can recur, so
the start records decide."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import pairwise

from .exits import exits
from .lives import POSITION, Life
from .record import event_of


@dataclass
class Attempt:
    ranks: dict[int, Life]
    others: list[Life] = field(default_factory=list)
    """Launchers, the parent of an `mp.spawn`, and lines of no known rank."""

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
    by_process = defaultdict(list)
    for life in lives:
        by_process[life.host, life.pid].append(life)
    launched = [life for life in lives if life.start and event_of(life.start).get("launcher")]
    by_rank: dict[int, list[Life]] = defaultdict(list)
    others = []
    for life in sorted(lives, key=lambda life: (life.first, life.attempt)):
        is_renamed = _is_detached(life) and any(
            it.first > life.first for it in by_process[life.host, life.pid]
        )
        if life.rank is None or is_renamed or _is_parent(life, launched):
            others.append(life)
        else:
            by_rank[life.rank].append(life)
    if len({len(own) for own in by_rank.values()}) == 1 and _same_numbers(by_rank):
        # Every rank started equally often, so no clock has to be trusted.
        attempts = [
            Attempt(dict(zip(by_rank, row, strict=True))) for row in zip(*by_rank.values(), strict=True)
        ]
    else:
        attempts = _by_time(
            sorted((it for own in by_rank.values() for it in own), key=lambda life: life.first)
        )
    for life in others:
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


def _same_numbers(by_rank: dict[int, list[Life]]) -> bool:
    """On one host there is one agent, and it does not disagree with itself."""
    numbers = defaultdict(set)
    for own in by_rank.values():
        numbers[own[-1].host].add(own[-1].attempt)
    return all(len(found) == 1 for found in numbers.values())


def _by_time(lives: list[Life]) -> list[Attempt]:
    attempts, number, last = [Attempt({})], 0, ""
    for life in lives:
        assert life.rank is not None
        if life.rank in attempts[-1].ranks or (last and life.attempt > number and life.first > last):
            attempts.append(Attempt({}))
        attempts[-1].ranks[life.rank] = life
        number, last = max(number, life.attempt), max(last, life.last)
    return attempts


def _is_detached(life: Life) -> bool:
    return life.end is not None and event_of(life.end).get("event") == "detach"


def _is_parent(life: Life, launched: list[Life]) -> bool:
    """A lone process that was alive while ranks started beside it."""
    if life.start is None or life.world_size != 1 or event_of(life.start).get("launcher"):
        return False
    beside = [it for it in launched if it.host == life.host]
    if not life.end:  # a console shows its start record only with its first record, which may be its last
        run = event_of(life.start).get("run")
        return any(life.first <= it.first or run == event_of(it.start or {}).get("run") for it in beside)
    return any(life.first <= it.first <= life.last for it in beside)
