"""Rotates a rank's file when it has reached `file.max_size`. One older part is kept.

The rank, its workers and its follower each hold the file open. Each checks its size before a write, so none
writes to a part that has been dropped.
"""

from __future__ import annotations

import fcntl
import os

from .._common.file_names import CONTINUED, OLDER, START_EVENT
from .._system.descriptors import is_open_on, lock
from .._system.signals import quietly

_TIMEOUT = 1.0


def keep_start(path: str, line: bytes) -> None:
    """Saves the latest start record, for whichever process begins the next part."""
    with quietly(OSError):
        with open(temporary := f"{_start_file(path)}{os.getpid()}", "wb") as file:
            file.write(line.replace(START_EVENT, CONTINUED, 1))
        os.replace(temporary, _start_file(path))


def rotate(path: str, descriptor: int) -> None:
    """Renames the full file to the older part, unless another process has done so, and starts a new one.

    The caller must then close `descriptor`.
    """
    # Where there are no locks, processes that come at the same moment are not told apart.
    with quietly(OSError):
        if not lock(descriptor, fcntl.LOCK_EX, 0, _TIMEOUT):
            return
    if not is_open_on(descriptor, path):
        return
    start = b""
    with quietly(OSError), open(_start_file(path), "rb") as file:
        start = file.read()
    os.replace(path, path + OLDER)
    with open(path, "ab", buffering=0) as file:
        file.write(start)


def _start_file(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name.removesuffix('.jsonl')}.start")
