"""Reads and restores the signal handlers of native code, which Python's `signal` module cannot see.

A JVM, for one, handles SIGSEGV as part of its normal work, and dies if its handler is replaced. So
`stack_dumps.py` checks `handler_of` before it turns faulthandler on, and uses `keep_later_handlers` to turn
that off.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping

_sigaction = ctypes.CDLL(None).sigaction


def _read(number: int) -> ctypes.Array[ctypes.c_void_p]:
    """Returns the signal's `struct sigaction`, in a buffer that is large enough on any system.

    It begins with the handler.
    """
    action = (ctypes.c_void_p * 64)()
    _sigaction(number, None, action)
    return action


def handler_of(number: int) -> int:
    """The handler's address, or 0 for the default action."""
    return _read(number)[0] or 0


def replaced(installed: Mapping[int, int]) -> list[int]:
    """The signals whose handler has changed.

    `installed` has the address of faulthandler's for each signal.
    """
    return [number for number, handler in installed.items() if handler_of(number) != handler]


def keep_later_handlers(installed: Mapping[int, int], uninstall: Callable[[], object]) -> None:
    """Calls `uninstall`, which turns faulthandler off, and keeps the handlers that others have installed
    since.

    faulthandler would overwrite those with the handlers that it found at its start.
    """
    later_actions = {number: _read(number) for number in replaced(installed)}
    uninstall()
    for number, action in later_actions.items():
        _sigaction(number, action, None)
