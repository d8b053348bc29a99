"""Opens files for our own use, and notices when the program has closed one, as `os.closerange` does."""

import fcntl
import os
from time import monotonic, sleep

from . import paths
from .signals import unless_from_signal

_HIGH = 600
"""Our descriptors start here.

A new file gets the lowest free number, so the program will not soon get one of them.
"""
_APPENDING = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK
OVERWRITING = os.O_WRONLY | os.O_NONBLOCK
_COMPARED = _APPENDING | os.O_RDWR


def open_high(path: str, flags: int, mode: int) -> int:
    """Opens a file for our own use. The descriptor is never 0, 1 or 2, even if the program closed those."""
    low = os.open(path, flags, mode)
    try:
        return copy_high(low)
    finally:
        os.close(low)


def copy_high(number: int) -> int:
    return fcntl.fcntl(number, fcntl.F_DUPFD_CLOEXEC, max(3, min(_HIGH, os.sysconf("SC_OPEN_MAX") * 3 // 4)))


def open_for_append(path: str) -> int:
    """Opens a file to append to, and makes its folder.

    It does not block, in case the path is a named pipe.
    """
    paths.make_folders(os.path.dirname(path) or ".")
    return open_high(path, _APPENDING | os.O_CREAT, 0o666)


def is_ours(descriptor: int, flags: int = _APPENDING) -> bool:
    """Whether a descriptor is still our file, judged by its unusual flags.

    `fstat` would ask a file server.
    """
    try:
        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & _COMPARED == flags
    except unless_from_signal(OSError):
        return False


def is_open_on(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except unless_from_signal(OSError):
        return False


def lock(descriptor: int, kind: int, byte: int, wait: float) -> bool:
    """Locks one byte of the file. False if that takes longer than `wait` seconds."""
    deadline = monotonic() + wait
    while True:
        try:
            fcntl.lockf(descriptor, kind | fcntl.LOCK_NB, 1, byte)
            return True
        except (BlockingIOError, PermissionError):
            if monotonic() >= deadline:
                return False
            sleep(0.0005)
