"""Reads and restores the signal handlers of native code, which Python's `signal` module cannot see.

A JVM handles SIGSEGV as part of its normal work, and dies if faulthandler takes the signal or gives it back.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping

_sigaction = ctypes.CDLL(None).sigaction


def _read(number: int) -> ctypes.Array[ctypes.c_void_p]:
    """Returns the signal's `struct sigaction`.

    The handler is its first member, and 64 pointers hold it on any system.
    """
    action = (ctypes.c_void_p * 64)()
    _sigaction(number, None, action)
    return action


def handler_of(number: int) -> int:
    """The handler's address, or 0 for the default action."""
    return _read(number)[0] or 0


def replaced(ours: Mapping[int, int]) -> list[int]:
    """The signals whose handler is no longer the one in `ours`, which has an address for each signal."""
    return [number for number, handler in ours.items() if handler_of(number) != handler]


def remove(ours: Mapping[int, int], removal: Callable[[], object]) -> None:
    """Calls `removal` to uninstall faulthandler, and keeps the handlers that others have installed since.

    faulthandler would overwrite those with the handlers that it found at its start.
    """
    later_actions = {number: _read(number) for number in replaced(ours)}
    removal()
    for number, action in later_actions.items():
        _sigaction(number, action, None)
