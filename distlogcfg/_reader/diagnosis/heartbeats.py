"""A rank's heartbeats, in bounded memory."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple

from ..._common.parsed_record import Record, event_of
from ..._common.times import seconds_of

RECENT = 24
_HISTORY = 96
_FULL = 0.9


class PlaceShare(NamedTuple):
    """A line of the program's, and the share of the samples that found the rank there."""

    place: str
    share: float
    kind: str = "own"


class Heartbeat(NamedTuple):
    """One heartbeat of a rank. Shares are of its samples, and memory is in MB."""

    time: float
    samples: float
    waiting: float | None
    messages: float
    loading: float
    loading_at: str
    memory: float | None
    """Of the rank and its workers."""
    used: float | None
    limit: float | None
    limit_of: str = ""
    """`host` or `cgroup`."""
    places: tuple[PlaceShare, ...] = ()


class HeartbeatHistory:
    def __init__(self) -> None:
        self.recent: deque[Heartbeat] = deque(maxlen=RECENT)
        self._earlier: list[Heartbeat] = []
        """The heartbeats before the recent ones, thinned out evenly as the run grows."""
        self._passed, self._stride = 0, 1

    def add(self, record: Record) -> None:
        if len(self.recent) == RECENT:
            if self._passed % self._stride == 0:
                self._earlier.append(self.recent[0]._replace(places=()))
            self._passed += 1
            if len(self._earlier) > _HISTORY:
                self._earlier, self._stride = self._earlier[::2], self._stride * 2
        self.recent.append(_heartbeat_of(record))

    @property
    def all(self) -> list[Heartbeat]:
        return [*self._earlier, *self.recent]

    @property
    def had_run_out_of_memory(self) -> bool:
        """Whether the host or the cgroup was nearly full, or would have been by the next heartbeat."""
        heartbeats = [heartbeat for heartbeat in self.recent if heartbeat.used]
        if not (heartbeats and (used := heartbeats[-1].used) and (limit := heartbeats[-1].limit)):
            return False
        growth = used - (heartbeats[-2:][0].used or used)
        return used >= _FULL * limit or used + growth >= limit


def _heartbeat_of(record: Record) -> Heartbeat:
    event = event_of(record)
    memory, places = event.get("memory"), event.get("places")
    own = _number(memory, "rank")
    return Heartbeat(
        time=seconds_of(record["time"]),
        samples=_number(event, "looks") or 0,
        waiting=_share(event, "waiting") if _number(event, "waiting") is not None else None,
        messages=_share(event, "messages"),
        loading=_share(event, "loading"),
        loading_at=str(event.get("loading_at") or ""),
        memory=own and own + (_number(memory, "workers") or 0),
        used=_number(memory, "used"),
        limit=_number(memory, "limit"),
        limit_of=str(memory.get("of")) if isinstance(memory, dict) else "",
        places=tuple(
            PlaceShare(str(place.get("place")), _share(place, "share"), str(place.get("in", "own")))
            for place in (places if isinstance(places, list) else ())
            if isinstance(place, dict)
        ),
    )


def _number(facts: Any, key: str) -> float | None:
    value = facts.get(key) if isinstance(facts, dict) else None
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None  # type: ignore[operator]


def _share(facts: Any, key: str) -> float:
    return min(_number(facts, key) or 0, 1)
