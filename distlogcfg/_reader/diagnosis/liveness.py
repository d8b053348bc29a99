"""The one part of a diagnosis that looks at this machine."""

import os
import socket
import time
from contextlib import suppress
from functools import lru_cache

from ..._identity.proc import stat_of
from ..._lines.times import seconds_of
from ..._mounts import mount_of
from .process_log import ProcessLog

RECENT = 600.0
"""Seconds of silence after which a rank without a heartbeat, on another host, no longer counts as running."""
_NFS_CACHE = 60.0
"""Seconds for which an NFS client may by default miss a change to a file."""


def period_of(live: object) -> float:
    """The seconds between heartbeats, from a start record's `live`. 0 if there are none."""
    period = live.get("heartbeat") if isinstance(live, dict) else None
    return period if isinstance(period, (int, float)) and period > 0 else 0


def patience_for(live: object) -> float:
    """Three beats may be missed. The last may be late by a little."""
    period = period_of(live)
    return 3 * period + max(period / 2, 1) if period else RECENT


def silence_of(process: ProcessLog, now: float) -> float:
    """For how many seconds it has surely written nothing.

    Its host's clock may differ from ours, so the time of its file counts, which the file server gives. A copy
    is written together with its folder, and its time says nothing.
    """
    heard = seconds_of(process.last)
    with suppress(OSError):
        folder = os.path.dirname(process.path) or "."
        written = os.path.getmtime(process.path)
        is_copy = abs(written - os.path.getmtime(folder)) < 1
        return now - (min(heard, written) if is_copy else written) - cache_delay(folder)
    return now - heard


@lru_cache(64)
def cache_delay(folder: str) -> float:
    return _NFS_CACHE if mount_of(folder).kind.startswith("nfs") else 0


def is_alive(process: ProcessLog) -> bool:
    return process.host == socket.gethostname() and is_running(process.pid, process.first)


def is_running(pid: int | None, since: str) -> bool:
    """Where there is a /proc, a process with the pid that started later is another."""
    if not (since and pid and 0 < pid < 2**31):
        return False
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # another user's
    try:
        stat = stat_of(pid)
    except OSError:
        return True
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - stat.started_at / os.sysconf("SC_CLK_TCK")
    return stat.state != "Z" and time.time() - age <= seconds_of(since) + 1
