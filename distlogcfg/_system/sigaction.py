"""The signal handlers that native code has installed, which Python's `signal` module cannot see.

A JVM handles SIGSEGV as part of its normal work, and dies if faulthandler takes the signal or gives it back.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping

_sigaction = ctypes.CDLL(None).sigaction


def _read(number: int) -> ctypes.Array[ctypes.c_void_p]:
    """Reads a signal's present action.

    A `struct sigaction`. Its first member is the handler, and it is no larger than this anywhere.
    """
    action = (ctypes.c_void_p * 64)()
    _sigaction(number, None, action)
    return action


def handler_of(number: int) -> int:
    """The handler's address, or 0 for the default action."""
    return _read(number)[0] or 0


def replaced(ours: Mapping[int, int]) -> list[int]:
    return [number for number, handler in ours.items() if handler_of(number) != handler]


def remove(ours: Mapping[int, int], removal: Callable[[], object]) -> None:
    """Removes faulthandler's handlers, and leaves everybody else's. faulthandler restores what it found,
    whatever came since. So what came since is put back."""
    later_actions = {number: _read(number) for number in replaced(ours)}
    removal()
    for number, action in later_actions.items():
        _sigaction(number, action, None)
