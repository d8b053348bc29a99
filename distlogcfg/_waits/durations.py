"""How long a rank's collectives took on its GPU, which entries tell under `TORCH_NCCL_ENABLE_TIMING`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any, NamedTuple

_MOST_GROUPS = 3
_FEWEST_CALLS = 5
_LEFT_OUT = 0.05
"""The share of the longest calls that is left out: in those a rank waited for a start-up or a checkpoint."""


class Duration(NamedTuple):
    """Of one group's collectives, in milliseconds."""

    mean: float
    every: float
    """How far apart they were issued. 0 if that is not known."""


def durations_in(entries: Iterable[Mapping[str, Any]]) -> dict[str, Duration]:
    """By the name of the group, for those that took longest."""
    timed = defaultdict(list)
    for entry in entries:
        if entry.get("duration_ms") is not None and not entry.get("is_p2p"):
            timed[str(entry["process_group"][0])].append(entry)
    found = {name: _summed_up(own) for name, own in timed.items() if len(own) >= _FEWEST_CALLS}
    longest = sorted(found, key=lambda name: found[name].mean * len(timed[name]), reverse=True)
    return {name: found[name] for name in longest[:_MOST_GROUPS]}


def _summed_up(entries: list[Mapping[str, Any]]) -> Duration:
    taken = sorted(float(entry["duration_ms"]) for entry in entries)
    issued = [entry.get("time_created_ns") or 0 for entry in entries]
    every = (max(issued) - min(issued)) / (len(entries) - 1) / 1e6
    return Duration(round(fmean(taken[: len(taken) - int(len(taken) * _LEFT_OUT)]), 3), round(every, 3))


def from_data(data: object) -> dict[str, Duration]:
    """Reads the `durations` of an event. What is damaged is left out."""
    return {
        name: Duration(*pair)
        for name, pair in (data.items() if isinstance(data, dict) else ())
        if isinstance(pair, (list, tuple))
        and [type(number) in (int, float) for number in pair] == [True, True]
    }
