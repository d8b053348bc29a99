"""Answers questions about one of the program's handlers, without running any of its code."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable
from logging import FileHandler, Handler, Logger, StreamHandler
from typing import Any
from weakref import WeakSet

from .._sinks.job_console import job_console
from .._sinks.outputs import DEVICES, stream_of
from .stock import is_stock, module_of

seen_on_console: WeakSet[Handler] = WeakSet()
"""The handlers that have written a record to the console. One that prints has no stream to tell it by."""

_FORMATTER_STEPS = ("format", "formatMessage", "formatException", "formatStack")
_STOCK_EMITS = frozenset({"logging", "logging.handlers"})
_RICH = "rich.logging"
_WRITING_EMITS = _STOCK_EMITS | {_RICH, "absl.logging", "torch._logging._internal", "tqdm.contrib.logging"}
"""The modules whose console handlers do nothing with a record but write its line."""


def handlers_of(logger: Logger) -> tuple[list[Handler], Logger]:
    """The handlers that a record of this logger passes, and the logger at which it stops."""
    found = logger.handlers
    while logger.propagate and logger.parent:
        logger = logger.parent
        if logger.handlers:
            found = found + logger.handlers
    return found, logger


def is_console(handler: Any) -> bool:
    """Whether the handler writes to the job's console."""
    if isinstance(handler, FileHandler):
        return handler.baseFilename in DEVICES and job_console.is_console_fd(DEVICES[handler.baseFilename])
    if not isinstance(handler, Handler):
        return False
    return handler in seen_on_console or job_console.is_console_stream(stream_of(handler))


def is_rich(handler: Handler) -> bool:
    return module_of(handler.emit) == _RICH


def has_own_formatter(handler: Handler) -> bool:
    """Whether the program's code makes the handler's line, and so may mask something."""
    if not is_stock(handler.format):
        return True
    formatter = handler.formatter
    return formatter is not None and not all(
        is_stock(getattr(formatter, step, None)) for step in _FORMATTER_STEPS
    )


def format_of(handler: Handler | None) -> str:
    """The format string of the handler's formatter, from the private `_fmt`. Empty if there is none."""
    template = getattr(getattr(handler, "formatter", None), "_fmt", None)
    return template if type(template) is str else ""


def has_own_filter(handler: Handler) -> bool:
    return bool(handler.filters) or not is_stock(handler.filter)


def has_stock_emit(handler: Handler) -> bool:
    """Whether it is a stream or file handler that writes its formatter's line in logging's own way."""
    return isinstance(handler, StreamHandler) and module_of(handler.emit) in _STOCK_EMITS


def writes_records_whole(handler: Handler) -> bool:
    """Whether no code of the program's comes between a record that passed the filters and its line."""
    is_known = has_stock_emit(handler) or (is_rich(handler) and not getattr(handler, "markup", False))
    return is_known and not has_own_formatter(handler)


def only_writes(handler: Handler) -> bool:
    """Whether a console handler can be given one more record with no effect but a line that we take.

    An `emit` of the program's own may also page someone.
    """
    return module_of(handler.emit) in _WRITING_EMITS


def is_queue(handler: object) -> bool:
    return isinstance(handler, getattr(sys.modules.get("logging.handlers"), "QueueHandler", ()))


def is_buffer(handler: object) -> bool:
    return isinstance(handler, getattr(sys.modules.get("logging.handlers"), "MemoryHandler", ()))


def may_format(handler: Handler) -> bool:
    """Whether a formatter of the program's might get the record. What is behind a queue cannot be seen."""
    return is_queue(handler) or is_buffer(handler) or has_own_formatter(handler)


def may_mask(handler: Handler) -> bool:
    """Whether any code of the program's might hide a part of the record."""
    has_own_emit = (is_console(handler) or isinstance(handler, FileHandler)) and not only_writes(handler)
    return may_format(handler) or has_own_filter(handler) or has_own_emit


def can_show_more(handlers: Iterable[Any], has_logger_filters: bool = False) -> bool:
    """Whether a profile may show a record that none of these handlers would get without it.

    Either a console handler can take it, and so mask it, or nothing of the program's would mask it.
    """
    real = [handler for handler in handlers if isinstance(handler, Handler)]
    real = [handler for handler in real if not isinstance(handler, logging.NullHandler)]
    if any(is_console(handler) and only_writes(handler) for handler in real):
        return True
    return not any(has_logger_filters or may_mask(handler) for handler in real)
