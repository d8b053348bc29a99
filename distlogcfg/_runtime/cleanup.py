"""Lets Python close the program's files at exit, although a daemon thread is still there.

Whatever such a thread can reach is never freed. Through our patches it reaches the loggers, and through a
formatter or a filter of the program's, the script's globals. A file among those would never be flushed.
"""

from __future__ import annotations

import logging
import sys
import threading

_NAME = "_distlogcfg_loggers"


class _Loggers:
    """Takes the handlers and filters off all loggers when it is deleted."""

    def __init__(self) -> None:
        named = list(logging.root.manager.loggerDict.values())
        self._loggers = [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]

    def __del__(self) -> None:
        for logger in self._loggers:
            logger.handlers, logger.filters = [], []


def release_loggers_last() -> None:
    """Call at exit. Python clears `sys` after all other modules, and then collects what has become free."""
    if threading.active_count() > 1 and _NAME not in vars(sys):
        setattr(sys, _NAME, _Loggers())
