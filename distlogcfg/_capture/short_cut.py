"""Says when only stock code would see a logging call. Such a call needs no watching, and often no record."""

from __future__ import annotations

import logging
import sys
import time
import weakref
from logging import WARNING, FileHandler, Formatter, Handler, Logger, LogRecord, StreamHandler, root
from typing import Any

from .._sinks.job_console import job_console
from .._sinks.outputs import DEVICES, stream_of
from .program_handlers import has_own_filter, has_stock_emit, is_rich, writes_records_whole
from .stock import is_clock_replaced, is_stock

_CACHE_KEY = "distlogcfg.route"
_KNOWN_MODULES = ("logging", "logging.handlers", "rich.logging")
_STOCK_LOGGERS = Logger, logging.RootLogger
_STOCK_CALL_HANDLERS = Logger.callHandlers if is_stock(Logger.callHandlers) else None


class Route:
    """Where the records of one logger go.

    A program can change that without calling anything, as by `log.handlers = [...]`. So a route keeps a copy
    of every attribute that it was worked out from, and `route_of` compares those at each call. It refers to
    the program's objects weakly, and is dropped when one of them is, so that their files close as ever.
    """

    def __init__(self, logger: Logger) -> None:
        cache = vars(logger).get("_cache", {})
        self._drop = lambda _: cache.pop(_CACHE_KEY, None)
        self._owners: list[weakref.ref[Any]] = []
        self._files: list[weakref.ref[Handler]] = []
        self._formatting: weakref.ref[Handler] | None = None
        self._running: list[weakref.ref[Handler]] = []
        self.has_console = self.has_handlers = self.reaches_root = False
        self.attributes: list[dict[str, Any]] = []
        self.attributes_then: list[dict[str, Any]] = []
        self.surroundings = _surroundings(type(logger))
        self.is_stock = self._follow(logger)
        """Whether all other handlers would only write a stock line to the job's console."""
        if not self.has_console and id(sys.stderr) in job_console.hooks:
            self._depends_on(sys.stderr)
        self.takes_short_cut = self.is_stock and (
            self.has_console or (self.reaches_root and _is_stderr_unwrapped())
        )
        """Whether the logger's records are the profile's, and none of the program's code need be watched."""

    @property
    def files(self) -> list[Handler]:
        """The stock handlers that write to files. They must still get their records."""
        return _alive(self._files) if self._files else []

    @property
    def formatting(self) -> Handler | None:
        """A stock console handler with the program's own formatter, such as one for colours."""
        return self._formatting() if self._formatting else None

    @property
    def running(self) -> list[Handler]:
        """Those two kinds together, in the order in which a record meets them."""
        return _alive(self._running)

    def _follow(self, logger: Logger) -> bool:
        self._depends_on(logger)
        steps = logger.handle, logger.filter, logger.callHandlers
        if logger.filters or not all(map(is_stock, steps)):
            return False
        while all(map(self._add, logger.handlers)):
            if not (logger.propagate and logger.parent):
                self.reaches_root = logger is logging.root
                return True
            logger = logger.parent
            self._depends_on(logger)
        return False

    def _add(self, handler: Any) -> bool:
        """Notes one handler. Returns whether its whole effect is known."""
        self.has_handlers = True
        if not isinstance(handler, Handler) or type(handler).__module__ not in _KNOWN_MODULES:
            return False
        self._depends_on(handler)
        if type(handler) is logging.NullHandler:
            return is_stock(handler.handle)
        if has_own_filter(handler) or not is_stock(handler.handle):
            return False
        is_whole = writes_records_whole(handler)
        if is_whole:
            self._depends_on(handler.formatter)
        if isinstance(handler, FileHandler) and handler.baseFilename not in DEVICES:
            self._files.append(weakref.ref(handler))
            self._running.append(weakref.ref(handler))
            return is_whole
        if self.formatting or (not is_whole and (self.has_console or not has_stock_emit(handler))):
            return False
        if not is_whole:
            self._formatting = weakref.ref(handler)
            self._running.append(weakref.ref(handler))
        if is_rich(handler):
            console = vars(handler)["console"]
            self._depends_on(console)
            if console.record:  # the program can export what it printed
                return False
        stream = stream_of(handler)
        if not job_console.is_unwrapped(stream):
            return False
        self._depends_on(stream)
        self.has_console = True
        return True

    def _depends_on(self, owner: object) -> None:
        if attributes := getattr(owner, "__dict__", None):
            self._owners.append(weakref.ref(owner, self._drop))
            self.attributes.append(attributes)
            self.attributes_then.append({name: self._copy(name, value) for name, value in attributes.items()})

    def _copy(self, name: str, value: Any) -> Any:
        """Returns what equals an attribute for as long as that is unchanged."""
        if name in ("handlers", "filters") and type(value) is list:
            return list(map(self._proxy, value))
        return self._proxy(value)

    def _proxy(self, value: Any) -> Any:
        """A proxy equals its object, and does not keep it alive. Numbers and text can have none."""
        return weakref.proxy(value, self._drop) if type(value).__weakrefoffset__ else value

    def is_heard(self, level: int) -> bool:
        """Whether a record that the program enabled would do more than put a line on the console."""
        if not self.is_stock or self.formatting:
            return True
        for handler in self.files:
            if level >= handler.level:
                return True
        return not self.has_handlers and level >= WARNING and not job_console.is_unwrapped(sys.stderr)


