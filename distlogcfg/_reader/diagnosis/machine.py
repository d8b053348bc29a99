"""The one part of a diagnosis that looks at the reader's own machine: its clock, processes and files."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Callable, Container
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from ..._common.times import seconds_of
from ..._system.mounts import mount_of
from ..._system.proc import stat_of
from .processes import Process

RECENT = 600.0
"""Seconds of silence after which a rank without a heartbeat, on another host, no longer counts as running."""
_NFS_CACHE = 60.0
"""Seconds for which an NFS client may by default miss a change to a file."""


class Presence(Enum):
    RUNS = auto()
    STOPPED = auto()
    """By a signal or a debugger."""
    GONE = auto()
    ELSEWHERE = auto()
    """It is on another host, where we cannot look."""

    @property
    def is_here(self) -> bool:
        return self in (Presence.RUNS, Presence.STOPPED)


class Machine(NamedTuple):
    """What the reader knows apart from the logs."""

    now: float
    presence_of: Callable[[str | None, int | None, str], Presence]
    silence_of: Callable[[Process, float], float]
    unread: Container[int] = ()
    """The ranks whose files exist, or may exist, but were not given."""
    is_job_ending: bool = False
    """Whether the job is ending on this host at this moment. It may not yet have ended on the others."""


def this_machine(unread: Container[int] = (), is_job_ending: bool = False) -> Machine:
    return Machine(time.time(), presence_of, silence_of, unread, is_job_ending)


def period_of(live: object) -> float:
    """The seconds between heartbeats, from a start record's `live`. 0 if there are none."""
    period = live.get("heartbeat") if isinstance(live, dict) else None
    return period if isinstance(period, (int, float)) and period > 0 else 0


def longest_silence(live: object) -> float:
    """Seconds of silence after which a rank no longer counts as running: three heartbeats, and a little."""
    period = period_of(live)
    return 3 * period + max(period / 2, 1) if period else RECENT


def silence_of(process: Process, now: float) -> float:
    """For how many seconds a process has surely written nothing.

    Its host's clock may differ from ours, so this goes by its file's time, which the file server gives. That
    time says nothing if the file is a copy, which shows by having the same time as its folder.
    """
    last_record_at = seconds_of(process.last)
    with suppress(OSError):
        folder = os.path.dirname(process.path) or "."
        written = os.path.getmtime(process.path)
        is_copy = abs(written - os.path.getmtime(folder)) < 1
        return now - (min(last_record_at, written) if is_copy else written) - cache_delay(folder)
    return now - last_record_at


@lru_cache(64)
def cache_delay(folder: str) -> float:
    return _NFS_CACHE if mount_of(folder).kind.startswith("nfs") else 0


def presence_of(host: str | None, pid: int | None, since: str) -> Presence:
    """Whether a process still runs on this host.

    `since` is a time at which it was running. A process with its pid that started later is another one.
    """
    if host != socket.gethostname():
        return Presence.ELSEWHERE
    if not (since and pid and 0 < pid < 2**31):
        return Presence.GONE
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return Presence.GONE
    except PermissionError:
        pass  # another user's
    try:
        stat = stat_of(pid)
    except OSError:
        return Presence.RUNS  # there is no /proc
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - stat.started_at / os.sysconf("SC_CLK_TCK")
    if stat.state == "Z" or time.time() - age > seconds_of(since) + 1:
        return Presence.GONE
    return Presence.STOPPED if stat.state in "Tt" else Presence.RUNS
