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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

from .._records.content import own_record
from .._records.redact import Redactor
from .._sinks.emit import Emitter

_READ = "import sys; sys.path[:] = sys.argv[1:]; from distlogcfg._cli.verdict import main; main()"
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


def ask(
    folders: Sequence[str], deadline: float, has_failed: bool, redact: Iterable[str] | None
) -> dict[str, logging.LogRecord]:
    """The verdict on each of these runs that failed, as a record.

    `has_failed` says that this process saw a failure. Then it says so even if the reader gives no answer.
    `redact` is the plan's. A verdict may quote native lines from the console, which are not masked.
    """
    seconds, trouble = max(deadline - monotonic(), 0), ""
    try:
        answer = subprocess.run(
            [sys.executable, "-S", "-c", _READ, *filter(None, sys.path), _HOME],
            input=json.dumps([folders, seconds, has_failed]).encode(),
            capture_output=True,
            timeout=seconds,
            check=True,
        ).stdout
    except subprocess.TimeoutExpired as error:
        answer, trouble = error.stdout or b"", "would take too long"
    except (subprocess.SubprocessError, OSError):
        answer, trouble = b"", "failed"
    found: dict[str, dict[str, Any]] = dict(map(json.loads, answer.split(b"\n")[:-1]))
    for facts in found.values() if redact is not None else ():
        mask = Redactor(redact or ()).text
        facts.update(headline=mask(facts["headline"]), evidence=list(map(mask, facts["evidence"])))
    if trouble and has_failed and not found:
        found[folders[-1]] = {
            "headline": f"The job failed. Reading its logs here {trouble}.",
            "advice": f"Run `distlogcfg report {shlex.quote(folders[-1])}`.",
        }
    return {folder: record_of(folder, **found[folder]) for folder in folders if folder in found}


def record_of(folder: str, headline: str, **facts: Any) -> logging.LogRecord:
    return own_record("distlogcfg", logging.ERROR, headline, event="verdict", folder=folder, **facts)


def announce(emitter: Emitter, record: logging.LogRecord) -> None:
    """Gives the verdict to every output. The console gets it first, as another handler may be slow."""
    for output in sorted(emitter.outputs.all, key=lambda output: not output.is_console):
        if record.levelno >= output.level:
            output.sink.take(record)
