"""Ends a failed job's console with the first line of `report`.

The reader runs in a process of its own. So it can be given a deadline, and no fault of it reaches the job.
"""

from __future__ import annotations

import json
import logging
import os
import shlex
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import Any

from .._records.content import own_record
from .._sinks.emit import Emitter

_READ = (
    "import sys; sys.path[:] = sys.argv[4:]; from distlogcfg._cli.verdict import main; main(*sys.argv[1:4])"
)
_HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_FEW_RANKS, _MANY_RANKS = 64, 1024
_SHORTEST, _LONGEST = 2.0, 10.0
"""The seconds that a verdict may add to a job of few ranks, and to one of many."""
_FOR_WRITING = 0.15
"""The part of that time which is kept for writing the record."""


@contextmanager
def deadline_for(world_size: int) -> Iterator[float]:
    """Gives the time on the monotonic clock at which to stop waiting for the reader.

    Meanwhile new sockets time out, since a stock `HTTPHandler` would wait for its server for ever.
    """
    share = min(max((world_size - _FEW_RANKS) / (_MANY_RANKS - _FEW_RANKS), 0), 1)
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_SHORTEST)
    try:
        yield monotonic() + _SHORTEST + share * (_LONGEST - _SHORTEST) - _FOR_WRITING
    finally:
        socket.setdefaulttimeout(before)


def ask(folder: str, deadline: float, is_whole_job: bool) -> logging.LogRecord | None:
    """The verdict on a run, as a record. None if it did not fail.

    Unless this process has waited for the `is_whole_job`, ranks on other hosts may still be running.
    """
    seconds = max(deadline - monotonic(), 0)
    arguments = [folder, "whole" if is_whole_job else "node", str(seconds), *filter(None, sys.path), _HOME]
    try:
        answer = subprocess.run(
            [sys.executable, "-S", "-c", _READ, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            check=True,
        )
        facts: dict[str, Any] | None = json.loads(answer.stdout)
    except (subprocess.SubprocessError, OSError, ValueError) as error:
        why = "would take too long" if isinstance(error, subprocess.TimeoutExpired) else "failed"
        facts = {"headline": f"The job failed. Reading its logs here {why}."}
        facts["advice"] = f"Run `distlogcfg report {shlex.quote(folder)}`."
    if facts is None:
        return None
    headline = facts.pop("headline")
    return own_record("distlogcfg", logging.ERROR, headline, event="verdict", folder=folder, **facts)


def announce(emitter: Emitter, record: logging.LogRecord | None) -> None:
    """Gives the verdict to every output. The console gets it first, as another handler may be slow."""
    if record:
        for output in sorted(emitter.outputs.all, key=lambda output: not output.is_console):
            if record.levelno >= output.level:
                output.sink.take(record)
