"""Tells stock code, which is logging's own, from the program's."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from types import FunctionType
from typing import Any

# logging's own lock, which is private. A refresh can begin while `isEnabledFor` holds it, so a
# second lock could deadlock against it; and logging makes this one safe across a fork.
logging_lock: Any = getattr(logging, "_lock", None) or threading.RLock()

Function = Callable[..., Any]

PATCHES = "logging.distlogcfg"
"""The module name in the frames of our patches for logging's methods."""

_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_REAL_CLOCKS = time.time, time.time_ns


def is_clock_replaced() -> bool:
    """Whether a test has mocked the clock. The mock may hold a list of values, and we must not use one up."""
    return (time.time, time.time_ns) != _REAL_CLOCKS


def is_ours(path: str) -> bool:
    """Whether a source file is part of distlogcfg."""
    return path.startswith(_OUR_FOLDER)


def without_undone(function: Any) -> Any:
    """Unwraps the patches of ours that `reset()` has turned off and could not remove."""
    while function is not None and getattr(function, "_distlog_undone", None) is function:
        function = vars(function)["__wrapped__"]
    return function


def module_of(method: object) -> str:
    """The name of the module whose code a method runs. Our own patches are looked through."""
    function = getattr(method, "__func__", method)
    while isinstance(function, FunctionType) and is_ours(function.__code__.co_filename):
        if "__wrapped__" not in vars(function):
            return "distlogcfg"
        function = vars(function)["__wrapped__"]
    return str(getattr(function, "__globals__", {}).get("__name__"))


def is_stock(method: object) -> bool:
    """Whether it is one of the logging module's own functions, or our patch for one."""
    return module_of(method) == "logging"


def stock_level(logger: logging.Logger | None) -> int:
    """The logger's effective level without a profile."""
    while logger and not logger.level:
        logger = logger.parent
    return logger.level if logger else logging.NOTSET
