"""Records in bulk, and the fast path that makes them from an undamaged piece of a rank's file."""

import re
from functools import cache
from itertools import groupby
from operator import itemgetter
from types import NoneType
from typing import Any, NamedTuple

from ..._common.parsed_record import TYPES, Record
from ..._common.times import TIME
from . import codec

_SHAPE = ("level", "rank", "local_rank", "world_size", "host", "pid", "role", "worker", "logger", "caller")
shape_of, _time_of, _message_of = itemgetter(*_SHAPE), itemgetter("time"), itemgetter("message")
_ALL_TIMES = re.compile(f"(?:{TIME.pattern})*", re.ASCII)
_NULLABLE = ("level", "local_rank", "world_size", "host", "pid", "worker", "caller")
"""A record without `role` is not ours, and one without `rank` takes it from its prefix or its file."""


class Batch(NamedTuple):
    records: list[Record]
    keys: list[str]
    """Where each record sorts: its time, or for a line without a usable one that of the record before."""
    shapes: list[tuple[Any, ...]]
    """For each record, its shape: the fields that say which process wrote it and where, as `_SHAPE` lists
    them."""
    lines: list[bytes] | None
    """The records as they were written, if all are ours."""


def own_batch(data: bytes) -> Batch | None:
    """Parses a piece whose lines are all our records, and otherwise returns None.

    Every step is one call into C.
    """
    if not data.startswith(b'{"time":"') or b"\r" in data:
        return None
    lines = data.splitlines()
    try:
        records = list(map(codec.loads, lines))
        try:
            return _checked(records, lines)
        except KeyError:
            return _checked(_filled(records), None)
    except (*codec.NOT_JSON, KeyError, TypeError):
        return None


def _checked(records: list[Record], lines: list[bytes] | None) -> Batch | None:
    keys, shapes = list(map(_time_of, records)), list(map(shape_of, records))
    "".join(map(_message_of, records))
    has_times = set(map(len, keys)) == {27} and _ALL_TIMES.fullmatch("".join(keys))
    return Batch(records, keys, shapes, lines) if has_times and all(map(_is_sound, set(shapes))) else None


def _filled(records: list[Record]) -> list[Record]:
    """Adds the fields that a tool has dropped because they were null, as `normalise` would."""
    for keys, same_keys in groupby(records, tuple):
        if "severity" in keys and "caller" not in keys:
            raise KeyError("it is in Google Cloud's layout")
        missing = {key: None for key in _NULLABLE if key not in keys}
        for record in same_keys:
            record.update(missing)
    return records


def _is_sound(shape: tuple[Any, ...]) -> bool:
    return _are_right(tuple(map(type, shape)))


@cache
def _are_right(types: tuple[type, ...]) -> bool:
    pairs = zip(_SHAPE, types, strict=True)
    return all(kind is TYPES[key] or (kind is NoneType and key != "logger") for key, kind in pairs)
