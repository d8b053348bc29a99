"""Keeps the last lines that the console hid, and shows them if the process fails."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Sequence
from logging import LogRecord
from time import time
from typing import Any

from .._identity.identity import Identity
from .._records.content import SENDER, content_of, own_record, stamped
from .._records.values import clean_text
from .._system.signals import unless_from_signal
from .console import ConsoleHandler
from .dedup.store import Claims
from .shared_words import Ring
from .sink import Sink

_LONGEST = 2000
_ALIKE_FOR = 600.0
"""Seconds for which one process speaks for those that fail as it does."""
Line = tuple[Any, ...]
"""A hidden record's time, logger, level, message and place, and perhaps its fields."""


class LastWords:
    def __init__(self) -> None:
        self._lines: deque[Line] = deque(maxlen=0)
        self.ring: Ring | None = None
        """Where torchrun's agent finds them if this process ends without showing them."""

    def resize(self, size: int) -> None:
        self._lines = deque(self._lines.copy(), maxlen=size)

    def forget(self) -> None:
        """Drops what is kept. After a fork, the lines and the ring are the parent's."""
        self._lines.clear()
        self.ring = None

    def keep(self, created: float, logger: str, level: int, message: str, *where_and_fields: Any) -> None:
        message = message if len(message) <= _LONGEST else clean_text(message, _LONGEST)
        self._lines.append(line := (created, logger, level, message, *where_and_fields))
        if self.ring and self._lines.maxlen:
            try:
                self.ring.add(line)
            except unless_from_signal(ValueError):  # a subclass of a plain type
                pass

    def keep_record(self, record: LogRecord) -> None:
        """Keeps a record without its arguments, which may change, or keep a tensor alive."""
        message, fields = content_of(record)
        place = record.pathname, record.lineno
        self.keep(record.created, record.name, record.levelno, message, place, fields)

    def show(self, failure: str, consoles: Iterable[Sink], claims: Claims | None) -> None:
        lines = list(self._lines.copy())
        self.discard()
        show(lines, failure, consoles, claims)

    def discard(self) -> None:
        self._lines = deque(maxlen=self._lines.maxlen)
        if self.ring:
            self.ring.clear()


def show(
    lines: Sequence[Line],
    failure: str,
    consoles: Iterable[Sink],
    claims: Claims | None,
    speaker: Identity | None = None,
) -> None:
    """Writes the lines, which are another process's if there is a `speaker`.

    With `claims`, our own console shows them for only one of the processes that fail alike.
    """
    if not lines:
        return
    records = [stamped(own_record(*said, event="last_words"), created) for created, *said in lines]
    for record in records if speaker else ():
        record.__dict__[SENDER] = speaker
    key = re.sub(r"\d+", "#", ascii((failure, records[-1].msg)))
    is_alike = claims and not claims.is_first(key, _ALIKE_FOR, time())
    for sink in consoles:
        if not (is_alike and isinstance(sink, ConsoleHandler)):
            for record in records:
                sink.take(record)
