"""Finds the slow rank from the durations of collectives on the GPUs.

A collective ends at about the same time for all its members, so the one that came last has the shortest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from statistics import median

from .._waits.durations import Duration
from .stragglers import Pace, holds_back

_CLEARLY_SHORTER = 0.8
_LEAST_SHARE = 0.05
"""Of the time between two collectives, the others must wait this much longer."""
_LEAST_MILLISECONDS = 1.0
"""The same, where that time is not known."""


def pace_on_gpus(durations: Mapping[int, Mapping[str, Duration]]) -> Pace:
    """On a mesh, the slow rank makes its peers late for their other groups. So it is the one that comes last
    in some group, and waits in none."""
    groups: dict[str, dict[int, Duration]] = defaultdict(dict)
    for rank, own in durations.items():
        for name, duration in own.items():
            groups[name][rank] = duration
    late: dict[int, tuple[float, float]] = {}
    waiting: set[int] = set()
    for members in groups.values():
        means = sorted(duration.mean for duration in members.values())
        usual = median(means[1:] or means)
        if early := [rank for rank, own in members.items() if _is_shorter(own, usual)]:
            late.update({rank: (members[rank].mean, usual) for rank in early})
            waiting.update(members.keys() - early)
    if not (slow := sorted(late.keys() - waiting)):
        return Pace([], "")
    mine, theirs = late[slow[0]]
    figures = f"Collectives take {mine:.3g} ms there and {theirs:.3g} ms on the others"
    return Pace(slow, f"{holds_back(slow)} {figures}, so the GPU is slow, or its host feeds it late.")


def _is_shorter(own: Duration, usual: float) -> bool:
    least = _LEAST_SHARE * own.every if own.every else _LEAST_MILLISECONDS
    return own.mean <= _CLEARLY_SHORTER * usual and usual - own.mean >= least
