"""What a console handler did besides writing goes on, although the profile writes in its place."""

from __future__ import annotations

import copy
import io
import logging
from collections.abc import Iterable
from logging import Handler, LogRecord
from typing import Any

from .._sinks.streams import writes_to_console

_PRINTS = {"print", "tqdm", "stdout", "stderr", "__stdout__", "__stderr__", "echo", "secho"}
"""Names by which an `emit` reaches the console without the handler's stream."""


def filtered(handler: Handler, record: LogRecord) -> tuple[LogRecord, bool]:
    """The record as the handler's filters leave it, since one may redact a secret; and their verdict."""
    try:
        result: object = handler.filter(record)
    except Exception:
        result = True
    return result if isinstance(result, LogRecord) else record, bool(result)


def does_more(handler: Handler) -> bool:
    """Whether it has an `emit` of its own, which may send an alert. One that prints for itself cannot
    be muted, and is taken for a console and nothing else."""
    emit = type(handler).emit
    if emit is logging.StreamHandler.emit or "stream" not in vars(handler):
        return False
    names = getattr(getattr(emit, "__code__", None), "co_names", ())
    return not emit.__module__.startswith(("logging", "absl")) and _PRINTS.isdisjoint(names)


def emit_muted(handler: Handler, record: LogRecord) -> None:
    """It may write through another console handler that it holds, as Ray's does."""
    state = vars(handler)
    handler.acquire()
    held = {name: it for name, it in state.items() if isinstance(it, Handler) and writes_to_console(it)}
    own = {**held, "stream": state["stream"]}
    try:
        state.update({name: _muted(it) for name, it in held.items()}, stream=io.StringIO())
        handler.emit(record)
    finally:
        state.update(own)
        handler.release()


def _muted(handler: Any) -> Any:
    twin = copy.copy(handler)
    twin.emit = lambda record: None
    return twin


def format_as(handler: Handler, record: LogRecord) -> None:
    """Formatting leaves `message` and `asctime` on the record, and a later handler may count on them."""
    try:
        handler.format(record)
    except Exception:
        pass


def listens(handlers: Iterable[Handler]) -> bool:
    """Whether any of them does something with a record that the profile does not do for it."""
    return any(
        does_more(it) if writes_to_console(it) else type(it) is not logging.NullHandler for it in handlers
    )


def let_absl_abort(record: LogRecord) -> None:
    """`absl.logging.fatal` ends the process from inside its console handler."""
    for handler in logging.root.handlers:
        if type(handler).__module__ == "absl.logging" and writes_to_console(handler):
            handler.handle(record)
