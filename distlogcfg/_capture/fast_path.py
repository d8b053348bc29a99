"""The fast path: writes the usual call of a plain logger without making a `LogRecord`.

It changes nothing but the time that a call takes. Each public function may answer False, and the call then
takes the plain route. A property test holds both ways equal.
"""

from __future__ import annotations

import logging
import sys
import time
from logging import Formatter, Handler, Logger, LogRecord, NullHandler, StreamHandler, root
from typing import Any

from .._sinks.job_console import job_console
from .._sinks.outputs import DEVICES
from .._system.signals import unless_from_signal
from .handlers import STOCK_FILE_HANDLERS, give, is_console, is_plain
from .libraries import package_of_file
from .plain_route import Routes
from .stock import is_clock_replaced, is_stock, stock_level

_LOGGING = logging.addLevelName.__code__.co_filename
_STOCK_LOGGERS = Logger, logging.RootLogger
_STOCK_CALL_HANDLERS = Logger.callHandlers if is_stock(Logger.callHandlers) else None
_STOCK_ATTRIBUTES = len(vars(StreamHandler())) + len(vars(Formatter()))
_LOGGER_METHODS = frozenset({"handle", "filter", "findCaller", "makeRecord", "callHandlers"})
_known_as_stock: object = None
"""What `_is_logging_stock` last found to be logging's own."""


def has_no_effect(logger: Any) -> bool:
    """Whether a call that the profile hides can be dropped, because only a plain console handler would get
    it.

    Every hidden call asks, so this checks only for `lastResort` and the handler that `basicConfig` makes. It
    would miss a mask in a replaced method, which is harmless since nothing is written.
    """
    if (
        logger.filters
        or type(logger) not in _STOCK_LOGGERS
        or Logger.callHandlers is not _STOCK_CALL_HANDLERS
    ):
        return False
    try:
        while logger is not root:
            if logger.handlers or not logger.propagate:
                return False
            logger = logger.parent
        if not logger.handlers:
            return sys.stderr.write in job_console.unwrapped_writes
        [handler] = logger.handlers
        return (
            type(handler) is StreamHandler
            and type(handler.formatter) is Formatter
            and not handler.filters
            and "emit" not in handler.__dict__
            and handler.stream.write in job_console.unwrapped_writes
        )
    except (AttributeError, ValueError):  # a logger with no parent, a stream that is None, several handlers
        return False


def write(routes: Routes, logger: Logger, level: int, message: Any, arguments: Any, extra: Any) -> bool:
    """Gives a call's arguments straight to the profile's outputs. Returns whether it has dealt with the call.

    Only the patch for `Logger._log` may call it, since it counts frames. The program's file handlers still
    get a record.
    """
    files: tuple[Handler, ...] | None = ()
    handlers = root.handlers
    if len(handlers) > 1 or not has_no_effect(logger):
        files = _files_of(logger)
    elif handlers and len(handlers[0].__dict__) + len(handlers[0].formatter.__dict__) != _STOCK_ATTRIBUTES:
        files = _files_of(logger)  # an added attribute may be a replaced method
    levels, name = routes.levels, logger.name
    if files is None or logger.disabled or levels.has_torch_logs:
        return False
    if name == "stdout":
        return False  # `emit_call` would take it for a print, whose text has no arguments
    if not _is_logging_stock(logger) or (files and routes.emitter.outputs.from_profile):
        return False
    frame: Any = sys._getframe(2)
    if frame.f_code.co_filename != _LOGGING:
        return False  # a wrapper called `_log`
    frame = frame.f_back
    while frame and (path := frame.f_code.co_filename) == _LOGGING:
        frame = frame.f_back
    if not frame or "importlib" in path:
        return False  # the stock search for the caller would go on
    if package_of_file(path) and levels.is_left_off_in_library(logger, level, path):
        return True
    line = frame.f_lineno
    try:
        if not routes.emitter.emit_call(name, level, message, arguments, extra, (path, line)):
            return False
    except unless_from_signal(Exception):
        return False  # the plain route decides whether the program hears of it
    if files and level >= stock_level(logger):
        record = logger.makeRecord(
            name, level, path, line, message, arguments, None, frame.f_code.co_name, extra
        )
        for handler in files:
            if level >= handler.level:
                give(handler, record)
    return True


def _files_of(logger: Any) -> tuple[Handler, ...] | None:
    """The file handlers that a logger's records reach.

    None unless those records take the plain route to the profile.
    """
    if logger.filters or type(logger) not in _STOCK_LOGGERS:
        return None
    files: tuple[Handler, ...] = ()
    has_console = False
    while True:
        for handler in logger.handlers:
            if not is_plain(handler):
                return None
            if type(handler) in STOCK_FILE_HANDLERS and handler.baseFilename not in DEVICES:
                files += (handler,)
            elif is_console(handler):
                has_console = True
            elif type(handler) is not NullHandler:
                return None
        if logger.parent is None or not logger.propagate:
            break
        logger = logger.parent
    if has_console or (logger is root and job_console.is_unwrapped(sys.stderr)):
        return files
    return None


def _is_logging_stock(logger: Logger) -> bool:
    """Whether every method that the fast path would skip is still logging's own."""
    global _known_as_stock
    methods = (
        Logger.handle,
        Logger.findCaller,
        Logger.makeRecord,
        Logger.callHandlers,
        LogRecord.__init__,
        LogRecord.getMessage,
        Handler.handle,
        Handler.format,
        StreamHandler.emit,
        Formatter.format,
        Formatter.formatMessage,
    )
    # A program sets `_srcfile` to None to spare the search for the caller.
    current = methods, logging.getLogRecordFactory(), logging._srcfile, time.time, time.time_ns
    if current != _known_as_stock:
        is_made_as_usual = logging.getLogRecordFactory() is LogRecord and logging._srcfile
        if not (all(map(is_stock, methods)) and is_made_as_usual) or is_clock_replaced():
            return False
        _known_as_stock = current
    return _LOGGER_METHODS.isdisjoint(logger.__dict__)
