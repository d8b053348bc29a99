"""Remembers which warnings have been shown, in a hash table of fixed size in a file.

A host's ranks share one in memory. Only its user can read it. If anything about it fails, the warning is
shown.
"""

from __future__ import annotations

import fcntl
import os
import stat
import struct
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic, sleep
from typing import NamedTuple

from .._identity.console import file_id
from .._signals import quietly, unless_from_signal
from .own_fd import open_high

HEADER_SIZE = 16
WAIT = 0.5
_ENTRY = struct.Struct("QdIHh")  # a key's digest, and its `Entry`
_BUCKETS, _WAYS = 1024, 4
_TURN = 1  # the byte that is locked


class Entry(NamedTuple):
    opened: float = 0.0
    """When its window opened."""
    held: int = 0
    shown: int = 0
    holders: int = 0
    """How many processes have a count of their own to add."""


Change = Callable[[Entry], Entry]


class MemoryTable:
    """A table of repeats in this process's memory. For a process that shares with nobody."""

    def __init__(self) -> None:
        self._entries: dict[bytes, Entry] = {}

    def update(self, key: bytes, change: Change) -> tuple[Entry, Entry] | None:
        """Returns the entry before and after, or None if the table cannot be used."""
        old = self._entries.pop(key, Entry())
        if len(self._entries) >= _BUCKETS * _WAYS:
            self._entries = {}
        new = self._entries[key] = change(old)
        return old, new


class FileTable(MemoryTable):
    def __init__(self, path: str) -> None:
        self.path = path
        self._descriptor: int | None = None
        self._file: object = None
        self._is_open_to_join = True
        self._is_stuck = False
        self._threads = threading.Lock()

    def join(self) -> None:
        """Opens the file, once."""
        if self._is_open_to_join:
            self._is_open_to_join = False
            with quietly(OSError):
                self._open()

    def leave(self) -> None:
        self._is_open_to_join = False
        descriptor, self._descriptor = self._descriptor, None
        with quietly(OSError):
            if descriptor is not None and self._is_ours(descriptor):
                os.close(descriptor)

    def update(self, key: bytes, change: Change) -> tuple[Entry, Entry] | None:
        self.join()
        digest = digest_of(key) or 1
        offset, size = HEADER_SIZE + digest % _BUCKETS * _WAYS * _ENTRY.size, _WAYS * _ENTRY.size
        try:
            with self._turn() as descriptor:
                ways = list(_ENTRY.iter_unpack(os.pread(descriptor, size, offset).ljust(size, b"\0")))
                way = min(range(_WAYS), key=lambda way: (ways[way][0] != digest, ways[way][1]))
                old = Entry(*ways[way][1:]) if ways[way][0] == digest else Entry()
                new = change(old)
                os.pwrite(descriptor, _ENTRY.pack(digest, *new), offset + way * _ENTRY.size)
        except unless_from_signal(OSError, struct.error):
            return None
        return old, new

    def _open(self) -> None:
        self._descriptor = open_private(self.path, os.O_CREAT)
        self._file = file_id(self._descriptor)

    def _is_ours(self, descriptor: int) -> bool:
        """Whether the descriptor is still the one that we opened.

        The program may have closed it, and opened a file of its own under the same number.
        """
        return file_id(descriptor) == self._file

    @contextmanager
    def _turn(self) -> Iterator[int]:
        """Waits briefly, and not again until the wait has once succeeded: the holder may be stopped."""
        wait = 0 if self._is_stuck else WAIT
        self._is_stuck = True
        if not self._threads.acquire(timeout=wait):
            raise TimeoutError
        try:
            descriptor = self._descriptor
            if descriptor is None or not self._is_ours(descriptor):
                raise FileNotFoundError
            if not lock(descriptor, fcntl.LOCK_EX, _TURN, wait):
                raise TimeoutError
            try:
                self._is_stuck = False
                yield descriptor
            finally:
                fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, _TURN)
        finally:
            self._threads.release()


def open_private(path: str, flags: int) -> int:
    descriptor = open_high(path, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o600)
    status = os.fstat(descriptor)
    if status.st_uid != os.geteuid() or status.st_mode & 0o077 or not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise PermissionError(f"{path} is not this user's alone")
    return descriptor


def lock(descriptor: int, kind: int, byte: int, wait: float) -> bool:
    deadline = monotonic() + wait
    while True:
        try:
            fcntl.lockf(descriptor, kind | fcntl.LOCK_NB, 1, byte)
            return True
        except (BlockingIOError, PermissionError):
            if monotonic() >= deadline:
                return False
            sleep(0.0005)


def digest_of(data: bytes) -> int:
    """Hashes the data. 64 bits that are the same in every process.

    Importing hashlib would cost start-up time.
    """
    return zlib.crc32(data) << 32 | zlib.crc32(data[::-1])
