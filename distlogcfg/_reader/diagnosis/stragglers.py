"""Finds the slow rank from where the ranks' hosts spend their time.

Collectives keep the ranks in step, so the times of their records cannot tell. But while the slow rank is in
its own code or its DataLoader, its peers stand in a sync.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from statistics import median
from typing import NamedTuple

from ..._profile.selectors import format_ranks
from ..._waits.frames import SYNCS
from .beats import RECENT, Beat

_WINDOWS = 3, 8, RECENT
"""How many of the latest beats are judged. A longer window counts only if the shorter ones do not decide."""
_LEAST_GAP = 0.075
"""Between its time in syncs and its peers'. A rank that is 15% slower makes them wait for 13% of the time."""
_SPARE_SIGMAS = 1.3
"""How far it must stray beyond the furthest of so many healthy ranks, in standard deviations."""
_PASSES_MESSAGES = 0.1
"""The share of looks from which a rank counts as a stage of a pipeline."""
_MOST_PEERS = 64
_MAIN_PART = 1 / 3
"""Of the gap, one place must take this much to be called its reason."""
_LONG_VISIT, _RARER_THAN_STEPS, _NEARLY_ALWAYS = 2, 4, 0.9
"""A duty lasts for two looks or more, and comes at most once in four steps or fills the whole window."""

Place = tuple[str, str]
"""A line of the program's, and the kind of the stays there."""


class Pace(NamedTuple):
    slow_ranks: list[int]
    sentence: str


class _Times(NamedTuple):
    """Where one rank's time went in a window. The numbers are shares of its looks."""

    looks: float
    waiting: float
    messages: float
    saving: float
    loading: float
    loading_at: str
    shares: dict[Place, float]
    visits: dict[Place, float]


class _Excess(NamedTuple):
    place: Place
    own: float
    theirs: float


def pace_of(beats: Mapping[int, Sequence[Beat]]) -> Pace:
    known = {
        rank: [beat for beat in own if beat.waiting is not None and beat.looks] for rank, own in beats.items()
    }
    for window in _WINDOWS:
        times = {rank: _summed_up(own[-window:]) for rank, own in known.items() if own}
        # The stages of a pipeline wait unequally by design.
        if len(times) < 2 or max(own.messages for own in times.values()) >= _PASSES_MESSAGES:
            break
        usual = _usual_waiting(times)
        if odd := _wait_less(times, usual):
            waiting_more = (own for own in times.values() if own.waiting > times[odd[-1]].waiting)
            peers = list(islice(waiting_more, _MOST_PEERS))
            slow = [rank for rank in odd if _is_slow(times[rank], peers, usual - times[rank].waiting)]
            if slow:
                return Pace(
                    sorted(slow), f"{holds_back(slow)} {_comparison(times[slow[0]], peers, usual, slow)}"
                )
            break
    return Pace([], "")


def holds_back(slow: Sequence[int]) -> str:
    return (
        f"Ranks {format_ranks(slow)} hold the job back."
        if slow[1:]
        else f"Rank {slow[0]} holds the job back."
    )


def _summed_up(beats: Sequence[Beat]) -> _Times:
    looks = sum(beat.looks for beat in beats)
    shares: dict[Place, float] = defaultdict(float)
    visits: dict[Place, float] = defaultdict(float)
    for beat in beats:
        for stay in beat.stays:
            shares[stay.place, stay.kind] += stay.share * beat.looks / looks
            visits[stay.place, stay.kind] += stay.visits

    def mean(name: str) -> float:
        return float(sum(getattr(beat, name) * beat.looks for beat in beats) / looks)

    loading_at = max(beats, key=lambda beat: (bool(beat.loading_at), beat.loading)).loading_at
    means = {name: mean(name) for name in ("waiting", "messages", "saving", "loading")}
    return _Times(looks=looks, loading_at=loading_at, shares=dict(shares), visits=dict(visits), **means)


