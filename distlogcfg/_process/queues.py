"""Console handlers behind a `QueueListener`, which no logger leads to."""

from __future__ import annotations

import copy
import logging
from collections.abc import Callable
from typing import Any

from .._sinks.streams import writes_to_console
from .dispatch import ROUTED, Dispatch
from .patches import Patches


def govern_queues(patches: Patches, dispatch: Dispatch, handlers: Any) -> None:
    """`handlers` is the module `logging.handlers`."""

    def prepare(original: Callable[..., Any], handler: object, record: logging.LogRecord) -> Any:
        prepared = original(handler, record)
        if isinstance(prepared, logging.LogRecord) and dispatch.takes(logging.getLogger(record.name)):
            setattr(prepared, ROUTED, True)
        return prepared

    def handle(original: Callable[..., None], listener: Any, record: Any) -> None:
        others = tuple(it for it in listener.handlers if not writes_to_console(it))
        if len(others) < len(listener.handlers) and isinstance(record, logging.LogRecord):
            listener = copy.copy(listener)
            listener.handlers = others
            if not hasattr(record, ROUTED):
                dispatch.deliver(record)
        original(listener, record)

    patches.wrap(handlers.QueueHandler, "prepare", prepare)
    patches.wrap(handlers.QueueListener, "handle", handle)
