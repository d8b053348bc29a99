"""Finds the lives that carry a rank's number and yet are not one of the job's ranks."""

from collections import defaultdict

from .lives import Life
from .record import event_of


def bystanders(lives: list[Life]) -> set[Life]:
    """Lines of no known rank are among them."""
    found = {life for life in lives if life.rank is None} | _renamed(lives)
    ranks = [life for life in lives if life not in found]
    return found | _parents(ranks) | _loners(ranks)


def _renamed(lives: list[Life]) -> set[Life]:
    """What a process was before it learnt its rank. Only its file has a record of the change."""
    by_process = defaultdict(list)
    for life in lives:
        if life.has_main:
            by_process[life.host, life.pid, life.attempt].append(life)

    def went_on(life: Life, later: Life) -> bool:
        has_left = event_of(life.end).get("event") == "detach" if life.end else later.rank != life.rank
        return has_left and later.first > life.first

    return {life for own in by_process.values() for life in own if any(went_on(life, it) for it in own)}


def _parents(lives: list[Life]) -> set[Life]:
    """Processes that started ranks, as with `mp.spawn`, unless they are of their children's world, as
    Lightning's rank 0 is."""
    children: dict[tuple[str | None, int | None], list[Life]] = defaultdict(list)
    for life in lives:
        parent = event_of(life.start or {}).get("parent")
        if type(parent) is int:
            children[life.host, parent].append(life)

    def stands_apart(life: Life) -> bool:
        own = children.get((life.host, life.pid), [])
        return any(it.world_size != life.world_size or it.rank == life.rank for it in own)

    return set(filter(stands_apart, lives))


def _loners(lives: list[Life]) -> set[Life]:
    """Lone scripts that ran beside a launched job or after it, such as the next line of a batch script."""
    started = [(life, event_of(life.start).get("launcher")) for life in lives if life.start]
    launch = min((life.first for life, launcher in started if launcher), default="~")
    return {
        life for life, launcher in started if not launcher and life.world_size == 1 and life.last >= launch
    }