def _alive(references: list[weakref.ref[Handler]]) -> list[Handler]:
    return [handler for reference in references if (handler := reference()) is not None]


def route_of(logger: Any) -> Route:
    """The logger's route as it is now. It is kept in logging's private `_cache`, if there is one."""
    try:
        route: Route = logger._cache[_CACHE_KEY]
        if route.attributes == route.attributes_then and route.surroundings == _surroundings(type(logger)):
            return route
    except (KeyError, AttributeError, ReferenceError, TypeError, ValueError):  # the last is from arrays
        pass
    route = Route(logger)
    vars(logger).get("_cache", {})[_CACHE_KEY] = route
    return route


def is_heard(logger: Any, level: int) -> bool:
    """Like `Route.is_heard`. Every hidden call asks, so what `basicConfig` sets up is looked at directly."""
    above = logger
    while above is not root and above is not None and not above.handlers:
        above = above.parent
    if above is root and not logger.filters and Logger.callHandlers is _STOCK_CALL_HANDLERS:
        for handler in root.handlers:
            if not (
                type(handler) is StreamHandler
                and type(handler.formatter) is Formatter
                and not handler.filters
                and "emit" not in handler.__dict__
                and getattr(handler.stream, "write", None) in job_console.unwrapped_writes
            ):
                break
        else:
            if level < WARNING and type(logger) in _STOCK_LOGGERS:
                return False
    return route_of(logger).is_heard(level)


def _surroundings(kind: type[Logger]) -> tuple[object, ...]:
    """What else a route rests on: the methods that libraries wrap, and where the streams lead."""
    return (
        kind.handle,
        kind.callHandlers,
        Handler.handle,
        Handler.format,
        StreamHandler.emit,
        Formatter.format,
        job_console.hooks.get(id(sys.stdout)),  # not the stream, which may be a file of the program's
        job_console.hooks.get(id(sys.stderr)),
        job_console.unwrapped_writes,
    )


def _is_stderr_unwrapped() -> bool:
    """Whether no code of the program's stands between `sys.stderr` and its descriptor."""
    hook = job_console.hooks.get(id(sys.stderr))
    return hook is not None and hook.is_on_top


_stock_makers: object = None
"""The functions that `makes_stock_records` last found to be logging's own."""


def makes_stock_records(logger: Logger) -> bool:
    """Whether no code of the program's takes part in making this logger's records."""
    global _stock_makers
    kind, attributes = type(logger), logger.__dict__
    methods = kind.findCaller, kind.makeRecord, LogRecord.__init__, LogRecord.getMessage
    source_file = logging._srcfile  # a program sets it to None to spare the search for the caller
    makers = methods, logging.getLogRecordFactory(), source_file, time.time, time.time_ns
    if makers != _stock_makers:
        if makers[1] is not LogRecord or not source_file or is_clock_replaced():
            return False
        if not all(map(is_stock, methods)):
            return False
        _stock_makers = makers
    return "findCaller" not in attributes and "makeRecord" not in attributes
