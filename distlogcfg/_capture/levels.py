"""Decides which logging calls make a record, and what `isEnabledFor` tells the program.

They are two questions. A call makes a record if this process shows it, or if one of the program's handlers
would get it without us. The program gets one answer for the whole job, because it may guard a collective
with it. No logger's level is changed.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from logging import Handler, Logger, LogRecord
from typing import Any, NamedTuple
from weakref import WeakSet

from .._levels import OFF, lookup, nearest
from .._sinks.emit import Emitter
from . import torch_logs
from .libraries import LOGGING_PACKAGES, package_of_file, package_of_logger
from .program_handlers import can_show_more, handlers_of, is_console
from .short_cut import is_heard
from .stock import logging_lock, stock_level

_LOGGING_CALLS = frozenset(
    id(code)
    for name in ("debug", "info", "warning", "error", "critical", "log")
    for owner in (Logger, logging.LoggerAdapter)
    if (code := getattr(getattr(owner, name), "__code__", None))
)
"""The code of the methods that ask `isEnabledFor` in order to make a record."""
_DEBUG, _INFO = (getattr(method, "__code__", None) for method in (Logger.debug, Logger.info))
"""The two likeliest of those."""
_ADAPTER_ASKS = getattr(logging.LoggerAdapter.isEnabledFor, "__code__", None)
IsEnabledFor = Callable[[Any, int], bool]


class _Answers(NamedTuple):
    """About one level of one logger."""

    for_program: bool
    """What `isEnabledFor` tells the program, on every rank alike."""
    is_wanted: bool
    """The profile shows, writes or keeps such records in this process."""
    is_theirs: bool
    """They are enabled without a profile."""


class LevelGate:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.has_torch_logs = False
        """Whether TORCH_LOGS is in force here. All that it asks for is shown."""
        self.jobs_torch_logs = ""
        """All that it asks for anywhere in the job."""
        self.own_packages: frozenset[str] = frozenset()
        """The installed packages that are the program, and no library."""
        self.by_config: WeakSet[Logger] = WeakSet()
        """The loggers that someone's dictConfig disabled, which would hide their errors from the profile."""
        self._answered: WeakSet[Logger] = WeakSet()

    def forget(self) -> None:
        """Drops the cached answers. logging's own way would visit every logger, and miss mmengine's."""
        with logging_lock:
            answered, self._answered = self._answered, WeakSet()
            for logger in answered:
                vars(logger)["_cache"].clear()

    def level(self, logger: Logger) -> int:
        """The lowest level of this logger that this process shows, writes or keeps."""
        plan, name = self._emitter.current(), str(logger.name or "")
        thresholds = (threshold for threshold, _ in self._emitter.route(logger.name))
        level = min(*thresholds, lookup(plan.last_words, name), self._emitter.fallback_level(name))
        return max(1, min(self._as_held(logger, level, plan.named, plan.libraries), self._asked(logger)))

    def _as_held(self, logger: Logger, level: int, named: frozenset[str], libraries: int) -> int:
        """Raises a profile's level for a logger that is a library's, or that the program has made quieter.

        Neither applies to a logger that the profile names.
        """
        entry = nearest(named, logger.name)
        if not entry and self._is_library(package_of_logger(str(logger.name))):
            level = max(level, min(libraries, stock_level(logger)))
        owner: Logger | None = logger
        while owner and not owner.level:
            owner = owner.parent
        if owner and owner is not logging.root and len(owner.name) > len(entry):
            return max(level, owner.level)
        return level

    def _is_library(self, package: str | None) -> bool:
        return package is not None and package not in self.own_packages and package not in LOGGING_PACKAGES

    def is_held_library_call(self, logger: Logger, level: int, path: str) -> bool:
        """Whether `libraries` keeps off a call from this file, whatever its logger is called."""
        plan = self._emitter.plan
        return (
            level < plan.libraries
            and self._is_library(package_of_file(path))
            and level < min(stock_level(logger), self._asked(logger))
            and not nearest(plan.named, logger.name)
        )

    def may_enable(self, logger: Logger, level: int, path: str) -> bool:
        """Whether the profile may make a record for a call from this file that the program has left off."""
        if self.is_held_library_call(logger, level, path):
            return False
        handlers = self._emitter.outputs.without_duplicates(handlers_of(logger)[0])
        return level >= logging.ERROR or can_show_more(handlers, bool(logger.filters))

    def is_bound(self, logger: Logger, handlers: list[Handler], top: Logger, level: int) -> bool:
        """Whether a record is the profile's: it reaches root or a console, or the profile names its logger.

        What is left is a logger that keeps its records to handlers of its own, as wandb's does. `handlers`
        and `top` are from `handlers_of`.
        """
        if top is logging.root or (not handlers and level >= logging.WARNING):
            return True
        named = nearest(self._emitter.plan.named, logger.name)
        if (named and len(named) >= len(top.name)) or any(map(self._emitter.outputs.is_duplicate, handlers)):
            return True
        return any(map(is_console, handlers))

    def emit(self, record: LogRecord, logger: Logger | None) -> None:
        """Gives the profile a record of this logger, or one that a handler got directly."""
        if logger is None:
            self._emitter.emit(record)
        else:
            self._emitter.emit(record, self._asked(logger), self._has_own_console(logger))

    def _has_own_console(self, logger: Logger) -> bool:
        """Whether the console is owed this logger's warnings, even if a logging file has no handler for them.

        Root's console handlers do not count. Had the file been loaded, `basicConfig` would have added none.
        """
        outputs = self._emitter.outputs
        if not outputs.fallback:
            return False
        handlers = outputs.without_duplicates(handlers_of(logger)[0])
        return any(is_console(handler) for handler in handlers if handler not in logging.root.handlers)

    def _asked(self, logger: Logger) -> int:
        return torch_logs.asked_level(logger) if self.has_torch_logs else OFF

    def is_enabled_for(self, original: IsEnabledFor) -> IsEnabledFor:
        """The stand-in for `Logger.isEnabledFor`, which tells the two questions apart by who is asking."""
        frame_above = sys._getframe

        def is_enabled_for(logger: Any, level: int) -> Any:
            if logger.disabled:
                return logger in self.by_config and self._is_only_for_profile(logger, level, frame_above(1))
            try:
                # `_cache` is private, and `setLevel` clears it. Negative keys keep ours apart from logging's.
                for_program, is_wanted, is_theirs = logger._cache[-1 - level]
            except (KeyError, AttributeError, TypeError):
                for_program, is_wanted, is_theirs = self._decide(original, logger, level)
            if for_program is is_wanted:
                return is_wanted
            asker = frame_above(1).f_code
            if asker is not _INFO and asker is not _DEBUG:
                if asker is _ADAPTER_ASKS:
                    asker = frame_above(2).f_code
                if id(asker) not in _LOGGING_CALLS:
                    return for_program
            return is_wanted or (is_theirs and is_heard(logger, level))

        return is_enabled_for

    def _is_only_for_profile(self, logger: Logger, level: int, frame: Any) -> bool:
        code = frame.f_back.f_code if frame.f_code is _ADAPTER_ASKS and frame.f_back else frame.f_code
        return id(code) in _LOGGING_CALLS and logger.manager.disable < level >= self.level(logger)

    def _decide(self, original: IsEnabledFor, logger: Logger, level: int) -> tuple[bool, bool, bool]:
        with logging_lock:
            cache = vars(logger).get("_cache")
            if cache is None or not self._emitter.is_open:
                stock = original(logger, level)
                return stock, stock, stock
            is_allowed = level > logger.manager.disable
            is_wanted = is_allowed and level >= self.level(logger)
            cache.pop(level, None)
            answers = _Answers(
                bool(original(logger, level)), is_wanted, is_allowed and level >= stock_level(logger)
            )
            cache[-1 - level] = tuple(answers)  # a plain tuple is faster to unpack
            self._answered.add(logger)
            return answers

    def effective_level(self, original: Callable[[Logger], int], logger: Logger) -> int:
        """The lowest level that the program or any process of the job has on. Every rank gets the same."""
        name = str(logger.name or "")
        levels = [
            self._as_held(logger, lookup(kind.lowest, name), kind.named, kind.libraries)
            for kind in self._emitter.plan.job_levels
        ]
        levels.append(torch_logs.level_under(self.jobs_torch_logs, logger))
        return min(original(logger), max(1, min(levels)))

    def disable_existing(self, original: Callable[..., None], existing: list[str], *arguments: Any) -> None:
        """Notes which loggers a dictConfig disables, as opposed to those that the program did."""
        named = (Logger.manager.loggerDict.get(name) for name in existing)
        loggers = [logger for logger in named if isinstance(logger, Logger)]
        by_program = {logger for logger in loggers if logger.disabled and logger not in self.by_config}
        original(existing, *arguments)
        self._emitter.outputs.name_handlers()  # dictConfig has cleared all names
        self.by_config = WeakSet(logger for logger in loggers if logger.disabled and logger not in by_program)
