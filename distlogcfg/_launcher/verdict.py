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
from collections.abc import Iterable, Sequence
from typing import Any

from .._common.levels import lookup
from .._identity.identity import Identity
from .._plan.resolve import resolve
from .._profile.profile import Profile
from .._records.content import own_record
from .._records.redaction.redactor import Redactor
from .._sinks import last_words
from .._sinks.emitter import Emitter
from . import run_notes

_READ = (  # Python's own modules come first, since a script's folder may have files of their names
    "import sys; sys.path[:] = filter(None, sys.path + sys.argv[1:]); "
    "from distlogcfg._reader.verdict_process import main; main()"
)
_HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_READ_TIMEOUT, _SEND_TIMEOUT = 15.0, 2.0
"""Seconds that the reader may take, even on a busy node, and that a handler's server may take."""
_LAST_PRINTS = "_distlog_last_prints"
"""The attribute in which a verdict's record brings the last prints of a rank that could not show them."""


def give(emitter: Emitter, profile: Profile) -> None:
    """Works out the verdict and shows it, unless a `run` above this process will.

    Call when the job has failed.
    """
    plan = emitter.plan
    if plan.run_dir and not run_notes.is_watched_from_above(plan):
        for record in ask([plan.run_dir], True, plan.redact).values():
            announce(emitter, profile, record)


def ask(
    folders: Sequence[str], has_failed: bool, redact: Iterable[str] | None
) -> dict[str, logging.LogRecord]:
    """Has the reader work out the verdicts, and returns a record for each of these runs that failed.

    With `has_failed`, this process saw a failure, so there is a record even if the reader gives no answer.
    `redact` has the plan's patterns, since a verdict may quote native lines that nothing has masked.
    """
    trouble = ""
    try:
        answer = subprocess.run(
            [sys.executable, "-S", "-c", _READ, *filter(None, sys.path), _HOME],
            input=json.dumps([folders, has_failed]).encode(),
            capture_output=True,
            timeout=_READ_TIMEOUT,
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


def record_of(
    folder: str, headline: str, last_prints: Sequence[dict[str, Any]] = (), **facts: Any
) -> logging.LogRecord:
    fields = {_LAST_PRINTS: last_prints}
    return own_record(
        "distlogcfg", logging.ERROR, headline, fields=fields, event="verdict", folder=folder, **facts
    )


def announce(emitter: Emitter, profile: Profile, record: logging.LogRecord) -> None:
    """Gives the verdict to every output, the console first since another handler may be slow.

    Meanwhile new sockets time out, since a stock `HTTPHandler` would wait for its server for ever.
    """
    if prints := record.__dict__.pop(_LAST_PRINTS):
        _show_last_prints(emitter, profile, prints)
    timeout_before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_SEND_TIMEOUT)
    try:
        for output in sorted(emitter.outputs.all, key=lambda output: not output.is_console):
            if record.levelno >= output.level:
                output.sink.take(record)
    finally:
        socket.setdefaulttimeout(timeout_before)


def _show_last_prints(emitter: Emitter, profile: Profile, prints: list[dict[str, Any]]) -> None:
    """Shows the last prints from a dead rank's file, if its profile had hidden them."""
    speaker = Identity(*(prints[0][name] for name in ("rank", "local_rank", "world_size", "host", "pid")))
    plan = resolve(profile, speaker, None)
    if plan.logs_prints and plan.last_lines and lookup(plan.console, "stdout").value > logging.INFO:
        lines = [
            (record["created"], "stdout", logging.INFO, record["message"], ("stdout", 0))
            for record in prints[-plan.last_lines :]
        ]
        last_words.show(
            lines,
            "died",
            [output.sink for output in emitter.outputs.consoles],
            emitter.console_dedup_store,
            speaker,
        )
