"""Lets a rank see where its DataLoader workers stand.

Each worker has a thread that keeps its stack in a file in memory, which the rank reads through /proc. A
signal would not do: it interrupts the worker's system calls, and does not reach one that hangs in a file
system. `multiprocessing.process._children` is private. Without it, or without /proc, a rank knows of no
worker.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from .._common.stack_frames import place_in_loader, thread_text
from .._common.tracebacks import FRAME
from .._identity.console_files import file_id
from .._system import memory_files
from .._system.proc import stat_of
from . import stack_sample

PERIOD = 1.0
"""Seconds between two stacks that a worker publishes, at most."""
_NAME = "distlogcfg-stack"
_SIZE = 32_768


class Worker(NamedTuple):
    pid: int
    stack: str
    """Empty while the worker waits for the rank to ask for a batch."""
    cpu: float

    @property
    def place(self) -> str:
        return place_in_loader(FRAME.findall(self.stack))


class Publisher:
    """In a worker: keeps its stack where its rank can read it."""

    _descriptor, _written = 0, b""
    _file: object = None

    def publish(self) -> None:
        stack = stack_sample.sample_stack(stack_sample.main_thread()).stack
        is_idle = ("get", "_worker_loop") in pairwise(name for _, _, name in stack)
        text = b"" if is_idle else thread_text("MainThread", stack).encode(errors="replace")[:_SIZE]
        if not self._file or file_id(self._descriptor) != self._file:  # the program may have closed it
            self._descriptor, self._written = memory_files.create(_NAME), b""
            self._file = file_id(self._descriptor)
        if text != self._written:
            os.pwrite(self._descriptor, text + b"\0", 0)
            self._written = text


def pids() -> list[int]:
    children: set[Any] = getattr(sys.modules.get("multiprocessing.process"), "_children", set())
    return sorted(child.pid for child in children.copy())


def of_rank() -> list[Worker]:
    return [worker for pid in pids() for worker in _read(pid)]


def _read(pid: int) -> Iterator[Worker]:
    with suppress(OSError):
        for entry in list(os.scandir(f"/proc/{pid}/fd")):
            with suppress(FileNotFoundError):
                if memory_files.is_named(entry.path, _NAME):
                    with open(entry, "rb") as stack:
                        text = stack.read(_SIZE).partition(b"\0")[0].decode(errors="replace")
                    yield Worker(pid, text, stat_of(pid).cpu_ticks / os.sysconf("SC_CLK_TCK"))
                    return
