"""Samples this process's stacks, and the exception that it is handling, as plain data.

It reads no local variable.

A frame holds the program's local variables, and an exception holds frames. While we refer to one, a tensor
stays allocated and a file stays open after its function has returned. So neither is ever put in a variable
here: iterators that are written in C reduce them to plain data, and no other thread runs meanwhile.

The private names here are `sys._current_frames` and `sys._current_exceptions`.
"""

from __future__ import annotations

import dis
import gc
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import accumulate, chain, repeat, starmap, takewhile
from operator import attrgetter, is_not, itemgetter, methodcaller
from types import CodeType
from typing import Any, NamedTuple

from .._common.stack_frames import (
    Frame,
    PlaceKind,
    innermost_and_own,
    is_in_collective,
    is_in_loader,
    outside_wait,
    own_frame,
    thread_text,
    waits_for_thread,
)

_MAX_FRAMES, _MAX_THREADS = 100, 16
_LONGEST_MESSAGE = 2000


_DEVICE_SYNCS = frozenset(
    {"item", "tolist", "numpy", "cpu", "cuda", "to", "nonzero", "float", "synchronize", "_cuda_synchronize"}
)
"""What makes the host wait for a GPU, when it is used on a tensor there."""
_WRAPPED_SYNCS = ("item", "synchronize")
_FILE_LOCKS = frozenset({"flock", "lockf"})


class StackSample(NamedTuple):
    """Where a thread was at one moment."""

    stack: tuple[Frame, ...] = ()
    names: frozenset[str] = frozenset()
    """The variables and attributes that its innermost line uses.

    A call into C, such as `loss.item()`, has no frame of its own, and shows only here.
    """

    @property
    def kind(self) -> PlaceKind:
        if is_in_loader(self.stack):
            return "loader"
        is_in_backward = any("torch/autograd/" in file for file, _, _ in self.stack[:1])
        if is_in_backward or is_in_collective(self.stack) or self.names & {"wait", "wait_tensor"}:
            return "collective"
        is_wrapped = any(function in _WRAPPED_SYNCS for _, _, function in self.stack)
        return "device" if is_wrapped or self.names & _DEVICE_SYNCS else "own"

    @property
    def outside_wait(self) -> str:
        """Names what it waits for outside the process groups, such as another rank's file lock."""
        if self.names & _FILE_LOCKS:
            return "a file lock"
        if self.names & {"wait", "get"} and any("store" in name.lower() for name in self.names):
            return "a store"
        return outside_wait(self.stack)


@lru_cache(1024)
def names_by_line(code: CodeType) -> dict[int, frozenset[str]]:
    """The variables and attributes that each line of a function uses, from its bytecode."""
    names: dict[int, set[str]] = defaultdict(set)
    starts, line = dict(dis.findlinestarts(code)), 0
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opname.startswith("LOAD_") and instruction.opcode not in dis.hasconst:
            used = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
            names[line].update(name for name in used if isinstance(name, str))
    return {line: frozenset(used_there) for line, used_there in names.items()}


class ThreadInfo(NamedTuple):
    """What we keep of a `Thread`, whose attributes may be the program's data."""

    ident: int
    native_id: int | None
    name: str
    daemon: bool

    @classmethod
    def of(cls, thread: threading.Thread) -> ThreadInfo:
        # After `os.fork()`, older Pythons leave the parent's id on the main thread.
        native_id = os.getpid() if thread is threading.main_thread() else thread.native_id
        return cls(thread.ident or 0, native_id, thread.name, thread.daemon)


def main_thread() -> ThreadInfo:
    return ThreadInfo.of(threading.main_thread())


def _entry_of(thread: ThreadInfo, table: Callable[[], dict[int, Any]]) -> Iterator[Any]:
    """An iterator with one item, `table().get(thread.ident)`. It calls `table` only when it is run."""
    return map(dict.get, starmap(table, [()]), [thread.ident])


def _run_in_one_step(iterator: Iterator[Any]) -> list[Any]:
    """Returns the items of an iterator that is written in C. No Python code runs before it is exhausted."""
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return list(iterator)
    # An older Python may collect garbage at any allocation. That runs finalizers, and in 3.11 can deadlock.
    try:
        steps: tuple[Callable[[], Any], ...] = gc.disable, partial(list, iterator), gc.enable
        items: list[Any] = list(map(methodcaller("__call__"), steps))[1]
    except Exception:
        gc.enable()
        raise
    return items


def sample_stack(thread: ThreadInfo) -> StackSample:
    innermost = _entry_of(thread, sys._current_frames)
    frames = accumulate(chain(innermost, repeat("f_back")), getattr)  # frame, frame.f_back, and so on
    places = _run_in_one_step(map(attrgetter("f_code", "f_lineno"), takewhile(bool, frames)))
    if not places:
        return StackSample()
    stack = [(code.co_filename, str(line or 0), code.co_name) for code, line in places]
    code, line = places[0]
    names = names_by_line(code).get(line, frozenset())
    return StackSample(tuple(innermost_and_own(stack, _MAX_FRAMES)[: 2 * _MAX_FRAMES]), names)


def program() -> tuple[ThreadInfo, StackSample]:
    """Finds the thread that runs the program's code, and samples its stack.

    That is the main thread, unless it only waits for another, or runs nothing but a framework's code as under
    Ray.
    """
    main = main_thread()
    sample = sample_stack(main)
    if own_frame(sample.stack) and not waits_for_thread(sample.stack):
        return main, sample
    others = [(thread, sample_stack(thread)) for thread in _other_threads(main)]
    own = [(thread, where) for thread, where in others if own_frame(where.stack)]
    # A program's helpers are mostly daemons, and are started by the thread that does the work.
    return min(own, key=lambda pair: pair[0].daemon, default=(main, sample))


def _other_threads(thread: ThreadInfo) -> list[ThreadInfo]:
    """Returns the program's other threads, in the order in which they were started."""
    skipped = thread.ident, threading.get_ident()
    others = [ThreadInfo.of(other) for other in threading.enumerate() if other.ident not in skipped]
    return others[:_MAX_THREADS]


def dump(thread: ThreadInfo, stack: tuple[Frame, ...]) -> str:
    """All stacks in faulthandler's form, with the given one last."""
    stacks = [(other.name, sample_stack(other).stack) for other in _other_threads(thread)]
    return "\n".join(thread_text(name, frames) for name, frames in [*stacks, (thread.name, stack)])


def exception_of(thread: ThreadInfo) -> str:
    """Describes the exception whose `except`, `finally` or `__exit__` a thread is in. Empty for none."""
    errors = _entry_of(thread, sys._current_exceptions)
    if sys.version_info < (3, 12):  # the entry is a triple, as from `sys.exc_info`
        errors = map(itemgetter(1), filter(None, errors))
    errors = filter(partial(is_not, None), errors)
    found = _run_in_one_step(map(attrgetter("__class__.__name__", "args"), errors))
    if not found:
        return ""
    [(name, arguments)] = found
    # To format any other argument could run the program's code, or read from a GPU.
    plain = [argument for argument in arguments if type(argument) in (str, int, float)]
    message = ", ".join(map(str, plain))[:_LONGEST_MESSAGE].partition("\n")[0]
    return f"{name}: {message}".removesuffix(": ")
