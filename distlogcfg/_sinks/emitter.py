"""The `Emitter`, through which every record reaches the profile's outputs."""

from __future__ import annotations

import logging
import os
import sys
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from logging import LogRecord
from time import time
from typing import Any

from .._common.levels import OFF, lookup, nearest
from .._common.tracebacks import HEADER
from .._plan.plan import Plan
from .._records.content import own_record, site_of
from .._records.fast_content import content_of_call, extra_of
from .._records.text_formatter import StockFormatter
from .bar_file import BarFile
from .console import ConsoleHandler
from .dedup.store import DedupStore
from .file import RankFileHandler
from .last_words import LastWords
from .outputs import Output, Outputs

_MAX_ROUTES = 10_000
_file_name = lru_cache(1024)(os.path.basename)
_Direct = tuple[ConsoleHandler | None, RankFileHandler | None]


class Emitter:
    plan: Plan
    outputs: Outputs

    def __init__(self, refresh: Callable[[], None], begin: Callable[[float, bool], None]) -> None:
        """`refresh` makes a new plan when the identity is stale.

        `begin` writes the start record before the first record.
        """
        self._refresh, self._begin = refresh, begin
        self.is_open = self.is_stale = self.has_begun = self.has_begun_files = False
        self.is_active = False
        """Set by each record. The monitor clears it, and so sees whether the rank logs."""
        self.dedup_store = DedupStore()
        """Decides which of the job's processes shows a line that many have."""
        self.console_dedup_store = DedupStore()
        """The same, among the processes that surely write to this one's console."""
        self.last_words, self.bars = LastWords(), BarFile()
        self.output_since_crash: deque[str] = deque(maxlen=500)
        """What the program has written since it crashed. It shows what its own exception hook masks."""
        self.is_in_exception_hook = False
        self._held: deque[LogRecord] = deque(maxlen=100)
        """A launcher's records from before it knew its run."""

    def reconfigure(self, plan: Plan, outputs: Outputs) -> None:
        self.plan, self.outputs, self.is_open, self.is_stale = plan, outputs, True, False
        self.last_words.resize(plan.last_lines)
        self._routes: dict[str, list[tuple[int, Output]]] = {}
        self._direct_route = lru_cache(_MAX_ROUTES)(self._find_direct_route)
        while self._held and outputs.file:
            outputs.file.take(self._held.popleft())

    def current(self) -> Plan:
        """The plan, which is made anew first if the identity is stale."""
        if self.is_stale:
            self._refresh()
        return self.plan

    def begin(self, created: float) -> None:
        if not self.has_begun:
            self._begin(created, True)

    def route(self, name: str) -> list[tuple[int, Output]]:
        """Each output, with its level for this logger."""
        routes = self._routes if len(self._routes) < _MAX_ROUTES else {}
        if name not in routes:
            routes[name] = [
                (output.threshold(str(name or ""), self.plan.identity), output) for output in self.outputs.all
            ]
        return routes[name]

    def fallback_level(self, name: str) -> int:
        """The level from which a record that no handler of a plain dictConfig has shown still goes to the
        console."""
        if not self.outputs.fallback:
            return OFF
        return max(
            logging.WARNING, lookup(self.plan.console, name).value if nearest(self.plan.named, name) else 0
        )

    def emit(self, record: LogRecord, asked: int = OFF, must_show: bool = True) -> bool:
        """Gives a record to the outputs whose level it meets. Returns whether a console showed it.

        From the level `asked`, which TORCH_LOGS sets, the profile's levels do not apply. `must_show` says
        that the console would show the record without a profile, so that a plain dictConfig must not lose it.
        """
        if not self.is_open:
            return False
        name, level = record.name, record.levelno
        is_routine = level < logging.WARNING and asked == OFF and name != "stdout"
        if is_routine and (extra := extra_of(record)) is not None:
            place = record.pathname, record.lineno
            if self.emit_call(name, level, record.msg, record.args, extra, place, record):
                return self._direct_route(name, level)[0] is not None  # type: ignore[index]
        plan, shown, self.is_active = self.current(), False, True
        if level >= logging.WARNING:
            self._keep_for_later(record)
        for threshold, output in self.route(name):
            if level >= threshold or (threshold < OFF and level >= max(output.level, asked)):
                self.begin(record.created)
                shown = output.sink.take(record) or shown
                must_show = must_show or output.sink.outage.dropped > 0
        if (
            not shown
            and must_show
            and self.outputs.fallback
            and level >= self.fallback_level(str(name or ""))
        ):
            shown = self.outputs.fallback.take(record)
        if not shown and (name == "stdout" or level >= lookup(plan.last_words, str(name))):
            self.last_words.keep_record(record)
        return shown

    def _keep_for_later(self, record: LogRecord) -> None:
        if self.plan.identity.role == "launcher" and not self.plan.run_dir:
            self._held.append(record)
        if self._is_crashing():
            text = StockFormatter().format(record)
            if record.levelno >= logging.ERROR or HEADER in text:
                self.note_output_since_crash(text + "\n")

    def note_output_since_crash(self, text: str) -> None:
        if self._is_crashing():
            self.output_since_crash.append(text[:100_000])

    def _is_crashing(self) -> bool:
        return self.is_in_exception_hook or "last_value" in sys.__dict__

    def emit_call(
        self,
        name: str,
        level: int,
        message: Any,
        arguments: Any,
        extra: Any,
        place: tuple[str, int],
        record: LogRecord | None = None,
    ) -> bool:
        """The fast path: writes the usual call to our JSON console and file, from its arguments alone.

        It writes what `emit` would, and a property test holds both equal. Where more is needed it returns
        False, with nothing changed. If the call has a `record`, that gives the time and the place.
        """
        route, now = self._direct_route(name, level), record.created if record else time()
        if route is None or self.is_stale or not self.is_open:
            return False
        console, file = route
        if console or file:
            formatter = self.outputs.json_formatter
            # The program can reach our handlers by their names, and change them.
            if not self.has_begun or (file and (file.filters or file.formatter is not formatter)):
                return False
            if console and (
                console.filters or console.formatter is not formatter or not console.is_unwrapped()
            ):
                return False
            taken, common_json = formatter._common_fields()
            text = content_of_call(message, arguments, extra, taken, formatter._redactor)
            if not text or common_json is None:
                return False
            shows = console and (
                not console.dedup or console.dedup.lines.admit_call(name, level, text, place, now)
            )
            if console and shows is None:
                return False
            if shows or file:
                site = (
                    site_of(record)
                    if record
                    else (logging.getLevelName(level), name, _file_name(place[0]), place[1])
                )
                line = f"{formatter._join(now, site, text, common_json)}\n".encode()
                if console and shows:
                    console.append(line)
                if file:
                    file.append(line, now)
        if name == "stdout" and not console:
            self.last_words.keep(now, name, level, message, place)
        self.is_active = True
        return True

    def _find_direct_route(self, name: str, level: int) -> _Direct | None:
        is_usual = (
            type(name) is str and type(level) is int and level < logging.ERROR and name != "py.warnings"
        )
        if not is_usual or self.plan.identity.role == "launcher" or self.outputs.fallback:
            return None
        sinks = [output.sink for threshold, output in self.route(name) if level >= threshold]
        console, file = (
            sink if sink in sinks else None for sink in (self.outputs.console, self.outputs.file)
        )
        is_kept = not console and level >= lookup(self.plan.last_words, name)
        has_other_sinks = any(sink is not console and sink is not file for sink in sinks)
        return None if is_kept or has_other_sinks else (console, file)  # type: ignore[return-value]

    def write_to_file(self, record: LogRecord, is_progress: bool = True) -> None:
        """Writes a record to the rank's file and the outputs like it, but not to the console."""
        self.is_active |= is_progress
        self.current()
        for output in self.outputs.all:
            if self.is_open and output.is_like_file and not output.is_console:
                if not self.has_begun_files:
                    self._begin(record.created, False)
                output.sink.take(record)

    def notify(self, notice: str) -> None:
        self.emit(own_record("distlogcfg", logging.WARNING, notice, event="notice"))
