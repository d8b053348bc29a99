"""Writes to stdout or stderr, which the job's other processes share, without torn lines.

A pipe tears writes above 4 KB, so each writer takes a POSIX lock on the pipe or the terminal itself. The
kernel releases it when its holder dies, and no file is left to clean up. Such a lock is on a range of bytes,
but here a byte's offset is only the name of a lock.
"""

from __future__ import annotations

import fcntl
import os
import select
import stat
import sys
import threading
import time
from time import monotonic

from .._common.spools import is_spool, to_pass_on
from .._identity.console_files import FileId, file_id
from .._system.signals import quietly, unless_from_signal
from .fd_writer import Writer, has_room

_LOCK_TIMEOUT = 2.0
"""Seconds after which the lock's holder counts as suspended, as by SIGSTOP or a debugger."""
_BAR = 0
"""The byte that is locked while a progress bar is on the terminal."""
_FIRST_WRITE_LOCK = 1
_WRITE_LOCKS = range(_FIRST_WRITE_LOCK, 9)
"""The bytes that writers lock. When the holder of one is suspended, the rest move on to the next."""
_ERASE = b"\r\x1b[J"
_TRY = fcntl.LOCK_EX | fcntl.LOCK_NB


class Descriptor:
    bars = 0
    """How many bars this process has on the terminal, through either descriptor."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._writer = Writer()
        self._thread_lock = threading.RLock()
        self._abandoned: set[int] = set()
        """The write locks whose holders seem to be suspended. They are tried, and not waited for."""
        self._writing: bytes | None = None
        """The data that is being written just now, which shows a nested write that it is one."""
        self._deferred: list[bytes] = []
        try:
            mode = os.fstat(number).st_mode
        except unless_from_signal(OSError):
            mode = 0
        self.is_terminal = os.isatty(number)
        self._uses_locks = self.is_terminal or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
        """A regular file needs no lock, since the kernel keeps each write whole."""

    def write(self, data: bytes, is_bar: bool = False) -> None:
        """Writes the data in one piece. Raises `OSError` if nothing was written."""
        # At shutdown a daemon thread may be frozen with the lock in its hand.
        with threading.RLock() if sys.is_finalizing() else self._thread_lock:
            if self._writing is not None:
                self._write_nested(data)
                return
            try:
                self._writing = data
                if self._uses_locks:
                    self._lock_for_write()
                if self.is_terminal and not is_bar and self._has_bar():
                    data = _ERASE + data
                self._writer.write(self.number, data)
            finally:
                self._writing = None
                try:
                    while self._deferred:
                        self.write(self._deferred.pop(0))
                finally:
                    if self._uses_locks:
                        fcntl.lockf(self.number, fcntl.LOCK_UN, len(_WRITE_LOCKS), _FIRST_WRITE_LOCK)

    def _write_nested(self, data: bytes) -> None:
        """Takes a write that begins inside another, as when a signal handler or `__del__` logs.

        A long line may be half written, so if either is long the new one waits.
        """
        if len(self._writing or b"") > select.PIPE_BUF or len(data) > select.PIPE_BUF:
            self._deferred.append(data)
        else:
            self._writer.write(self.number, data)

    def _lock_for_write(self) -> None:
        """Takes the first write lock that works.

        If all their holders are suspended, the write goes ahead without one.
        """
        if not self._abandoned:  # the usual case, in one call
            try:
                fcntl.lockf(self.number, _TRY, 1, _FIRST_WRITE_LOCK)
                return
            except unless_from_signal(OSError):
                pass
        for byte in _WRITE_LOCKS:
            try:
                if self._try_lock(byte) or (byte not in self._abandoned and self._wait(byte)):
                    self._abandoned.discard(byte)
                    return
            except unless_from_signal(OSError):
                self._uses_locks = False  # this system has no such locks
                return
            if byte not in self._abandoned:
                self._abandoned.add(byte)
                self._writer.rest += b"\n"  # ends the line that the stopped holder began

    def _try_lock(self, byte: int) -> bool:
        try:
            fcntl.lockf(self.number, _TRY, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _wait(self, byte: int) -> bool:
        """Waits for a write lock. Returns False if its holder seems to be suspended.

        While a blocking pipe is full the time does not count, since the holder is then only blocked, as we
        would be.
        """
        deadline, pause = monotonic() + _LOCK_TIMEOUT, 0.00005
        while monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 2, 0.002)
            if self._try_lock(byte):
                return True
            if os.get_blocking(self.number) and not has_room(self.number, 0):
                deadline = monotonic() + _LOCK_TIMEOUT
        return False

    def _has_bar(self) -> bool:
        if self.bars:
            return True
        with quietly(OSError):
            if not self._try_lock(_BAR):
                return True
            fcntl.lockf(self.number, fcntl.LOCK_UN, 1, _BAR)
        return False

    def announce_bars(self, change: int = 0) -> None:
        """Adds `change` to this process's bars, and holds the bar's lock while it has any.

        That tells others to erase it.
        """
        Descriptor.bars = max(0, Descriptor.bars + change)
        with quietly(OSError):  # another process has a bar up, and holds the lock already
            fcntl.lockf(self.number, _TRY if self.bars else fcntl.LOCK_UN, 1, _BAR)


class _Spool(Descriptor):
    """A descriptor that `native: log` has pointed at a spool, the file from which the follower reads.

    A record goes straight to the original console if this process still has that open. Otherwise it goes
    through the spool, marked so that the follower passes it on unchanged.
    """

    def write(self, data: bytes, is_bar: bool = False) -> None:
        original, console = original_consoles.get(self.number, (0, None))
        if console and file_id(original) == console:
            descriptor(original).write(data)
        else:
            super().write(to_pass_on(data))


_descriptors: dict[int, Descriptor] = {}
original_consoles: dict[int, tuple[int, FileId | None]] = {}
"""For each descriptor that now leads to a spool: a copy of the original descriptor, and its file."""


def forget_descriptor(number: int) -> None:
    """Drops what is known about a descriptor. Call when it has been pointed at another file."""
    _descriptors.pop(number, None)


def _after_fork() -> None:
    """Runs in a forked child, which has none of its parent's bars, and must not inherit a lock that a thread
    held."""
    _descriptors.clear()
    Descriptor.bars = 0


os.register_at_fork(after_in_child=_after_fork)


def descriptor(number: int) -> Descriptor:
    known = _descriptors.get(number)
    return known or _descriptors.setdefault(number, (_Spool if is_spool(number) else Descriptor)(number))
