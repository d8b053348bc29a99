"""Finds the straggler, the slow rank, from where the heartbeats say that each rank spends its time.

Collectives keep the ranks in step, so the times of their records cannot tell. But while the slow rank is in
its own code or its DataLoader, its peers are in a sync: a wait for other ranks or for the GPU.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import islice
from statistics import median
from typing import NamedTuple

from ..._common.stack_frames import SYNCS
from .heartbeats import RECENT, Heartbeat

_WINDOWS = 3, 8, RECENT
"""How many of the latest heartbeats are judged.

A longer window counts only if the shorter ones do not decide.
"""
_LEAST_GAP = 0.075
"""A straggler's share of time in syncs is at least so far below its peers'.

One that is 15% slower makes them wait for 13%.
"""
_SPARE_SIGMAS = 1.3
"""How far it must stray beyond the furthest of so many healthy ranks, in standard deviations."""
_PASSES_MESSAGES = 0.1
"""The share of samples in sends and receives from which a rank counts as a stage of a pipeline."""
_MAX_PEERS = 64
_MAIN_PART = 1 / 3
"""One place must explain this much of the gap to be named as its reason."""

_Place = tuple[str, str]
"""A line of the program's, and what the rank was doing there."""


class Straggler(NamedTuple):
    """Ranks that the others wait for, and where the time of the first goes."""

    ranks: list[int]
    place: str
    """A line of the program's. Empty if no one line explains it."""
    is_in_loader: bool
    share: float
    peers_share: float
    """The share of its time that goes there, and that of its peers'."""


class Stragglers(NamedTuple):
    slow: Straggler | None = None
    lead: Straggler | None = None
    """The lead logs, validates and saves for the job. So the others may wait for it, but it is never slow."""

    @property
    def slow_ranks(self) -> list[int]:
        return sorted(self.slow.ranks) if self.slow else []


class _Times(NamedTuple):
    """Where one rank's time went in a window. The numbers are shares of its samples."""

    samples: float
    waiting: float
    messages: float
    loading: float
    loading_at: str
    shares: dict[_Place, float]


class _Excess(NamedTuple):
    place: _Place
    share: float
    peers_share: float


def find_stragglers(heartbeats: Mapping[int, Sequence[Heartbeat]], leads: Collection[int]) -> Stragglers:
    known = {
        rank: [heartbeat for heartbeat in rank_times if heartbeat.waiting is not None and heartbeat.samples]
        for rank, rank_times in heartbeats.items()
    }
    found = Stragglers()
    for window in _WINDOWS:
        times = {rank: _summed_up(rank_times[-window:]) for rank, rank_times in known.items() if rank_times}
        # The stages of a pipeline wait unequally by design.
        if len(times) < 2 or max(rank_times.messages for rank_times in times.values()) >= _PASSES_MESSAGES:
            break
        others = {rank: rank_times for rank, rank_times in times.items() if rank not in leads}
        # A busy lead makes even a slow rank wait, so where they can be, the others are compared alone.
        slow = _straggler(others if len(others) > 1 else times, others)
        found = Stragglers(slow, found.lead or _straggler(times, times.keys() - others.keys()))
        if slow:
            break
    return found


def _straggler(times: Mapping[int, _Times], candidates: Collection[int]) -> Straggler | None:
    usual = _usual_waiting(times)
    if not (odd := _wait_less(times, usual)):
        return None
    waiting_more = (
        rank_times for rank_times in times.values() if rank_times.waiting > times[odd[-1]].waiting
    )
    peers = list(islice(waiting_more, _MAX_PEERS))
    ranks = [rank for rank in odd if rank in candidates and _shares_their_sync(times[rank], peers)]
    return _where_time_goes(ranks, times[ranks[0]], peers, usual) if ranks else None


