"""How much memory a rank and its workers have, and how much is left where they run. All in MB."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic, thread_time

from . import workers

_MB = 1_000_000
_BUDGET, _NEGLIGIBLE = 0.001, 0.05
"""Measuring shared pages makes the kernel walk all of a process's pages.

Beyond `_NEGLIGIBLE` seconds at a time, it gets this share of a core.
"""
_CGROUPS = {
    "": ("", "memory.max", ("anon", "shmem")),
    "memory": ("memory", "memory.limit_in_bytes", ("total_rss", "total_shmem")),
}
"""For cgroups of version 2 and 1: the folder, the file of the limit, and the kinds of memory that cannot be
reclaimed."""


class Memory:
    def __init__(self) -> None:
        self._due = 0.0
        self._unshared = {"rank": 1.0, "workers": 1.0}
        """What part of their resident memory was their own share, when that was last measured."""

    def figures(self) -> dict[str, int | str]:
        found: dict[str, int | str] = {}
        with suppress(OSError, ValueError, KeyError):
            pids = {"rank": [os.getpid()], "workers": workers.pids()}
            is_due, began = monotonic() >= self._due, thread_time()
            for name, own in pids.items():
                resident = sum(_kilobytes(pid, "status", "VmRSS") for pid in own)
                if is_due and (share := sum(_kilobytes(pid, "smaps_rollup", "Pss") for pid in own)):
                    self._unshared[name] = share / max(resident, 1)
                found[name] = int(resident * self._unshared[name] * 1024 / _MB)
            if is_due:
                self._due = monotonic() + max(thread_time() - began - _NEGLIGIBLE, 0) / _BUDGET
            found.update(room())
        return found


def room(root: Path = Path("/")) -> dict[str, int | str]:
    """`used` and `limit` of whichever has the least room left: the host, or a cgroup that holds the rank."""
    host = _numbers(root / "proc/meminfo")
    total, free = host["MemTotal"] * 1024, host["MemAvailable"] * 1024
    limits = [(total - free, total, "host"), *(cgroup for cgroup in _cgroups(root) if cgroup[1] < total)]
    used, limit, of = min(limits, key=lambda limit: limit[1] - limit[0])
    return {"used": used // _MB, "limit": limit // _MB, "of": of}


def _kilobytes(pid: int, file: str, key: str) -> int:
    try:
        return _numbers(Path(f"/proc/{pid}/{file}")).get(key, 0)
    except OSError:
        return 0  # it has ended


def _cgroups(root: Path) -> Iterator[tuple[int, int, str]]:
    """Yields the use and the limit of each cgroup that holds this process.

    Slurm sets the limit some levels above the task, and a container sees only the end of its path, so every
    level is tried.
    """
    for controllers, path in re.findall(r"(?m)^\d+:(.*?):/(.*)$", (root / "proc/self/cgroup").read_text()):
        for name in _CGROUPS.keys() & controllers.split(","):
            mount, limit_file, kept = _CGROUPS[name]
            for level in (Path(path), *Path(path).parents):
                folder = root / "sys/fs/cgroup" / mount / level
                with suppress(OSError, ValueError):  # it is not mounted here, or has no limit
                    limit, use = int((folder / limit_file).read_text()), _numbers(folder / "memory.stat")
                    yield sum(use.get(key, 0) for key in kept), limit, "cgroup"


def _numbers(path: Path) -> dict[str, int]:
    return {
        name: int(value)
        for name, value in re.findall(r"(?m)^(\w+):?\s+(\d+)", path.read_text(errors="replace"))
    }
