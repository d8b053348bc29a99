"""Reads what /proc says about a process. Each function raises `OSError` if it has gone."""

import os
from typing import NamedTuple


class Stat(NamedTuple):
    """From `/proc/PID/stat`. Times are in clock ticks."""

    state: str
    parent: int
    cpu_ticks: int
    """Its own, and those of the children that it has waited for."""
    started_at: int
    """Counted from the host's boot."""


def read_proc(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read())


def stat_of(pid: int) -> Stat:
    fields = read_proc(pid, "stat").rpartition(")")[2].split()  # the name before them can hold anything
    return Stat(fields[0], int(fields[1]), sum(map(int, fields[11:15])), int(fields[19]))
