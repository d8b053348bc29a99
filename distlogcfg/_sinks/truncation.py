"""Truncates a log file of mode `w` once for the whole job, though each rank opens it."""

from __future__ import annotations

import fcntl
import os

from .._system import paths
from .._system.descriptors import lock
from .._system.signals import quietly
from .dedup.store import digest_of

_TIMEOUT = 5.0
_SLOT = 8
"""The bytes of one digest."""


def truncate_once(path: str, run: str, rank: int, launch: str) -> None:
    """Truncates the file if this is the job's first rank to get here.

    In doubt it does not, which loses nothing.

    A hidden file next to it holds the run that truncated it last, and a slot for each rank with that rank's
    launch. A rank that finds another launch in its slot belongs to a later job with the same run id.
    """
    folder, name = os.path.split(path)
    own_run, own_launch = (digest_of(text.encode()).to_bytes(_SLOT, "big") for text in (run, launch))
    place = _SLOT * (1 + rank)
    with quietly(OSError):
        if paths.exists(path) and not paths.is_file(path):
            return
        with open(
            os.open(os.path.join(folder, f".{name}.job"), os.O_RDWR | os.O_CREAT, 0o666), "r+b", 0
        ) as marks:
            descriptor = marks.fileno()
            if not lock(descriptor, fcntl.LOCK_EX, 0, _TIMEOUT):
                return
            before = os.pread(descriptor, _SLOT, place)
            if os.pread(descriptor, _SLOT, 0) != own_run or (any(before) and before != own_launch):
                marks.truncate(0)
                os.pwrite(descriptor, own_run, 0)
                with quietly(FileNotFoundError):
                    os.truncate(path, 0)
            os.pwrite(descriptor, own_launch, place)
