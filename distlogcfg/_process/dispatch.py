"""The two seams through which a profile governs every logger, whatever libraries do to them.

In `Logger.callHandlers`, a record bound for root or for anyone's console handler goes once to the
profile's outputs instead. `Logger.getEffectiveLevel` answers with the profile's threshold, so a
hidden record is never made. No logger's level, handlers or `propagate` is changed.
"""

from __future__ import annotations

import logging
import logging.config
import sys
from collections.abc import Callable
from functools import partial
from logging import Logger, LogRecord
from typing import Any

from .._identity.model import Identity
from .._levels import OFF, nearest
from .._sinks.streams import writes_to_console
from . import displaced, torch_logging
from .outputs import Output
from .patches import Patches, without_undone
from .stencils import Stencils, record_maker

ROUTED = "_distlog_routed"
"""Marks a record on a queue that the profile has dealt with already, perhaps in another process."""
_MAX_ROUTES = 10_000


class Router:
    """Which outputs take a logger's records, for one plan."""

    def __init__(self, outputs: list[Output], who: Identity, named: set[str], torch_logs: bool) -> None:
        self.outputs, self.who, self.torch_logs = outputs, who, torch_logs
        self.named = dict.fromkeys(named)
        self.routes: dict[str, list[tuple[int, Output]]] = {}

    def route(self, name: str) -> list[tuple[int, Output]]:
        if name not in self.routes and len(self.routes) > _MAX_ROUTES:
            self.routes = {}
        route = self.routes.get(name)
        if route is None:
            route = self.routes[name] = [(it.threshold(str(name or ""), self.who), it) for it in self.outputs]
        return route

    def names(self, logger: Logger, top: Logger) -> bool:
        """Whether the profile names a logger from this one up to `top`, where propagation ends."""
        named = nearest(self.named, logger.name)
        return bool(named) and len(named) >= len(top.name)

    def level(self, logger: Logger) -> int:
        """Root and the loggers that the profile names have its level. Any other may be quieter."""
        level = min((threshold for threshold, _ in self.route(logger.name)), default=OFF)
        owner: Logger | None = logger
        while owner and not owner.level:
            owner = owner.parent
        if owner and owner is not logging.root and len(owner.name) > len(nearest(self.named, logger.name)):
            level = max(level, owner.level)
        return max(1, min(level, torch_logging.asked_level(logger)) if self.torch_logs else level)


