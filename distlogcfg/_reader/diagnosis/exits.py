"""Tells an exit that says something about its process from one that was only the answer to a signal."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .clues import Clue
from .process_log import ASKED_FOR
from .signatures import Role


def own_exits(clues: Sequence[Clue], waiting: Collection[int]) -> list[Clue]:
    """The launchers' lines about exits that neither a launcher nor a watchdog brought about. `clues` are the
    fatal ones, in order, and `waiting` are the ranks that only waited for another."""
    found: list[Clue] = []
    ending: set[int] = set()
    """The inputs in which the job had begun to end, so that a SIGKILL is the launcher's."""
    first_symptom = next((clue for clue in clues if clue.role is Role.SYMPTOM), None)
    for clue in clues:
        if clue.role is Role.OUTSIDE and clue.cause != "host-oom":
            ending.add(clue.source)
        if clue.role is not Role.EXIT or clue.code in ASKED_FOR or clue.rank in waiting:
            continue
        is_after_waiting = first_symptom is not None and not clue.precedes(first_symptom)
        if clue.code == -9 and (clue.source in ending or (clue.rank is None and is_after_waiting)):
            continue
        if clue.code == -6 and is_after_waiting:
            continue  # the watchdog's way to end a rank
        if clue.code != -9 and clue.rank is not None and not is_after_waiting:
            ending.add(clue.source)
        found.append(clue)
    return found