def _summed_up(heartbeats: Sequence[Heartbeat]) -> _Times:
    samples = sum(heartbeat.samples for heartbeat in heartbeats)
    shares: dict[_Place, float] = defaultdict(float)
    for heartbeat in heartbeats:
        for seen in heartbeat.places:
            shares[seen.place, seen.kind] += seen.share * heartbeat.samples / samples

    def mean(name: str) -> float:
        return float(sum(getattr(heartbeat, name) * heartbeat.samples for heartbeat in heartbeats) / samples)

    loading_at = max(
        heartbeats, key=lambda heartbeat: (bool(heartbeat.loading_at), heartbeat.loading)
    ).loading_at
    means = {name: mean(name) for name in ("waiting", "messages", "loading")}
    return _Times(samples=samples, loading_at=loading_at, shares=dict(shares), **means)


def _usual_waiting(times: Mapping[int, _Times]) -> float:
    """The share of time that a healthy rank spends in syncs.

    Up to half the ranks may be slow, as when one of two hosts is.
    """
    return median(sorted(rank_times.waiting for rank_times in times.values())[1:])


def _wait_less(times: Mapping[int, _Times], usual: float) -> list[int]:
    """The ranks whose time in syncs is too far below the usual for chance, the least first."""
    all_samples = sum(rank_times.samples for rank_times in times.values())
    sigmas = math.sqrt(2 * math.log(len(times))) + _SPARE_SIGMAS

    def is_odd(rank_times: _Times) -> bool:
        middle = (rank_times.waiting + usual) / 2
        spread = math.sqrt(
            middle * (1 - middle) * (1 / rank_times.samples + 1 / (all_samples - rank_times.samples))
        )
        return usual - rank_times.waiting >= max(_LEAST_GAP, sigmas * spread)

    odd = sorted(
        (rank for rank, rank_times in times.items() if is_odd(rank_times)),
        key=lambda rank: times[rank].waiting,
    )
    # A rank that waits for the slowest at all is not much slower than the rest.
    return [rank for rank in odd if times[rank].waiting - times[odd[0]].waiting < _LEAST_GAP / 2]


def _shares_their_sync(rank_times: _Times, peers: Sequence[_Times]) -> bool:
    """Whether this rank also passes the sync in which its peers wait longer than it does.

    Every rank passes a collective. But a rank that never asks for a GPU's result, as when only rank 0 calls
    `.item()`, runs ahead until some launch blocks, and that wait looks like its own code.
    """
    syncs = {place for peer in peers for place in peer.shares if place[1] in SYNCS}
    longest = max(
        syncs, key=lambda place: _peers_share(place, peers) - rank_times.shares.get(place, 0), default=None
    )
    return longest is None or longest[1] == "collective" or longest in rank_times.shares


def _peers_share(place: _Place, peers: Sequence[_Times]) -> float:
    return median(peer.shares.get(place, 0) for peer in peers)


def _excess(rank_times: _Times, peers: Sequence[_Times]) -> _Excess:
    """The place outside syncs where this rank's share of time most exceeds its peers'."""
    places = [place for place in rank_times.shares if place[1] not in SYNCS]
    found = [_Excess(place, rank_times.shares[place], _peers_share(place, peers)) for place in places]
    return max(found, key=lambda excess: excess.share - excess.peers_share, default=_Excess(("", ""), 0, 0))


def _where_time_goes(
    ranks: list[int], rank_times: _Times, peers: Sequence[_Times], usual: float
) -> Straggler:
    least, excess = _MAIN_PART * (usual - rank_times.waiting), _excess(rank_times, peers)
    peers_loading = median(peer.loading for peer in peers)
    if rank_times.loading - peers_loading >= least:
        return Straggler(ranks, rank_times.loading_at, True, rank_times.loading, peers_loading)
    if excess.share - excess.peers_share >= least:
        return Straggler(ranks, excess.place[0], False, excess.share, excess.peers_share)
    return Straggler(ranks, "", False, 1 - rank_times.waiting, 1 - usual)