class Dispatch:
    def __init__(
        self, router: Router, refresh: Callable[[], None], announce: Callable[[float], None]
    ) -> None:
        self.router = router
        self.is_stale = False
        """The identity may have changed, so `refresh` must run before the next decision."""
        self.has_news = False
        """`announce` must run before the next record is delivered."""
        self._refresh, self._announce = refresh, announce
        self._disabled: set[Logger] = set()
        self._stock_level = Logger.getEffectiveLevel
        self._stencils: Stencils = {}
        self._seam, self._is_undone = self._handler_caller(), False

    def install(self, patches: Patches) -> None:
        before = list(logging.root.handlers)
        patches.on_undo(clear_level_cache)
        patches.on_undo(lambda: self._tidy(before))
        if _is_stock(Logger.callHandlers):
            patches.replace(Logger, "callHandlers", self._seam)
            patches.on_undo(lambda: setattr(self, "_is_undone", True))
        else:
            patches.wrap(Logger, "callHandlers", self._call_through)
        patches.wrap(Logger, "getEffectiveLevel", self._effective_level)
        if _is_stock(Logger.makeRecord) and _is_stock(LogRecord.__init__):
            patches.replace(Logger, "makeRecord", record_maker(self._stencils, self._is_private, self._seam))
        # Making a handler counts too, since some programs go on to assign to `logger.handlers`.
        for owner, name in ((Logger, "addHandler"), (Logger, "removeHandler"), (logging.Handler, "__init__")):
            patches.wrap(owner, name, self._change_handlers)
        patches.wrap(logging.config, "_handle_existing_loggers", self._keep_enabled)
        clear_level_cache()

    def reroute(self, router: Router) -> None:
        self.router, self.is_stale = router, False
        self._stencils.clear()

    def _change_handlers(self, original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        self._stencils.clear()
        clear_level_cache()

    def _handler_caller(self) -> Callable[[Logger, LogRecord], None]:
        original = Logger.callHandlers

        def call_handlers(logger: Logger, record: LogRecord) -> None:
            if self._is_undone:
                return original(logger, record)
            if self.is_stale:
                self._refresh()
            if (ours := self.offer_to_others(logger, record)) and ROUTED not in record.__dict__:
                self.deliver(ours, logger)
            if record.levelno >= logging.CRITICAL and "_absl_log_fatal" in record.__dict__:
                displaced.let_absl_abort(record)

        return call_handlers

    def _call_through(self, original: Callable[..., None], logger: Logger, record: LogRecord) -> None:
        """Someone (Sentry) wrapped the method before us. They get a stand-in whose one handler is us."""
        stand_in = object.__new__(type(logger))
        stand_in.__dict__.update(vars(logger), handlers=[_Resume(self._seam, logger)], propagate=False)
        original(stand_in, record)

    def offer_to_others(self, logger: Logger, record: LogRecord) -> LogRecord | None:
        """Calls the handlers that are not consoles. Returns the record if it is bound for ours."""
        ours, console, found = record, None, False
        current = logger
        while True:
            for handler in current.handlers:
                found = True
                if writes_to_console(handler):
                    console, (ours, passes) = handler, displaced.filtered(handler, ours)
                    if passes and displaced.does_more(handler) and self._would_get(logger, ours, handler):
                        displaced.emit_muted(handler, ours)
                elif self._would_get(logger, record, handler):
                    if console:
                        displaced.format_as(console, record)
                    handler.handle(record)
            if not current.propagate or current.parent is None:
                break
            current = current.parent
        if console or current is logging.root or (not found and record.levelno >= logging.WARNING):
            return ours
        return ours if self.router.names(logger, current) else None

    def takes(self, logger: Logger) -> bool:
        """Whether the records of a logger that has handlers are bound for the profile's outputs."""
        current = logger
        while not any(map(writes_to_console, current.handlers)):
            if not current.propagate or current.parent is None:
                return current is logging.root or self.router.names(logger, current)
            current = current.parent
        return True

    def _would_get(self, logger: Logger, record: LogRecord, handler: logging.Handler) -> bool:
        """Others' handlers get no record that only the profile's level brought into being."""
        if record.levelno < handler.level or type(handler) is logging.NullHandler or logger in self._disabled:
            return False
        if record.levelno >= self._stock_level(logger):
            return True
        # `Logger.handle` checks no level, so a record from a queue or a socket passes.
        frame: Any = sys._getframe(2)
        while frame and frame.f_code is not Logger.handle.__code__:
            frame = frame.f_back
        return not (frame and frame.f_back and frame.f_back.f_code.co_name == "_log")

    def deliver(self, record: LogRecord, logger: Logger | None = None) -> bool:
        """Gives a record to the outputs whose level it meets. Returns whether a console was one."""
        if self.is_stale:
            self._refresh()
        router, level, shown = self.router, record.levelno, False
        for threshold, output in router.routes.get(record.name) or router.route(record.name):
            if level >= threshold or (
                router.torch_logs
                and logger
                and threshold < OFF
                and level >= max(output.level, torch_logging.asked_level(logger))
            ):
                if self.has_news:
                    self._announce(record.created)
                output.sink.emit(record)
                shown = shown or output.is_console
        return shown

    def _effective_level(self, original: Callable[[Logger], int], logger: Logger) -> int:
        if self.is_stale:
            self._refresh()
        stock, level = original(logger), self.router.level(logger)
        return stock if stock < level and self._others_listen(logger) else level

    def _others_listen(self, logger: Logger | None) -> bool:
        """`propagate` is ignored, since nothing tells us when it changes."""
        if Logger.callHandlers is not self._seam:
            return True
        while logger:
            if displaced.listens(logger.handlers):
                return True
            logger = logger.parent
        return False

    def _is_private(self, logger: Logger) -> bool:
        """Whether our console and file are all that read this logger's records."""
        is_stock = type(logger) in (Logger, logging.RootLogger) and _is_stock(Logger.handle)
        return is_stock and all(it.is_ours for it in self.router.outputs) and not self._others_listen(logger)

    def _keep_enabled(self, original: Callable[..., None], existing: list[str], *arguments: Any) -> None:
        """Someone's dictConfig disables existing loggers by default, which would hide their errors.
        They stay enabled for the profile's outputs, and are disabled for all other handlers."""
        loggers = [it for name in existing if isinstance(it := Logger.manager.loggerDict.get(name), Logger)]
        by_program = {logger for logger in loggers if logger.disabled}
        original(existing, *arguments)
        self._disabled = {logger for logger in loggers if logger.disabled and logger not in by_program}
        for logger in self._disabled:
            logger.disabled = False

    def _tidy(self, before: list[logging.Handler]) -> None:
        for logger in self._disabled:
            logger.disabled = True
        # Finding no handler on root, `logging.info()` adds one, which would now begin to print.
        for handler in list(logging.root.handlers):
            implicit = getattr(handler.formatter, "_fmt", None) == logging.BASIC_FORMAT
            if implicit and handler not in before and writes_to_console(handler):
                logging.root.removeHandler(handler)


class _Resume:
    level = 0

    def __init__(self, call_handlers: Callable[[Logger, LogRecord], None], logger: Logger) -> None:
        self.handle = partial(call_handlers, logger)


def _is_stock(method: object) -> bool:
    return getattr(without_undone(method), "__globals__", None) is vars(logging)


def clear_level_cache() -> None:
    """Setting a level is the public way to make every logger forget what it had enabled."""
    logging.root.setLevel(logging.root.level)
