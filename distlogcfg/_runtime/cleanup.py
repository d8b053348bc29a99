"""Takes handlers off the program's loggers, in the two cases where a profile would leave a trace."""

from __future__ import annotations

import logging
import sys
import threading
from typing import Any

from .._capture.stock import Function

_NAME = "_distlogcfg_loggers"


class ImplicitHandlers:
    """Remembers the handler that `logging.info()` adds to a root that has none, for `reset()` to remove."""

    def __init__(self) -> None:
        self._handlers: list[logging.Handler] = []

    def basic_config(self, original: Function, **options: Any) -> None:
        before = list(logging.root.handlers)
        original(**options)
        if sys._getframe(2).f_globals is vars(logging):
            self._handlers += [handler for handler in logging.root.handlers if handler not in before]

    def remove(self) -> None:
        while self._handlers:
            logging.root.removeHandler(self._handlers.pop())


class _Loggers:
    """Takes the handlers and filters off all loggers when it is deleted."""

    def __init__(self) -> None:
        named = list(logging.root.manager.loggerDict.values())
        self._loggers = [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]

    def __del__(self) -> None:
        for logger in self._loggers:
            logger.handlers, logger.filters = [], []


def release_loggers_last() -> None:
    """Call at exit. It lets Python close the program's files although a daemon thread is still running.

    Whatever such a thread can reach is never freed. Through our patches it reaches the loggers, and through a
    formatter or a filter of the program's, the script's globals. A file among those would never be flushed.
    So an object in `sys` strips the loggers when it is deleted: Python clears `sys` after all other modules,
    and then collects what has become free.
    """
    if threading.active_count() > 1 and _NAME not in vars(sys):
        setattr(sys, _NAME, _Loggers())
