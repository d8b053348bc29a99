"""A copy of a rank's last words in memory that its launcher owns, so that they outlive any kind of exit."""

from __future__ import annotations

import marshal
import mmap
import os
import struct
import zlib
from typing import Any

from .._system import memory_files

VARIABLE = "_DISTLOG_LAST_WORDS"
"""Gives the rank the path of that memory."""
_SLOT = 16_384
"""Bytes for one line. Only the pages that are written take memory."""
_HEAD = struct.Struct("QII")  # the line's number, from 1; its length; its checksum


def create(lines: int) -> tuple[int, str]:
    """Makes the shared memory for one rank's last words.

    In the launcher. Returns a descriptor of the memory, and the path by which a rank opens it.
    """
    descriptor = memory_files.create("distlog-last-words")
    os.posix_fallocate(descriptor, 0, lines * _SLOT)  # or a full /dev/shm would end the rank with SIGBUS
    return descriptor, f"/proc/{os.getpid()}/fd/{descriptor}"


def read(descriptor: int) -> list[Any]:
    """In the launcher: the lines that the rank has not shown, oldest first, but none that a kill tore."""
    found = {}
    for offset in range(0, os.fstat(descriptor).st_size, _SLOT):
        number, length, checksum = _HEAD.unpack(os.pread(descriptor, _HEAD.size, offset))
        data = os.pread(descriptor, min(length, _SLOT), offset + _HEAD.size)
        if number and zlib.crc32(data) == checksum:
            found[number] = marshal.loads(data)
    return [found[number] for number in sorted(found)]


class Ring:
    """The rank's side. Raises `OSError` or `ValueError` if the path does not lead to such memory."""

    def __init__(self, path: str) -> None:
        if not memory_files.is_named(path, "distlog-last-words"):
            raise ValueError(f"{path} is another file")
        with open(path, "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.clear()

    def add(self, line: tuple[Any, ...]) -> None:
        """Keeps one line for the launcher.

        `line` is plain data. Its last item is left out if it does not fit.
        """
        data = marshal.dumps(line, 4)
        if len(data) > _SLOT - _HEAD.size:
            data = marshal.dumps(line[:-1], 4)[: _SLOT - _HEAD.size]
        self._count += 1
        offset = self._count * _SLOT % len(self._memory)
        whole = _HEAD.pack(self._count, len(data), zlib.crc32(data)) + data
        self._memory[offset : offset + len(whole)] = whole

    def clear(self) -> None:
        self._count = 0
        for offset in range(0, len(self._memory), _SLOT):
            self._memory[offset : offset + _HEAD.size] = bytes(_HEAD.size)
