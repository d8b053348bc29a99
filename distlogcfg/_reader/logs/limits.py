"""The limits on what the reader takes, and the check of the types in our own events."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from types import NoneType

from ..._common.collectives import MAX_WORLD
from ..._common.parsed_record import Record

LONGEST_LINE = 16_000_000
LARGEST_ARRAY = 64_000_000
LARGEST_DUMP = 32_000_000
"""In bytes. A flight recorder's dump of 2,000 entries with stacks has about two million."""

_NUMBER = int, float
_EVENT_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("event", "kind", "launcher", "profile", "run", "folder", "launch", "reason"), (str,)),
    **dict.fromkeys(("command", "cwd", "user", "job_id", "request", "recorded", "exception", "fate"), (str,)),
    **dict.fromkeys(("id", "under", "node"), (str,)),
    **dict.fromkeys(("parent", "code", "gpus", "pid", "signal", "earlier_runs", "later_runs"), (int,)),
    **dict.fromkeys(("seconds", "signalled_at"), _NUMBER),
    **dict.fromkeys(("live", "memory", "collectives", "console", "console_end"), (dict,)),
    **dict.fromkeys(("calls", "places", "workers", "ranks"), (list,)),
}
"""Each may also be null."""


class PastLimit(ValueError):
    pass


def check_events(records: Iterable[Record]) -> None:
    """Moves each fact of the wrong type to `extra_KEY`, as `normalise` does with a record's own fields."""
    for record in records:
        if isinstance(event := record.get("distlog"), dict):
            for key in _wrong_keys(tuple(event), tuple(map(type, event.values()))):
                event[f"extra_{key}"] = event.pop(key)


@lru_cache(1024)
def _wrong_keys(keys: tuple[str, ...], types: tuple[type, ...]) -> list[str]:
    pairs = zip(keys, types, strict=True)
    return [key for key, kind in pairs if kind is not NoneType and kind not in _EVENT_TYPES.get(key, [kind])]


def check_world(rank: int | None, world_size: int | None, path: str) -> None:
    if (largest := max((rank or 0) + 1, world_size or 0)) > MAX_WORLD:
        raise PastLimit(f"{path} speaks of {largest:,} ranks; the limit is {MAX_WORLD:,}")
