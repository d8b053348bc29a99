"""Writes to stdout or stderr, which the job's other processes share, without torn lines.

A pipe tears writes above 4 KB, so each writer takes a POSIX lock on the descriptor itself. The kernel
releases it when its holder dies, and no file is left to clean up.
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
"""Seconds after which the lock's holder counts as stopped."""
_BAR = 0
"""The byte that is locked while a progress bar is on the terminal."""
_FIRST_WRITE_LOCK = 1
_WRITE_LOCKS = range(_FIRST_WRITE_LOCK, 9)
"""The bytes that writers lock. When the holder of one is stopped, the rest move on to the next."""
_ERASE = b"\r\x1b[J"
_TRY = fcntl.LOCK_EX | fcntl.LOCK_NB


class Descriptor:
    bars = 0
    """How many bars this process has on the terminal, through either descriptor."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._writer = Writer()
        self._threads = threading.RLock()
        self._abandoned: set[int] = set()
        self._writing: bytes | None = None
        self._deferred: list[bytes] = []
        try:
            mode = os.fstat(number).st_mode
        except unless_from_signal(OSError):
            mode = 0
        self.is_terminal = os.isatty(number)
        self._is_shared = self.is_terminal or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)

    def write(self, data: bytes, is_bar: bool = False) -> None:
        """Raises `OSError` if nothing was written."""
        # At shutdown a daemon thread may be frozen with the lock in its hand.
        with threading.RLock() if sys.is_finalizing() else self._threads:
            if self._writing is not None:
                self._interrupt(data)
                return
            is_shared = self._is_shared
            try:
                self._writing = data
                if is_shared:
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
                    if is_shared and self._is_shared:
                        fcntl.lockf(self.number, fcntl.LOCK_UN, len(_WRITE_LOCKS), _FIRST_WRITE_LOCK)

    def _interrupt(self, data: bytes) -> None:
        """Takes a write that begins inside another, as when a signal handler or `__del__` logs.

        A long line may be half written, so if either is long the new one waits.
        """
        if len(self._writing or b"") > select.PIPE_BUF or len(data) > select.PIPE_BUF:
            self._deferred.append(data)
        else:
            self._writer.write(self.number, data)

    def _lock_for_write(self) -> None:
        if not self._abandoned:
            try:
                fcntl.lockf(self.number, _TRY, 1, _FIRST_WRITE_LOCK)
                return
            except unless_from_signal(OSError):
                pass
        for byte in _WRITE_LOCKS:
            try:
                if self._lock(byte) or (byte not in self._abandoned and self._wait(byte)):
                    self._abandoned.discard(byte)
                    return
            except unless_from_signal(OSError):
                self._is_shared = False  # this system has no such locks
                return
            if byte not in self._abandoned:
                self._abandoned.add(byte)
                self._writer.rest += b"\n"  # ends the line that the stopped holder began

    def _lock(self, byte: int) -> bool:
        try:
            fcntl.lockf(self.number, _TRY, 1, byte)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _wait(self, byte: int) -> bool:
        """Waits for the lock. Returns False if its holder seems to be stopped.

        Time in which the pipe is full does not count, since the holder is then only blocked, as we would be.
        """
        deadline, pause = monotonic() + _LOCK_TIMEOUT, 0.00005
        while monotonic() < deadline:
            time.sleep(pause)
            pause = min(pause * 2, 0.002)
            if self._lock(byte):
                return True
            if os.get_blocking(self.number) and not has_room(self.number, 0):
                deadline = monotonic() + _LOCK_TIMEOUT
        return False

    def _has_bar(self) -> bool:
        if self.bars:
            return True
        with quietly(OSError):
            if not self._lock(_BAR):
                return True
            fcntl.lockf(self.number, fcntl.LOCK_UN, 1, _BAR)
        return False

    def announce_bars(self, change: int = 0) -> None:
        """Lets every process on this terminal know whether to erase a bar before it writes."""
        Descriptor.bars = max(0, Descriptor.bars + change)
        with quietly(OSError):  # another process has a bar up, which tells the same
            fcntl.lockf(self.number, _TRY if self.bars else fcntl.LOCK_UN, 1, _BAR)


class _Spool(Descriptor):
    """A descriptor that leads to a spool.

    Records bypass the spool if this process knows the console behind it.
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


def _forget() -> None:
    """Runs in a forked child, which has none of its parent's bars, and must not inherit a lock that a thread
    held."""
    _descriptors.clear()
    Descriptor.bars = 0


os.register_at_fork(after_in_child=_forget)


def descriptor(number: int) -> Descriptor:
    known = _descriptors.get(number)
    return known or _descriptors.setdefault(number, (_Spool if is_spool(number) else Descriptor)(number))
