"""Marks a place in the job's console, if that is a regular file, so that a reader can find its lines later.

Native code says why it aborts only there. A start record has the mark at which the job's lines begin, and a
parent's `ended` record the one at which they end.
"""

from __future__ import annotations

import os
import stat
import zlib
from typing import Any

from .._system.signals import unless_from_signal

_CHECKED = 1024
"""Bytes before an end mark, by which a reader can tell that no later job has overwritten the file."""


def start_mark() -> dict[str, Any] | None:
    """The mark for the present end of stderr. None unless that is a regular file."""
    try:
        status = os.fstat(2)
        path = os.readlink("/proc/self/fd/2") if stat.S_ISREG(status.st_mode) else None
    except unless_from_signal(OSError):
        return None
    return {"path": path, "inode": status.st_ino, "offset": status.st_size} if path else None


def end_mark() -> dict[str, Any] | None:
    mark = start_mark()
    try:
        return {**mark, "checksum": checksum(mark["path"], mark["offset"])} if mark else None
    except unless_from_signal(OSError):
        return None


def checksum(path: str, offset: int) -> int:
    with open(path, "rb") as file:
        return zlib.crc32(os.pread(file.fileno(), min(offset, _CHECKED), max(offset - _CHECKED, 0)))
