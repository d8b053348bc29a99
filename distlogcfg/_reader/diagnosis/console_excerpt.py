"""Finds an attempt's own lines in the job's console, by the marks that its ranks and their parents left.

Other jobs may append to the same file or overwrite it, and their lines must not explain this one.
So in doubt, nothing is read.
"""

from __future__ import annotations

import os
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ..._common.console_marks import checksum
from ..._common.parsed_record import Record, event_of
from ..._common.times import seconds_of
from ..logs.source import Source
from .attempts import Attempt

_LEAST_READ, _READ_FOR_A_RANK, _MAX_READ = 1_000_000, 16_000, 32_000_000
"""Bytes from the end of the attempt's lines. An abort with its frames takes a few thousand."""
_LAST_LINES = 60.0
"""Seconds after an attempt's last record in which its launcher may still write."""


class _Mark(NamedTuple):
    offset: int
    checksum: object


def consoles_of(attempt: Attempt) -> Iterator[Source]:
    """Yields a source for each file of the job's console, with the last of this attempt's lines in it."""
    records = [
        *(process.start for process in attempt.ranks.values() if process.start),
        *attempt.parents_records,
    ]
    starts, ends = _marks(records, "console"), _marks(records, "console_end")
    most = min(max(_READ_FOR_A_RANK * len(attempt.ranks), _LEAST_READ), _MAX_READ) // max(len(starts), 1)
    for (path, inode), marks in starts.items():
        with suppress(OSError, ValueError):
            end = _end_of_lines(attempt, path, inode, ends.get((path, inode), []))
            start = max(min(mark.offset for mark in marks), end - max(most, _READ_FOR_A_RANK))
            if start < end:
                yield _source(path, start, end)


def _marks(records: list[Record], key: str) -> dict[tuple[str, int], list[_Mark]]:
    """The records' marks, by the path and the inode of their file."""
    found = defaultdict(list)
    for record in records:
        mark = event_of(record).get(key) or {}
        path, inode, offset = map(mark.get, ("path", "inode", "offset"))
        if type(path) is str and type(inode) is int and type(offset) is int and 0 <= offset < 2**62:
            found[path, inode].append(_Mark(offset, mark.get("checksum")))
    return found


def _end_of_lines(attempt: Attempt, path: str, inode: int, ends: list[_Mark]) -> int:
    """The offset at which the attempt's lines end. 0 if the file no longer holds them."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_ino != inode:
        return 0
    if ends:
        last = max(ends, key=lambda mark: mark.offset)
        return last.offset if checksum(path, last.offset) == last.checksum else 0
    # No parent saw it end. Then all the rest is its own, if nothing has been written since.
    last_sign = max(attempt.last, *(evidence.place.time for evidence in attempt.evidence), "")
    return status.st_size if status.st_mtime <= seconds_of(last_sign) + _LAST_LINES else 0


def _source(path: str, start: int, end: int) -> Source:
    source = Source(path)
    with open(path, "rb") as file:
        source.keep_only(os.pread(file.fileno(), end - start, start))
    return source
