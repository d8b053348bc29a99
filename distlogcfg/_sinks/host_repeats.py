"""The table of warnings that a job has shown on this host, and its life cycle.

Each rank holds a read lock on the file's first byte for as long as it lives, and whoever finds a file that
nobody holds removes it.
"""

from __future__ import annotations

import fcntl
import os
import struct
from time import time

from .._identity.console import file_id
from .._signals import quietly
from .repeat_table import WAIT, FileTable, digest_of, lock, open_private

SHARED_MEMORY = "/dev/shm"
_HEADER = struct.Struct("qq")  # how many ranks have joined, and how many are expected
_HELD = 0  # the byte that is locked
_ABANDONED_AFTER = 600.0


class HostTable(FileTable):
    def __init__(self, token: str, expected: int, is_rank: bool) -> None:
        """`expected` ranks will join. The file waits for them even if the first has exited by then."""
        self.token, self._expected, self._is_rank = token, expected, is_rank
        is_shared = os.access(SHARED_MEMORY, os.W_OK)
        self._folder = SHARED_MEMORY if is_shared else os.environ.get("TMPDIR") or "/tmp"
        self._prefix = f"distlogcfg-{os.geteuid()}-"
        digest = digest_of(f"{os.uname().nodename}:{token}".encode("utf-8", "backslashreplace"))
        super().__init__(os.path.join(self._folder, f"{self._prefix}{digest:016x}"))

    def _open(self) -> None:
        """Opens the host's table. A rank first clears away what earlier jobs left."""
        if self._is_rank:
            self._sweep()
        for _ in range(3):
            descriptor = open_private(self.path, os.O_CREAT)
            if lock(descriptor, fcntl.LOCK_SH, _HELD, WAIT) and os.fstat(descriptor).st_nlink:
                self._descriptor, self._file = descriptor, file_id(descriptor)
                break
            os.close(descriptor)  # a sweep removed it just now
        if self._is_rank:
            with self._turn() as descriptor:
                os.pwrite(descriptor, _HEADER.pack(_header(descriptor)[0] + 1, self._expected), 0)

    def leave(self, sweep: bool = True) -> None:
        """Stops using the table. The last one out removes the file."""
        had_joined = self._descriptor is not None
        super().leave()
        with quietly(OSError):
            if sweep and had_joined:
                self._sweep()

    def _sweep(self) -> None:
        for name in os.listdir(self._folder):
            if name.startswith(self._prefix):
                with quietly(OSError):
                    _remove_if_finished(os.path.join(self._folder, name))


def _remove_if_finished(path: str) -> None:
    descriptor = open_private(path, 0)
    try:
        if lock(descriptor, fcntl.LOCK_EX, _HELD, 0):
            joined, expected = _header(descriptor)
            status = os.fstat(descriptor)
            if status.st_nlink and (joined >= expected or time() - status.st_mtime > _ABANDONED_AFTER):
                os.unlink(path)
    finally:
        os.close(descriptor)


def _header(descriptor: int) -> tuple[int, int]:
    joined, expected = _HEADER.unpack(os.pread(descriptor, _HEADER.size, 0).ljust(_HEADER.size, b"\0"))
    return joined, expected
