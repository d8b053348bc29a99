"""Reads a spool as it grows, and keeps room in it for its writers."""

from __future__ import annotations

import ctypes
import fcntl
import os
from contextlib import suppress

from .._common.spools import FILED, filed_of

ROOM = 4 << 20
"""Bytes that are set aside ahead of the writers, so that their writes still work when the disk fills up."""
_PIECE = 16 << 10
_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64


class Tail:
    def __init__(self, path: str) -> None:
        self._path, self._spool = path, os.open(path, os.O_RDWR)
        self._offset = filed_of(path)  # not 0 if it takes over from a follower that died
        self._progress = os.open(path + FILED, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._progress, fcntl.LOCK_EX)  # tells the parent of the rank that we live
        self._freed = -ROOM
        self.note_filed(0)

    def read(self) -> bytes:
        """What is new."""
        data = os.pread(self._spool, _PIECE, self._offset)
        self._offset += len(data)
        return data

    def note_filed(self, held: int) -> None:
        """All but the last `held` bytes are records. Their space goes back to the writers, where the file
        system can do that."""
        filed = max(0, self._offset - held)
        with suppress(OSError):
            os.pwrite(self._progress, b"%20d" % filed, 0)
        if filed - self._freed > ROOM // 8:
            _fallocate(self._spool, _KEEP_SIZE | _PUNCH_HOLE, 0, filed)
            _fallocate(self._spool, _KEEP_SIZE, self._offset, ROOM)
            self._freed = filed

    def wait_for_writers(self) -> None:
        fcntl.flock(self._spool, fcntl.LOCK_EX)

    def remove(self) -> None:
        for path in (self._path, self._path + FILED):
            with suppress(OSError):
                os.unlink(path)
