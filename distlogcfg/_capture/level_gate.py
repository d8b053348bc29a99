"""Decides which logging calls make a record, and what `isEnabledFor` tells the program.

These are two questions. A call makes a record if the profile wants it in this process, or if the program has
enabled it. But `isEnabledFor` must give the same answer on every rank, because the program may guard a
collective with it. No logger's level is changed.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from logging import Logger, LoggerAdapter
from types import FrameType
from typing import Any
from weakref import WeakSet

from .._common.levels import OFF, lookup, nearest
from .._sinks.emitter import Emitter
from . import torch_logs
from .libraries import LOGGING_PACKAGES, package_of_file, package_of_logger
from .stock import logging_lock, stock_level

IsEnabledFor = Callable[[Any, int], bool]

_LOGGING_CALLS = frozenset(
    id(code)
    for name in ("debug", "info", "warning", "error", "critical", "log")
    for owner in (Logger, LoggerAdapter)
    if (code := getattr(getattr(owner, name), "__code__", None))
)
"""The code of the methods that ask `isEnabledFor` in order to make a record."""
_DEBUG, _INFO = (getattr(method, "__code__", None) for method in (Logger.debug, Logger.info))
"""The two likeliest of those."""
_ADAPTER_ASKS = getattr(LoggerAdapter.isEnabledFor, "__code__", None)


class LevelGate:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.has_torch_logs = False
        """Whether TORCH_LOGS is in force here. All that it asks for is shown."""
        self.jobs_torch_logs = ""
        """All that TORCH_LOGS asks for, on any rank of the job."""
        self.own_packages: frozenset[str] = frozenset()
        """The installed packages that count as the program, and not as libraries."""
        self._disabled_by_config: WeakSet[Logger] = WeakSet()
        self._cached: WeakSet[Logger] = WeakSet()

    def is_wanted(self, logger: Logger, level: int) -> bool:
        """Whether this process shows, writes or keeps such a record."""
        plan, name = self._emitter.current(), str(logger.name or "")
        thresholds = (threshold for threshold, _ in self._emitter.route(logger.name))
        lowest = min(*thresholds, lookup(plan.last_words, name), self._emitter.fallback_level(name))
        lowest = self._as_the_program_allows(logger, lowest, plan.named, plan.libraries)
        return level >= max(1, min(lowest, self.asked_by_torch_logs(logger)))

    def _as_the_program_allows(
        self, logger: Logger, level: int, named: frozenset[str], libraries: int
    ) -> int:
        """Makes a profile's level stricter for a logger that is a library's, or that the program has made
        quieter.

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

    def is_left_off_in_library(self, logger: Logger, level: int, path: str) -> bool:
        """Whether the key `libraries` drops this call, because its source file is in an installed package."""
        plan = self._emitter.plan
        return (
            level < plan.libraries
            and self._is_library(package_of_file(path))
            and level < min(stock_level(logger), self.asked_by_torch_logs(logger))
            and not nearest(plan.named, logger.name)
        )

    def _is_library(self, package: str | None) -> bool:
        return package is not None and package not in self.own_packages and package not in LOGGING_PACKAGES

    def asked_by_torch_logs(self, logger: Logger) -> int:
        return torch_logs.asked_level(logger) if self.has_torch_logs else OFF

    def effective_level(self, original: Callable[[Logger], int], logger: Logger) -> int:
        """The patch for `getEffectiveLevel`: the lowest level that the program or any process of the job has
        enabled."""
        name = str(logger.name or "")
        levels = [
            self._as_the_program_allows(logger, lookup(kind.lowest, name), kind.named, kind.libraries)
            for kind in self._emitter.plan.job_levels
        ]
        levels.append(torch_logs.level_under(self.jobs_torch_logs, logger))
        return min(original(logger), max(1, min(levels)))

    def is_enabled_for(self, has_no_effect: Callable[[Logger], bool], original: IsEnabledFor) -> IsEnabledFor:
        """Makes the patch for `Logger.isEnabledFor`.

        Asked by `Logger.info` and its like, it says whether to make a record here. Asked by the program, it
        gives the answer for the whole job. `has_no_effect` lets it drop a call that the program enabled and
        the profile hides.
        """
        frame_above = sys._getframe

        def is_enabled_for(logger: Any, level: int) -> Any:
            if logger.disabled:
                is_for_profile = logger in self._disabled_by_config and _is_logging_call(frame_above(1))
                return is_for_profile and level > logger.manager.disable and self.is_wanted(logger, level)
            try:
                answer_for_job, is_wanted, is_enabled_by_program = logger._cache[-1 - level]
            except (KeyError, AttributeError, TypeError):
                answer_for_job, is_wanted, is_enabled_by_program = self._decide(original, logger, level)
            if answer_for_job is is_wanted:
                return is_wanted
            asker = frame_above(1).f_code
            if asker is _INFO or asker is _DEBUG or _is_logging_call(frame_above(1)):
                return is_wanted or (is_enabled_by_program and not has_no_effect(logger))
            return answer_for_job

        return is_enabled_for

    def _decide(self, original: IsEnabledFor, logger: Logger, level: int) -> tuple[bool, bool, bool]:
        """Works out three answers for a level, and caches them.

        They are what `isEnabledFor` tells the program on every rank, whether the profile wants the level in
        this process, and whether it is enabled without a profile. They go into logging's private `_cache`,
        which `setLevel` clears. Negative keys keep them apart from logging's own.
        """
        with logging_lock:
            cache = vars(logger).get("_cache")
            if cache is None or not self._emitter.is_open:
                stock = original(logger, level)
                return stock, stock, stock
            is_allowed = level > logger.manager.disable
            is_wanted = is_allowed and self.is_wanted(logger, level)
            cache.pop(level, None)
            answers = bool(original(logger, level)), is_wanted, is_allowed and level >= stock_level(logger)
            cache[-1 - level] = answers
            self._cached.add(logger)
            return answers

    def forget(self) -> None:
        """Drops the cached answers.

        logging's own way to do so would visit every logger, and miss mmengine's.
        """
        with logging_lock:
            cached, self._cached = self._cached, WeakSet()
            for logger in cached:
                vars(logger)["_cache"].clear()

    def disable_existing(self, original: Callable[..., None], existing: list[str], *arguments: Any) -> None:
        """The patch for `disable_existing_loggers`.

        It notes which loggers a dictConfig disables, since the profile still wants them.
        """
        named = (Logger.manager.loggerDict.get(name) for name in existing)
        loggers = [logger for logger in named if isinstance(logger, Logger)]
        by_program = {
            logger for logger in loggers if logger.disabled and logger not in self._disabled_by_config
        }
        original(existing, *arguments)
        self._emitter.outputs.name_handlers()  # dictConfig has cleared all names
        self._disabled_by_config = WeakSet(
            logger for logger in loggers if logger.disabled and logger not in by_program
        )


def _is_logging_call(asker: FrameType) -> bool:
    if asker.f_code is _ADAPTER_ASKS and asker.f_back:
        asker = asker.f_back
    return id(asker.f_code) in _LOGGING_CALLS
