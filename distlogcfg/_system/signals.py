"""Keeps our `except` clauses from swallowing what the program's signal handlers raise.

Python runs a signal handler between two bytecodes of whatever the main thread is doing, which may be our
code. A SIGALRM handler raises TimeoutError there, and torch's SIGCHLD handler reports a dead worker.
"""

import _signal  # type: ignore[import-not-found]
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import FrameType
from typing import Any, TypeVar

_Error = TypeVar("_Error", bound=Exception)


def unless_from_signal(*kinds: type[_Error]) -> tuple[type[_Error], ...]:
    """For `except unless_from_signal(OSError):`. It matches nothing if a signal handler raised the error.

    A frame of the traceback counts as a signal handler's if its function is installed as one, or if it was
    given the frame above it as an argument, as every handler is.
    """
    entry = sys.exc_info()[2]
    while entry and entry.tb_next:
        interrupted, entry = entry.tb_frame, entry.tb_next
        code, variables = entry.tb_frame.f_code, entry.tb_frame.f_locals
        arguments = [variables.get(name) for name in code.co_varnames[: code.co_argcount + 1]]
        arguments += arguments[-1] if arguments and type(arguments[-1]) is tuple else ()
        if any(argument is interrupted for argument in arguments) or any(
            _runs(number, code) for number in range(1, _signal.NSIG)
        ):
            return ()
    return kinds


class quietly(suppress):
    """Like `contextlib.suppress`, but lets through what a signal handler raised."""

    def __exit__(self, kind: Any, *rest: Any) -> bool:
        return bool(kind and unless_from_signal(kind) and super().__exit__(kind, *rest))


def is_in_handler(frame: FrameType | None, up_to: str) -> bool:
    """Whether a signal handler is running, between this frame and the first one of the module `up_to`."""
    handlers = [number for number in range(1, _signal.NSIG) if callable(_signal.getsignal(number))]
    while frame and frame.f_globals.get("__name__") != up_to:
        if any(_runs(number, frame.f_code) for number in handlers):
            return True
        frame = frame.f_back
    return False


def is_sigterm_handler_among(frames: Iterable[tuple[FrameType, int]]) -> bool:
    """Whether one of these frames, from `traceback.walk_tb` or `walk_stack`, is the SIGTERM handler's."""
    return any(_runs(_signal.SIGTERM, frame.f_code) for frame, _ in frames)


def _runs(number: int, code: object) -> bool:
    """Whether this code is that of the signal's Python handler."""
    handler = _signal.getsignal(number)
    handler = getattr(handler, "func", handler)  # a partial
    return callable(handler) and code in (
        getattr(function, "__code__", None) for function in (handler, handler.__call__)
    )
