"""Keeps a process's last words, the last lines that the console hid, and shows them if it fails.

Under torchrun a copy is kept in memory that the agent owns, so that the agent can show them after a kill.
"""

from __future__ import annotations

import marshal
import mmap
import os
import re
import struct
import zlib
from collections import deque
from collections.abc import Iterable, Sequence
from logging import LogRecord
from time import time
from typing import Any

from .._identity.identity import Identity
from .._records.content import SENDER, content_of, own_record, stamped
from .._records.values import clean_text
from .._system import memory_files
from .._system.signals import unless_from_signal
from .console import ConsoleHandler
from .dedup.store import DedupStore
from .sink import Sink

_LONGEST = 2000
_DEDUP_WINDOW = 600.0
"""Seconds for which only one of the processes that fail in the same way shows its last words."""
Line = tuple[Any, ...]
"""A hidden record's time, logger, level, message and place, and perhaps its fields."""


LAST_WORDS_VARIABLE = "_DISTLOG_LAST_WORDS"
"""Gives the rank the path of the shared memory."""
_SLOT = 16_384
"""Bytes for one line. Only the pages that are written take memory."""
_HEAD = struct.Struct("QII")  # the line's number, from 1; its length; its checksum


def create_shared(lines: int) -> tuple[int, str]:
    """In the agent: makes the shared memory for one rank.

    Returns its descriptor, and the path by which the rank opens it.
    """
    descriptor = memory_files.create("distlog-last-words")
    os.posix_fallocate(descriptor, 0, lines * _SLOT)  # or a full /dev/shm would end the rank with SIGBUS
    return descriptor, f"/proc/{os.getpid()}/fd/{descriptor}"


def read_shared(descriptor: int) -> list[Any]:
    """In the agent: the lines that the rank has not shown, oldest first.

    One that a kill has torn is left out.
    """
    found = {}
    for offset in range(0, os.fstat(descriptor).st_size, _SLOT):
        number, length, checksum = _HEAD.unpack(os.pread(descriptor, _HEAD.size, offset))
        data = os.pread(descriptor, min(length, _SLOT), offset + _HEAD.size)
        if number and zlib.crc32(data) == checksum:
            found[number] = marshal.loads(data)
    return [found[number] for number in sorted(found)]


class SharedLastWords:
    """The rank's end of the shared memory.

    Raises `OSError` or `ValueError` if the path leads to anything else.
    """

    def __init__(self, path: str) -> None:
        if not memory_files.is_named(path, "distlog-last-words"):
            raise ValueError(f"{path} is another file")
        with open(path, "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), 0)
        self.clear()

    def add(self, line: tuple[Any, ...]) -> None:
        """Keeps one line, which must be plain data. Its last item is left out if the whole does not fit."""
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


class LastWords:
    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=0)
        self.shared: SharedLastWords | None = None
        """The copy from which torchrun's agent shows them if this process cannot."""

    def resize(self, size: int) -> None:
        self._lines = deque(self._lines.copy(), maxlen=size)

    def forget(self) -> None:
        """Drops what is kept. After a fork, the lines and the shared memory are the parent's."""
        self._lines.clear()
        self.shared = None

    def keep(self, created: float, logger: str, level: int, message: str, *where_and_fields: Any) -> None:
        message = message if len(message) <= _LONGEST else clean_text(message, _LONGEST)
        self._lines.append(line := (created, logger, level, message, *where_and_fields))
        if self.shared and self._lines.maxlen:
            try:
                self.shared.add(line)
            except unless_from_signal(ValueError):  # a subclass of a plain type
                pass

    def keep_record(self, record: LogRecord) -> None:
        """Keeps a record without its arguments, which may change, or keep a tensor alive."""
        message, fields = content_of(record)
        place = record.pathname, record.lineno
        self.keep(record.created, record.name, record.levelno, message, place, fields)

    def show(self, failure: str, consoles: Iterable[Sink], store: DedupStore | None) -> None:
        lines = list(self._lines.copy())
        self.discard()
        show(lines, failure, consoles, store)

    def discard(self) -> None:
        self._lines = deque(maxlen=self._lines.maxlen)
        if self.shared:
            self.shared.clear()


def show(
    lines: Sequence[Line],
    failure: str,
    consoles: Iterable[Sink],
    store: DedupStore | None,
    speaker: Identity | None = None,
) -> None:
    """Writes last words to the consoles.

    `speaker` is the process that they came from, if that is not this one.

    With a `store`, our own console shows them for only one of the processes that fail in the same way.
    """
    if not lines:
        return
    records = [stamped(own_record(*line, event="last_words"), created) for created, *line in lines]
    for record in records if speaker else ():
        record.__dict__[SENDER] = speaker
    key = re.sub(r"\d+", "#", ascii((failure, records[-1].msg)))
    is_repeat = store and not store.is_first(key, _DEDUP_WINDOW, time())
    for sink in consoles:
        if not (is_repeat and isinstance(sink, ConsoleHandler)):
            for record in records:
                sink.take(record)
