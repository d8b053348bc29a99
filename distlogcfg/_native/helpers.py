"""Starts the drain and the follower.

Each forks and lets its first process exit, so that the program does not get an extra child.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .._common.spools import PROGRESS
from .._identity.identity import Placement
from .._plan.plan import Plan
from .._system.signals import unless_from_signal

_FOLLOW = "import sys; sys.path[:] = sys.argv[1:]; from distlogcfg._native.follower import main; main()"
_DRAIN = os.path.join(os.path.dirname(__file__), "drain.py")
_LEAN = "-S", "-B", "-X", "no_debug_ranges"
"""Python's options for a helper: no start-up hooks, and as little memory as possible."""
_HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_TIMEOUT = 60.0
"""Seconds that a helper gets to start."""


class DedupSettings(NamedTuple):
    """What the follower needs to share the job's dedup store."""

    place: Placement
    token: str
    since: float = 0
    console_group: str = ""


class Spool(NamedTuple):
    path: str
    descriptor: int
    """Locked for as long as any process holds it, which tells the follower when to end."""
    pipe: int
    """The reading end of the pipe that leads to it. The rank holds it too, so that no write gets EPIPE."""
    console: int


class CannotStart(Exception):
    pass


def start_follower(plan: Plan, paths: Mapping[int, str], job: DedupSettings) -> int:
    """Starts the follower, and returns its pid.

    Descriptors 1 and 2 must still be the console; `paths` are their spools.
    """
    consoles = {
        number: os.dup(number)
        for number in (1, 2)
        if number in paths or plan.stream == ("stdout", "stderr")[number - 1]
    }
    try:
        orders = pickle.dumps((plan, dict(paths), consoles, tuple(job)))
        return _start(["-c", _FOLLOW, *filter(None, sys.path), _HOME], consoles.values(), orders)
    finally:
        for copy in consoles.values():
            os.close(copy)


def start_drain(spools: Iterable[Spool]) -> int:
    """Starts the drain, and returns its pid."""
    arguments, descriptors = [], list[int]()
    for spool in spools:
        arguments.append(f"{spool.pipe},{spool.descriptor},{spool.console},{spool.path}{PROGRESS}")
        descriptors += spool.pipe, spool.descriptor, spool.console
    return _start(["-I", _DRAIN, *arguments], descriptors, b"")


def _start(arguments: list[str], descriptors: Iterable[int], orders: bytes) -> int:
    try:
        started = subprocess.run(
            [sys.executable, *_LEAN, *arguments],
            input=orders,
            capture_output=True,
            pass_fds=list(descriptors),
            start_new_session=True,
            timeout=_TIMEOUT,
        )
    except unless_from_signal(OSError, subprocess.TimeoutExpired) as error:
        raise CannotStart(getattr(error, "strerror", None) or "it took too long") from None
    if not started.stdout.isdigit():
        raise CannotStart(
            started.stderr.decode(errors="replace").strip().rpartition("\n")[2] or "it gave no reason"
        )
    return int(started.stdout)


def is_alive(pid: int) -> bool:
    """Whether the process runs. A zombie does not count, and shows by having no descriptors."""
    return os.path.lexists(f"/proc/{pid}/fd/0")