def _usual_waiting(times: Mapping[int, _Times]) -> float:
    """Half the ranks may be slow, as when one of two hosts is."""
    return median(sorted(own.waiting for own in times.values())[1:])


def _wait_less(times: Mapping[int, _Times], usual: float) -> list[int]:
    """The ranks whose time in syncs is too far below the usual for chance, the least first."""
    all_looks = sum(own.looks for own in times.values())
    sigmas = math.sqrt(2 * math.log(len(times))) + _SPARE_SIGMAS

    def is_odd(own: _Times) -> bool:
        middle = (own.waiting + usual) / 2
        spread = math.sqrt(middle * (1 - middle) * (1 / own.looks + 1 / (all_looks - own.looks)))
        return usual - own.waiting >= max(_LEAST_GAP, sigmas * spread)

    odd = sorted((rank for rank, own in times.items() if is_odd(own)), key=lambda rank: times[rank].waiting)
    # A rank that waits for the slowest at all is not much slower than the rest.
    return [rank for rank in odd if times[rank].waiting - times[odd[0]].waiting < _LEAST_GAP / 2]


def _is_slow(own: _Times, peers: Sequence[_Times], gap: float) -> bool:
    return _shares_their_sync(own, peers) and not _has_a_duty(own, peers, gap)


def _shares_their_sync(own: _Times, peers: Sequence[_Times]) -> bool:
    """Whether it too passes the sync in which its peers stand longer.

    Every rank passes a collective. But a rank that never asks for a GPU's result, as when only rank 0 calls
    `.item()`, runs ahead until some launch blocks, and that wait looks like its own code.
    """
    syncs = {place for peer in peers for place in peer.shares if place[1] in SYNCS}
    longest = max(
        syncs, key=lambda place: _their_share(place, peers) - own.shares.get(place, 0), default=None
    )
    return longest is None or longest[1] == "collective" or longest in own.shares


def _their_share(place: Place, peers: Sequence[_Times]) -> float:
    return median(peer.shares.get(place, 0) for peer in peers)


def _excess(own: _Times, peers: Sequence[_Times]) -> _Excess:
    """Where, outside syncs, it stands most beyond its peers."""
    places = [place for place in own.shares if place[1] not in SYNCS]
    found = [_Excess(place, own.shares[place], _their_share(place, peers)) for place in places]
    return max(found, key=lambda excess: excess.own - excess.theirs, default=_Excess(("", ""), 0, 0))


def _has_a_duty(own: _Times, peers: Sequence[_Times], gap: float) -> bool:
    """Whether its extra time is a task that it does now and then for the job.

    That is saving, or long and rare visits to a place where its peers do not go, as for an evaluation.
    """
    if own.saving >= _MAIN_PART * gap:
        return True
    place, share, theirs = _excess(own, peers)
    if theirs or share < _MAIN_PART * gap or place[1] == "loader":
        return False
    visits = max(own.visits[place], 1)
    steps = max(count for times in (own, *peers) for count in times.visits.values())
    is_long = share * own.looks / visits >= _LONG_VISIT
    return is_long and (visits * _RARER_THAN_STEPS <= steps or share > _NEARLY_ALWAYS)


def _comparison(own: _Times, peers: Sequence[_Times], usual: float, slow: Sequence[int]) -> str:
    least, excess = _MAIN_PART * (usual - own.waiting), _excess(own, peers)
    their_loading, more = median(peer.loading for peer in peers), ""
    if own.loading - their_loading >= least:
        where, mine, theirs = "in its DataLoader", own.loading, their_loading
        more = f" The loading stands in {own.loading_at}." if own.loading_at else ""
    elif excess.own - excess.theirs >= least:
        where, mine, theirs = f"in {excess.place[0]}", excess.own, excess.theirs
    else:
        where, mine, theirs = "outside syncs", 1 - own.waiting, 1 - usual
    subject = f"Rank {slow[0]}" if slow[1:] else "It"
    return f"{subject} spends {mine:.0%} of its time {where}; the others {theirs:.0%}.{more}"
