"""Merges any number of sources by time, in bounded memory, and drops a record's second copy."""

import json
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import compress
from operator import itemgetter

from ..._common.parsed_record import Record, event_of
from ..._records.values import Cleaner
from . import codec
from .codec import loads
from .parser import Parser
from .source import Source

Entry = tuple[str, bytes]
"""A record's sort key, and the record as a line of JSON."""
Keep = Callable[[Record, str], bool]

_BUFFERED = 24_000_000
"""Bytes read ahead, over all sources."""
_key = itemgetter(0)


def to_line(record: Record) -> bytes:
    try:
        return codec.dumps(record)
    except (TypeError, ValueError, RecursionError):  # a lone surrogate, or very deep nesting
        return json.dumps(Cleaner().fields(record)).encode()


class _Cursor:
    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.entries: list[Entry] = []
        self.horizon: str | None = ""
        """The key up to which this source has been read. None at its end."""
        self.low_water = 0

    def fill(self, size: int, keep: Keep | None, to_the_end: bool) -> None:
        batch = self.parser.read(size, to_the_end)
        if batch is None:
            self.horizon = None
            return
        entries: Iterator[Entry] = zip(batch.keys, batch.lines or map(to_line, batch.records), strict=True)
        self.entries += compress(entries, map(keep, batch.records, batch.keys)) if keep else entries
        self.entries.sort(key=_key)  # a rank's workers share its file, so it is only nearly in order
        self.horizon = batch.keys[-1] if batch.keys else self.horizon
        self.low_water = len(batch.keys) // 2


def merge(parsers: list[Parser], keep: Keep | None, to_the_end: bool = True) -> Iterator[list[Entry]]:
    """Yields lists of entries, in order of time.

    Each round reads more of the sources that are running low, and yields all that no unread record can
    precede.
    """
    cursors = [_Cursor(parser) for parser in parsers]
    size = min(max(_BUFFERED // max(len(cursors), 1), 2048), 1_000_000)
    horizon: str | None = ""
    while cursors:
        for cursor in cursors:
            if cursor.horizon is not None and (
                cursor.horizon == horizon or len(cursor.entries) <= cursor.low_water
            ):
                cursor.fill(size, keep, to_the_end)
        horizon = min((cursor.horizon for cursor in cursors if cursor.horizon is not None), default=None)
        ready: list[Entry] = []
        for cursor in cursors:
            entries = cursor.entries
            # Past a clock that stepped back, what is held would grow without bound.
            is_free = horizon is None or (cursor.horizon == horizon and len(entries) > 4 * cursor.low_water)
            count = len(entries) if is_free else bisect_right(entries, horizon or "", key=_key)
            if count:
                ready += entries[:count]
                del entries[:count]
        cursors = [cursor for cursor in cursors if cursor.entries or cursor.horizon is not None]
        ready.sort(key=_key)
        yield ready


def may_overlap(sources: list[Source]) -> bool:
    """Whether the inputs have both rank files and a console, and so may hold a record twice."""
    return any(source.is_rank_file for source in sources) and any(not source.hints for source in sources)


class Copies:
    """Drops the second copy of a record that is both in its rank's file and on the console.

    Entries must come in order of time, so that only those with the latest time have to be kept.
    """

    def __init__(self) -> None:
        self._key = ""
        self._first: bytes | None = None
        """The first line with this key. Most keys have no other, so it is parsed only when one comes."""
        self._seen: list[Record] = []

    def is_new(self, entry: Entry) -> bool:
        key, line = entry
        if key != self._key:
            self._key, self._first, self._seen = key, line, []
            return True
        if self._first:
            self._seen.append(loads(self._first))
            self._first = None
        record = loads(line)
        if record.get("role") is None:  # not ours, and its time may be borrowed
            return True
        if event_of(record).get("event") == "last_words":
            del record["distlog"]
        if event_of(record).get("event") == "start":  # the file's copy says more
            record = next(
                (seen for seen in self._seen if {**seen, "distlog": 0} == {**record, "distlog": 0}), record
            )
        if record in self._seen:
            return False
        self._seen.append(record)
        return True
