"""This process's stacks, and the exception on its way out. It reads no local variable.

The private names here are `sys._current_frames` and `sys._current_exceptions`.
"""

from __future__ import annotations

import gc
import operator
import sys
import threading
from collections.abc import Callable
from threading import Thread
from types import FrameType
from typing import Any

from .._waits.frames import Frame, innermost_and_own, own_frame, thread_text, waits_for_thread
from .standing import Standing, names_by_line

_MOST_FRAMES, _MOST_THREADS = 100, 16
_LONGEST_MESSAGE = 2000


def _of_threads(ask: Callable[[], dict[int, Any]]) -> dict[int, Any]:
    if sys.version_info[:2] == (3, 11) and gc.isenabled():
        # Python 3.11 can deadlock if it collects garbage inside this call. No other thread runs in between.
        return list(map(operator.call, (gc.disable, ask, gc.enable)))[1]  # type: ignore
    return ask()


def _standing(frame: FrameType | None) -> Standing:
    if frame is None:
        return Standing()
    names, stack = names_by_line(frame.f_code).get(frame.f_lineno, frozenset()), []
    while frame is not None:
        stack.append((frame.f_code.co_filename, str(frame.f_lineno or 0), frame.f_code.co_name))
        frame = frame.f_back
    return Standing(tuple(innermost_and_own(stack, _MOST_FRAMES)[: 2 * _MOST_FRAMES]), names)


def main_stack() -> tuple[Frame, ...]:
    return _standing(_of_threads(sys._current_frames).get(threading.main_thread().ident or 0)).stack


def program() -> tuple[Thread, Standing]:
    """The thread that runs the program's code, and where it stands.

    That is the main thread, unless it only waits for another, or runs a framework's code alone as under Ray.
    """
    frames, main = _of_threads(sys._current_frames), threading.main_thread()
    standing = _standing(frames.get(main.ident or 0))
    if own_frame(standing.stack) and not waits_for_thread(standing.stack):
        return main, standing
    others = [(thread, _standing(frames.get(thread.ident or 0))) for thread in _other_threads(main)]
    own = [(thread, where) for thread, where in others if own_frame(where.stack)]
    # A program's helpers are mostly daemons, and are started by the thread that does the work.
    return min(own, key=lambda pair: pair[0].daemon, default=(main, standing))


def _other_threads(thread: Thread) -> list[Thread]:
    """Returns the program's other threads. In the order in which they were started, without our own."""
    skipped = thread.ident, threading.get_ident()
    return [other for other in threading.enumerate() if other.ident not in skipped][:_MOST_THREADS]


def dump(thread: Thread, stack: tuple[Frame, ...]) -> str:
    """All stacks in faulthandler's form, with the given one last."""
    frames = _of_threads(sys._current_frames)
    stacks = [(other.name, _standing(frames.get(other.ident or 0)).stack) for other in _other_threads(thread)]
    return "\n".join(thread_text(name, own) for name, own in [*stacks, (thread.name, stack)])


def exception_of(thread: Thread) -> str:
    """Describes the exception that a thread is handling.

    The one whose `except`, `finally` or `__exit__` the thread is in. Empty if there is none.
    """
    found = _of_threads(sys._current_exceptions).get(thread.ident or 0)
    error = found[1] if isinstance(found, tuple) else found
    if error is None:
        return ""
    # To format any other argument could run the program's code, or read from a GPU.
    plain = [argument for argument in error.args if type(argument) in (str, int, float)]
    message = ", ".join(map(str, plain))[:_LONGEST_MESSAGE].partition("\n")[0]
    return f"{type(error).__name__}: {message}".removesuffix(": ")
