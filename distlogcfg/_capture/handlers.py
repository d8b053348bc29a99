"""Inspects the program's handlers without running them.

Above all it says which are plain: those whose every step we know.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from logging import FileHandler, Formatter, Handler, Logger, LogRecord, NullHandler, StreamHandler
from logging.handlers import BufferingHandler, QueueHandler, RotatingFileHandler, TimedRotatingFileHandler
from typing import Any
from weakref import WeakKeyDictionary

from .._sinks import outputs
from .._sinks.job_console import job_console
from .._sinks.stream_kinds import number_of
from .stock import is_stock, module_of

STOCK_FILE_HANDLERS = frozenset({FileHandler, RotatingFileHandler, TimedRotatingFileHandler})
_STOCK_HANDLERS = STOCK_FILE_HANDLERS | {StreamHandler, NullHandler, type(logging.lastResort)}
_HANDLER_METHODS = frozenset({"handle", "filter", "emit", "format"})
_FORMATTER_METHODS = frozenset({"format", "formatMessage", "formatException", "formatStack"})
_RICH = "rich.logging"
_ONLY_WRITE = frozenset(
    {"logging", "logging.handlers", _RICH, "absl.logging", "torch._logging._internal", "tqdm.contrib.logging"}
)
"""The modules whose stream handlers do nothing with a record but write it."""

printed_to: WeakKeyDictionary[Handler, Any] = WeakKeyDictionary()
"""For a handler that calls `print`: the stream that it was seen to write to.

It has no attribute that says so.
"""
_stock_methods: tuple[object, ...] = ()
"""The functions that `has_stock_methods` last found to be logging's own."""


def handlers_of(logger: Logger) -> list[Handler]:
    """The handlers on the way of this logger's records, in order."""
    handlers = logger.handlers
    while logger.propagate and logger.parent:
        logger = logger.parent
        handlers = handlers + logger.handlers
    return handlers


def last_logger(logger: Logger) -> Logger:
    """The logger at which this one's records stop."""
    while logger.propagate and logger.parent:
        logger = logger.parent
    return logger


def are_plain(logger: Logger, handlers: list[Handler]) -> bool:
    """Whether we know all that would happen to a record that this logger gives to these handlers."""
    return all(map(is_plain, handlers)) and has_stock_methods(logger)


def is_plain(handler: Any) -> bool:
    """Whether it is stock or rich's, with a stock formatter, no filter, and no wrapper round its stream."""
    if type(handler) not in _STOCK_HANDLERS and not is_rich(handler):
        return False
    if (formatter := handler.formatter) is not None and (
        type(formatter) is not Formatter or not formatter.__dict__.keys().isdisjoint(_FORMATTER_METHODS)
    ):
        return False
    if handler.filters or not handler.__dict__.keys().isdisjoint(_HANDLER_METHODS):
        return False
    return not job_console.is_wrapper(outputs.stream_of(handler))


def has_stock_methods(logger: Logger) -> bool:
    """Whether the methods that a record passes after the filters are still logging's own.

    Sentry wraps one.
    """
    global _stock_methods
    methods = (
        type(logger).callHandlers,
        Handler.handle,
        Handler.filter,
        Handler.format,
        StreamHandler.emit,
        Formatter.format,
        Formatter.formatMessage,
        Formatter.formatException,
    )
    if methods != _stock_methods:
        if not all(map(is_stock, methods)):
            return False
        _stock_methods = methods
    return "callHandlers" not in logger.__dict__


def give(handler: Handler, record: LogRecord) -> None:
    """Has a plain handler write a record, as its `handle` would."""
    with handler.lock or nullcontext():
        handler.emit(record)


def is_rich(handler: Any) -> bool:
    """Whether it is rich's own handler, on a console that keeps no copy for the program to export."""
    return type(handler).__module__ == _RICH and not handler.console.record


def known_stream(handler: Handler) -> Any:
    """The stream that the handler has, or else the one that it was seen to print to."""
    return outputs.stream_of(handler) or (printed_to.get(handler) if handler in printed_to else None)


def is_console(handler: Handler) -> bool:
    """Whether the handler writes to the job's console."""
    if isinstance(handler, FileHandler):
        number = outputs.DEVICES.get(handler.baseFilename)
        return number is not None and job_console.is_console_fd(number)
    if job_console.is_unwrapped(getattr(handler, "stream", None)):  # this takes no system call
        return True
    return job_console.is_console_stream(known_stream(handler))


def is_on_stdout(handler: Handler) -> bool:
    stream = known_stream(handler)
    return stream is sys.stdout or number_of(stream) == 1


def is_queue_or_buffer(handler: Handler) -> bool:
    return isinstance(handler, (QueueHandler, BufferingHandler))


def _only_writes(handler: Handler) -> bool:
    """Whether an extra record would only make this handler write a line.

    A custom `emit` may page someone, or exit.
    """
    return module_of(getattr(handler, "emit", None)) in _ONLY_WRITE


def format_of(handler: Handler) -> str:
    """The format string of the handler's formatter, from the private `_fmt`. Empty if there is none."""
    return str(getattr(handler.formatter, "_fmt", ""))


def has_own_formatter_or_filter(handler: Handler) -> bool:
    if not isinstance(handler, Handler):  # logging takes any object with `level` and `handle`
        return False
    steps: list[object] = [handler.filter, handler.format]
    if handler.formatter is not None:
        steps += [getattr(handler.formatter, name, None) for name in _FORMATTER_METHODS]
    return bool(handler.filters) or not all(map(is_stock, steps))


def may_mask(handler: Handler) -> bool:
    """Whether the program's code could hide a part of a record on its way through this handler.

    A custom `emit` counts only if it writes to a file. Any other is more likely an alert or a tracker, and
    those must not keep errors off the console.
    """
    stream = known_stream(handler)
    if has_own_formatter_or_filter(handler) or is_queue_or_buffer(handler) or job_console.is_wrapper(stream):
        return True
    writes_to_file = isinstance(handler, FileHandler) or number_of(stream) is not None
    return writes_to_file and not is_console(handler) and not _only_writes(handler)


def console_for_one_more(handlers: Sequence[Handler]) -> Handler | None:
    """Chooses the console handler that gets a record which only the profile enabled, to see how it would be
    masked.

    Its text is taken, so the program's output does not change. Of several, the one with the lowest level is
    chosen, since it is meant for the least urgent records.
    """
    candidates = [handler for handler in handlers if is_console(handler) and _only_writes(handler)]
    if any(map(may_mask, handlers)):  # one without masks would show what another hides
        candidates = list(filter(may_mask, candidates))
    # A formatter or a filter that counts would change what the program's files get.
    in_use = [part for handler in handlers if not is_console(handler) for part in _own_parts(handler)]
    candidates = [
        handler for handler in candidates if not any(part in in_use for part in _own_parts(handler))
    ]
    return min(candidates, key=lambda handler: handler.level, default=None)


def _own_parts(handler: Handler) -> list[object]:
    """The handler's filters, and its formatter unless that is a stock one."""
    formatter = getattr(handler, "formatter", None)
    filters = list(getattr(handler, "filters", ()))
    return filters if formatter is None or type(formatter) is Formatter else [formatter, *filters]
