"""The folder in which a job's processes on this host keep their dedup store.

Each process that uses it holds a shared lock on it, and whoever finds a folder that nobody holds removes it.
"""

from __future__ import annotations

import fcntl
import os
from time import monotonic, sleep, time

from ..._identity.console_files import file_id
from ..._system.descriptors import open_high
from ..._system.signals import quietly
from .store import StoreFolder, digest_of

SHARED_MEMORY = "/dev/shm"
_RANKS = "ranks"
"""The counter of the ranks that have joined."""
_SWEEP_TAKES = 0.5
_ABANDONED_AFTER = 600.0


class HostStoreFolder(StoreFolder):
    def __init__(self, token: str, expected: int, is_rank: bool) -> None:
        """`expected` is how many ranks will join.

        The folder is kept for them even if the first has exited by then.
        """
        self.token, self._expected, self._is_rank = token, expected, is_rank
        is_shared = os.access(SHARED_MEMORY, os.W_OK)
        self._parent = SHARED_MEMORY if is_shared else os.environ.get("TMPDIR") or "/tmp"
        self._prefix = f"distlogcfg-{os.geteuid()}-"
        self._may_join = True
        self._held: tuple[int, object] | None = None
        """The descriptor that holds the lock, and its file."""
        digest = digest_of(ascii((os.uname().nodename, token)).encode())
        super().__init__(f"{self._parent}/{self._prefix}{digest:016x}")

    def open(self) -> None:
        self.join()
        if not self._held:
            raise FileNotFoundError(self.path)

    def join(self) -> None:
        """Takes the lock, once. A rank first clears away what earlier jobs left."""
        may_join, self._may_join = self._may_join, False
        if not may_join:
            return
        with quietly(OSError):
            if self._is_rank:
                self._sweep()
            deadline = monotonic() + _SWEEP_TAKES
            while not self._lock() and monotonic() < deadline:
                sleep(0.001)
            if self._is_rank and self._expected:
                self.count(f"{_RANKS}-of-{self._expected}")

    def _lock(self) -> bool:
        """Takes the shared lock. Returns False if another process is removing the folder just now."""
        with quietly(FileNotFoundError):
            super().open()
            descriptor = _open_folder(self.path)
            if _try_lock(descriptor, fcntl.LOCK_SH):
                self._held = descriptor, file_id(descriptor)
                return True
            os.close(descriptor)
        return False

    def count(self, name: str) -> None:
        """Adds one to a counter, which is the size of a file."""
        with quietly(OSError):
            self.open()
            with open(f"{self.path}/{name}", "ab", buffering=0) as file:
                file.write(b".")

    def take_count(self, name: str, only_if_last: bool) -> int:
        """Returns a counter's value, and resets it.

        With `only_if_last` it returns 0 while other processes use the folder.

        That check gives up this process's shared lock.
        """
        descriptor, counter = self._descriptor(), f"{self.path}/{name}"
        with quietly(OSError):
            if descriptor is not None and (not only_if_last or _try_lock(descriptor, fcntl.LOCK_EX)):
                count = os.stat(counter).st_size
                os.unlink(counter)
                return count
        return 0

    def leave(self, sweep: bool) -> None:
        """Stops using the folder. With `sweep`, the last one out removes it."""
        descriptor, had_joined = self._descriptor(), self._held is not None
        self._held, self._may_join = None, False
        with quietly(OSError):
            if descriptor is not None:
                os.close(descriptor)
            if sweep and had_joined:
                self._sweep()

    def _descriptor(self) -> int | None:
        """The descriptor that holds the lock.

        None if the program has closed it, and perhaps reused its number.
        """
        return self._held[0] if self._held and file_id(self._held[0]) == self._held[1] else None

    def _sweep(self) -> None:
        for name in os.listdir(self._parent):
            if name.startswith(self._prefix):
                with quietly(OSError, ValueError):
                    _remove_if_finished(f"{self._parent}/{name}")


def _remove_if_finished(path: str) -> None:
    descriptor = _open_folder(path)
    try:
        if _try_lock(descriptor, fcntl.LOCK_EX) and not _awaits_ranks(descriptor):
            for name in os.listdir(descriptor):
                os.unlink(name, dir_fd=descriptor)
            os.rmdir(path)
    finally:
        os.close(descriptor)


def _awaits_ranks(descriptor: int) -> bool:
    for name in os.listdir(descriptor):
        if name.startswith(_RANKS):
            joined = os.stat(name, dir_fd=descriptor)
            expected = int(name.rpartition("-")[2])
            return joined.st_size < expected and time() - joined.st_mtime < _ABANDONED_AFTER
    return False


def _open_folder(path: str) -> int:
    return open_high(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, 0)


def _try_lock(descriptor: int, kind: int) -> bool:
    """Whether the folder is now locked, and has not been removed."""
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return os.fstat(descriptor).st_nlink > 0
