"""Holds back the console's repeats."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from logging import LogRecord
from time import time

from .._records.content import content_of, is_vital, own_record, stamped
from .._records.formatter import fields_text
from .._records.numbers import fold
from .._records.simple_content import Text, simple_content
from .._records.values import safe_text
from .claims import Claims
from .repeat_table import MemoryTable

SHOWN_COPIES = 5
"""How often a line below WARNING appears in one window, and how many warnings that differ only in numbers."""
_REMEMBERED = 1024


class _Line:
    """What this process knows of a line that has come before."""

    __slots__ = ("held", "key", "last", "least", "shown", "until")

    def __init__(self, until: float, key: bytes | None = None, least: int = 1) -> None:
        self.until, self.shown, self.held = until, 1, 0
        self.least = least
        """The smallest count that is worth a line at exit."""
        self.key = key
        """A warning's key in the shared tables."""
        self.last: LogRecord | None = None
        """A copy that was held back, on which the count will be written."""


class Repeats:
    """Lines below WARNING are counted in this process. Warnings are claimed from those that share `claims`,
    which is asked once in a window for each."""

    def __init__(self, window: float, show: Callable[[LogRecord, int], None]) -> None:
        self.claims = Claims(MemoryTable())
        self._window, self._show = window, show
        self._pid = os.getpid()
        self._lines: dict[int, _Line] = {}
        self._firsts: dict[int, float] = {}
        """When each routine line that has come only once did so."""

    def admit(self, record: LogRecord) -> int | None:
        """Decides whether a record is shown.

        None to hold the record back; otherwise how many copies were held back before it.
        """
        level = record.levelno
        if is_vital(record):
            return 0
        name = record.name
        if record.exc_info and isinstance(record.exc_info, tuple):
            name += safe_text(record.exc_info[1], repr)  # another exception is news
        content = name, level, *(simple_content(record) or _content_as_text(record))
        if level >= logging.WARNING and "\n" in content[2]:
            # A table that was made from a set has another order on each rank.
            content = name, level, "\n".join(sorted(content[2].split("\n"))), content[3]
        key, now = hash(content), record.created
        line = self._lines.get(key)
        if _is_for_job(record.name, level):
            return self._hold(line, record) if self._is_closed(line, now) else self._claim(record, content)
        if line is None:
            if self._is_first(key, now):
                return 0
            line = self._add(key, _Line(self._firsts.pop(key, now) + self._window), now)
        if not self._is_closed(line, now):
            self._lines[key] = _Line(now + self._window)
            return line.held
        line.shown += 1
        return 0 if line.shown <= SHOWN_COPIES else self._hold(line, record)

    def admit_call(
        self, name: str, level: int, text: Text, place: tuple[str, int], now: float
    ) -> bool | None:
        """Decides whether a call that has no record is shown.

        The usual answers of `admit`, without a record. None if it takes one, and nothing has changed.
        """
        key = hash(content := (name, level, *text))
        line, is_for_job = self._lines.get(key), _is_for_job(name, level)
        if not is_for_job and line is None:
            return self._is_first(key, now) or None
        if is_for_job and not self._is_closed(line, now):
            line = self._lines.get(hash(_alike(content, *place)))
        if not (line and line.last and self._is_closed(line, now)):
            return None
        line.held += 1
        return False

    def _is_first(self, key: int, now: float) -> bool:
        """Whether this is a line's first copy.

        Most lines never come again, so a first copy is remembered in the cheapest way.
        """
        if key in self._firsts:
            return False
        if len(self._firsts) >= _REMEMBERED:
            self._firsts = {}
        self._firsts[key] = now
        return True

    def _is_closed(self, line: _Line | None, now: float) -> bool:
        return line is not None and 0 < line.until - now <= 2 * self._window  # the clock may step back

    def _claim(self, record: LogRecord, content: tuple[str, int, str, str]) -> int | None:
        now, window = record.created, self._window
        alike = _alike(content, record.pathname, record.lineno)
        similar = self._lines.get(hash(alike))
        if self._is_closed(similar, now):
            return self._hold(similar, record)

        line = self._warning(content, now, least=SHOWN_COPIES)
        held, line.held = line.held, 0
        claim = self.claims.on_host(line.key or b"", window, now, held=held)
        line.until = claim.until
        if not claim.is_granted:
            return None
        if alike[3] != content[2] + content[3]:  # it has numbers
            similar = self._warning(alike, now)
            held, similar.held = claim.held + similar.held, 0
            claim = self.claims.on_host(similar.key or b"", window, now, SHOWN_COPIES, held)
            similar.until = claim.until
            if not claim.is_granted:
                self._keep(similar, record)
                return None
        return claim.held if self.claims.in_job(line.key or b"", window, now, claim.held) else None

    def _warning(self, content: tuple[object, ...], now: float, least: int = 1) -> _Line:
        key = hash(content)
        return self._lines.get(key) or self._add(key, _Line(0, ascii(content).encode(), least), now)

    def _hold(self, line: _Line | None, record: LogRecord) -> int | None:
        assert line
        line.held += 1
        if line.last is None:
            self._keep(line, record)
        return None

    def _keep(self, line: _Line, record: LogRecord) -> None:
        """Keeps a record for the summary of its repeats.

        A copy without the arguments, which might keep a tensor alive.
        """
        if line.last is None:
            message, fields = content_of(record)
            place, fields = (record.pathname, record.lineno), {**fields, "levelname": record.levelname}
            line.last = own_record(record.name, record.levelno, message, place, fields)
            if line.key:
                self.claims.hold(line.key)

    def _add(self, key: int, line: _Line, now: float) -> _Line:
        """Starts counting a line.

        To make room, lines that repeat stay, unless they alone would fill half of it.
        """
        if len(self._lines) >= _REMEMBERED:
            lines = self._lines.copy()
            kept = {
                key: known
                for key, known in lines.items()
                if (known.last or known.shown > 1) and now < known.until
            }
            self._lines = kept if len(kept) < _REMEMBERED // 2 else {}
            self._settle([known for key, known in lines.items() if key not in self._lines])
        self._lines[key] = line
        return line

    def flush(self) -> None:
        """Writes the pending counts, but not those that a forked child inherited."""
        if self._pid == os.getpid():
            self._settle(list(self._lines.values()))

    def _settle(self, lines: list[_Line]) -> None:
        for line in lines:
            last, held, line.last, line.held = line.last, line.held, None, 0
            if last and (count := self.claims.settle(line.key, held) if line.key else held) >= line.least:
                self._show(stamped(last, time()), count)


def _is_for_job(logger: str, level: int) -> bool:
    """Whether every process may show such a line, so that the job must agree on who does."""
    return level >= logging.WARNING or logger == "stderr"


def _alike(content: tuple[str, int, str, str], path: str, line: int) -> tuple[str, str, int, str]:
    return content[0], path, line, fold(content[2] + content[3])


def _content_as_text(record: LogRecord) -> tuple[str, str]:
    message, fields = content_of(record)
    return message, fields_text(fields)
