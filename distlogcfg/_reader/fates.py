"""How one rank ended, and where it stood."""

import logging
import os
import re
import time
from typing import Literal, NamedTuple

from .lives import Life
from .record import Record, event_of, level_number, seconds_of

_DISTRIBUTED = re.compile(r"gloo|nccl|c10d|torch[./]distributed|TCPStore|Dist\w+Error", re.IGNORECASE)
_TIMEOUT = re.compile(r"timed out|timeout|monitoredBarrier", re.IGNORECASE)
_PEER_GONE = re.compile(
    r"connection (reset|closed|refused)|broken pipe|read error|failed to recv|remote process exited"
    r"|ncclRemoteError|communicator was aborted|dump signal"
    r"|take the entire process down",
    re.IGNORECASE,
)
_ALWAYS_FOLLOWS = re.compile(
    r"Connection closed by peer|Watchdog caught collective|SignalException|ChildFailedError"
    r"|Process(Raised|Exited)Exception|killed by signal: Terminated",
    re.IGNORECASE,
)
_FRAME = re.compile(r'File "([^"]*)", line (\d+),? in (\S+)')

Kind = Literal["failed", "followed", "terminated", "exited", "vanished", "running", "unknown"]


class Fate(NamedTuple):
    """`failed` is by a fault of its own, and `followed` by another rank's."""

    kind: Kind
    evidence: Record | None = None


def detail(record: Record) -> str:
    """The traceback or the stack."""
    exception = record.get("exception")
    return str((exception.get("traceback") if isinstance(exception, dict) else record.get("stack")) or "")


def _claim(record: Record) -> str:
    exception = record.get("exception")
    named = f"{exception.get('type')}: {exception.get('message')}" if isinstance(exception, dict) else ""
    return f"{record['message']} {named}"[:5000]


def is_consequence(record: Record) -> bool:
    """A lost connection or a timeout counts only in torch's own communication: one to S3 is a cause."""
    if record["logger"] == "stack":
        # NCCL's watchdog aborts from a thread that runs no Python.
        return record["message"].endswith("Aborted") and "Current thread" not in detail(record)
    claim, files = _claim(record), " ".join(file for file, _, _ in frames(record)[:2])
    if _ALWAYS_FOLLOWS.search(claim):
        return True
    is_distributed = _DISTRIBUTED.search(f"{claim} {record['logger']} {record['caller']} {files}")
    return bool(is_distributed and (_PEER_GONE.search(claim) or _TIMEOUT.search(claim)))


def is_timeout(record: Record) -> bool:
    return record["logger"] == "stack" or bool(_TIMEOUT.search(_claim(record)))


def frames(record: Record) -> list[tuple[str, str, str]]:
    """File, line and function, innermost first. Of several threads, the current one or else the main."""
    text = detail(record)
    if record["logger"] != "stack":
        return _FRAME.findall(text.rpartition("Traceback (most recent")[2])[::-1]
    threads = re.split(r"(?m)^(?=\S.*most recent call first)", text)
    return _FRAME.findall(next((it for it in threads if it.startswith("Current")), threads[-1]))


def is_in_collective(record: Record) -> bool:
    return any("torch/distributed/" in file for file, _, _ in frames(record)[:2])


def place(record: Record) -> str:
    """The innermost frame, and the innermost of the program's own if that is another."""
    stack = frames(record)
    own = [it for it in stack if not re.search(r"site-packages|dist-packages|/lib/python3|^<", it[0])]
    shown = dict.fromkeys(stack[:1] + own[:1])
    return ", from ".join(f"{function} ({os.path.basename(file)}:{line})" for file, line, function in shown)


def is_fatal(record: Record, life: Life) -> bool:
    """Whether this error ended the rank's own process, as far as the records tell."""
    event, level, last = event_of(record), level_number(record["level"]), life.last_words
    if event.get("event") == "crash":
        return record["role"] in ("main", "launcher") and "thread" not in event
    if record["logger"] in ("stack", "c10"):
        return level >= logging.CRITICAL or (level >= logging.ERROR and is_consequence(record))
    if record["logger"] == "traceback":
        return life.rank is None or last is None or level_number(last["level"]) >= logging.WARNING
    return record is last and (level >= logging.CRITICAL or "exception" in record)


def fate_of(life: Life, is_archive: bool) -> Fate:
    fatal = [record for record in life.troubles if is_fatal(record, life)]
    if fatal:
        # What ended it first decides: a rank may abort while it shuts down after a peer's death.
        return Fate("followed" if is_consequence(fatal[0]) else "failed", fatal[0])
    if life.end:
        return Fate("exited", life.end)
    if dumps := [record for record in life.troubles if record["logger"] == "stack"]:
        return Fate("terminated", dumps[-1])
    if not (is_archive and life.start):
        return Fate("unknown")
    return Fate("running") if _is_alive(life) else Fate("vanished", life.last_words or life.start)


def _is_alive(life: Life) -> bool:
    """On this host only. A process with the pid that started after the rank did is another."""
    if life.host != os.uname().nodename or not life.first:
        return False
    try:
        with open(f"/proc/{life.pid}/stat") as file:
            state, *fields = file.read().rpartition(")")[2].split()
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[18]) / os.sysconf("SC_CLK_TCK")
        is_python = "python" in os.readlink(f"/proc/{life.pid}/exe")
    except (OSError, AttributeError):
        return False
    return state != "Z" and is_python and time.time() - age <= seconds_of(life.first) + 1
