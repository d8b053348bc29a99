"""Runs fresh processes in turn, so that a slow minute of the machine falls on all alike."""

import os
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

Rows = Iterator[Sequence[str]]
"""A table's headings, and then its rows."""
PROGRAMS = Path(__file__).with_name("programs")


class Run(NamedTuple):
    seconds: float
    peak_mb: float
    stdout: str


def scrubbed() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(("DISTLOG_", "PYTHON"))}


def run(
    *command: object, variables: Mapping[str, str] = {}, codes: Sequence[int] = (0,), **streams: Any
) -> Run:
    streams.setdefault("stdout", subprocess.PIPE)
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), env={**scrubbed(), **variables}, **streams) as process:
        stdout = process.stdout.read().decode() if process.stdout else ""
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    if process.returncode not in codes:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Run(seconds, usage.ru_maxrss / 1024, stdout)


def best_of(rounds: int, cases: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Each case's lowest cost, since noise only ever adds to it."""
    results = [{name: case() for name, case in cases.items()} for _ in range(rounds)]
    return {name: min(result[name] for result in results) for name in cases}
