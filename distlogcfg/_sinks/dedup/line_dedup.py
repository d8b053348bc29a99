"""Holds back a warning that this process or another has shown a moment ago, and counts it."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from logging import LogRecord
from time import time

from ..._common.message_templates import mask_numbers
from ..._records.content import content_of, event_name, own_record, stamped
from ..._records.fast_content import Text, simple_content
from ..._records.formatter import fields_text
from ..._records.values import safe_text
from .store import DedupStore, digest_of

SHOWN_COPIES = 5
"""How many lines that differ only in their numbers appear in one window."""
_REMEMBERED = 1024
Key = tuple[object, ...]


class _Line:
    """What this process knows of a line that has come before."""

    def __init__(self, digest: int, least: int) -> None:
        self.digest, self.held = digest, 0
        self.least = least
        """The smallest count that is worth a line of its own."""
        self.until = 0.0
        """When its window ends."""
        self.copies_left = 0
        """How many more copies this process may try to show in that window."""
        self.last: LogRecord | None = None
        """A copy that was held back, on which the count will be written."""


class LineDedup:
    """Asks the store about each line once in a window. Further copies in that window are only counted."""

    def __init__(self, window: float, show: Callable[[LogRecord, int], None]) -> None:
        self.store = DedupStore()
        self.is_lead = False
        self._window, self._show = window, show
        self._pid = os.getpid()
        self._lines: dict[int, _Line] = {}

    def admit(self, record: LogRecord, ignores_numbers: bool = True) -> int | None:
        """Returns None to hold the record back.

        Otherwise it returns how many copies were held back before this one.
        """
        if not _may_be_repeat(record.name, record.levelno):
            return 0
        same, similar = _keys_of(record)
        line, is_shown = self._decide(same, similar if ignores_numbers else None, record.created)
        if self._always_shows(record.levelno):
            return 0
        if not is_shown:
            self._hold(line, record)
            return None
        held, line.held = line.held, 0
        return held

    def admit_call(
        self, name: str, level: int, text: Text, place: tuple[str, int], now: float
    ) -> bool | None:
        """The fast path's `admit`: whether a call is shown.

        It returns None, with nothing changed, if `admit` must decide.
        """
        if not _may_be_repeat(name, level):
            return True
        line = self._closed((name, level, *text), now) or self._closed(
            _keys(name, level, text, place)[1], now
        )
        if line and self._always_shows(level):
            return True
        if line and line.last:
            line.held += 1
            return False
        return None

    def _always_shows(self, level: int) -> bool:
        """Whether it is a routine line of the lead.

        Those all show, and go into the store only to hold back other ranks' copies.
        """
        return self.is_lead and level < logging.WARNING

    def _decide(self, same: Key, similar: Key | None, now: float) -> tuple[_Line, bool]:
        """Returns the line under which a copy is counted, and whether this process may show the copy."""
        if line := self._closed(same, now) or self._closed(similar, now):
            return line, False
        line = self._line(same, now, copies=1, least=SHOWN_COPIES)
        if not self._is_first_in_job(line, now):
            return line, False
        if similar is None:
            return line, True
        held, line.held = line.held, 0
        line = self._line(similar, now, copies=SHOWN_COPIES, least=1)
        line.held += held
        return line, self._is_first_in_job(line, now)

    def _closed(self, key: Key | None, now: float) -> _Line | None:
        """The line, if no more of its copies are shown in this window."""
        line = self._lines.get(hash(key))
        return line if line and line.copies_left <= 0 and self._is_current(line, now) else None

    def _is_current(self, line: _Line, now: float) -> bool:
        return 0 < line.until - now <= 2 * self._window  # the clock may step back

    def _line(self, key: Key, now: float, copies: int, least: int) -> _Line:
        """Finds or adds a line, and opens a new window for it if the last is over."""
        line = self._lines.get(hash(key))
        if line is None:
            self._make_room(now)
            line = self._lines[hash(key)] = _Line(digest_of(ascii(key).encode()), least)
        if not self._is_current(line, now):
            line.until, line.copies_left = now + self._window, copies
        return line

    def _is_first_in_job(self, line: _Line, now: float) -> bool:
        while line.copies_left > 0:
            line.copies_left -= 1
            if self.store.is_first((line.digest, line.copies_left), self._window, now):
                return True
        return False

    def _hold(self, line: _Line, record: LogRecord) -> None:
        """Counts a copy, and keeps the first one to write the count on.

        Its arguments are dropped, since they might keep a tensor alive. A crash is not kept: the host's store
        counts those.
        """
        line.held += 1
        if line.last is None and event_name(record) != "crash":
            message, fields = content_of(record)
            place, fields = (record.pathname, record.lineno), {**fields, "levelname": record.levelname}
            line.last = own_record(record.name, record.levelno, message, place, fields)

    def _make_room(self, now: float) -> None:
        """Forgets lines when there are too many.

        Those that repeat are kept, unless they alone would fill half of the room.
        """
        if len(self._lines) >= _REMEMBERED:
            lines = self._lines.copy()
            kept = {key: line for key, line in lines.items() if line.last and now < line.until}
            self._lines = kept if len(kept) < _REMEMBERED // 2 else {}
            self._show_counts([line for key, line in lines.items() if key not in self._lines])

    def flush(self) -> None:
        """Writes the pending counts, but not those that a forked child inherited."""
        if self._pid == os.getpid():
            self._show_counts(list(self._lines.values()))

    def _show_counts(self, lines: list[_Line]) -> None:
        """Shows how many copies were held back. Only the first process to get here shows its count."""
        for line in lines:
            last, held, line.last, line.held = line.last, line.held, None, 0
            if (
                last
                and held >= line.least
                and self.store.is_first((line.digest, "count"), self._window, time())
            ):
                self._show(stamped(last, time()), held)


def _may_be_repeat(logger: str, level: int) -> bool:
    """Whether any rank may show such a line, so that the ranks must agree on which does."""
    return level >= logging.WARNING or logger == "stderr"


def _keys(name: str, level: int, text: Text, place: tuple[str, int]) -> tuple[Key, Key | None]:
    """Two keys for a line: one for exact copies, and one for all from its place that differ only in their
    numbers.

    The second is None if the line has no numbers.
    """
    message, fields = text
    if "\n" in message:  # a table that was made from a set has another order on each rank
        message = "\n".join(sorted(message.split("\n")))
    folded = mask_numbers(message + fields)
    return (name, level, message, fields), None if folded == message + fields else (name, *place, folded)


def _keys_of(record: LogRecord) -> tuple[Key, Key | None]:
    name, text = record.name, simple_content(record)
    if record.exc_info and isinstance(record.exc_info, tuple):
        name += safe_text(record.exc_info[1], repr)  # another exception is news
    if text is None:
        message, fields = content_of(record)
        text = message, fields_text(fields)
    return _keys(name, record.levelno, text, (record.pathname, record.lineno))
