"""Recognises the errors that only follow from another process's failure, or from a Ctrl-C."""

from __future__ import annotations

import logging
import re
from enum import Enum, auto

from .._common.tracebacks import CHAINED, HEADER, exception_from_text, without_frames
from .content import exception_of, message_of

DISTRIBUTED = r"(?i:gloo|nccl|c10d|torch[./]distributed|TCPStore|Dist\w+Error)"
"""What shows that an error comes from torch's own communication. A lost connection to S3 is the program's."""
LOST_PEER = (
    r"Connection closed by (?:remote )?peer|remote process exited|ncclRemoteError|communicator was aborted"
)
LOST_CONNECTION = (
    r"(?i:connection (?:was likely )?(?:reset|closed|refused)|broken pipe|read error|failed to recv)"
)
WORKER_TERMINATED = r"DataLoader worker .* killed by signal: (?:Terminated|Hangup|Interrupt)"
_LAUNCHERS = ("torch.distributed.elastic", "torch.multiprocessing.spawn")


class FollowOn(Enum):
    LOST_PEER = auto()
    INTERRUPT = auto()
    """Ctrl-C or another signal has reached the process."""
    STOP = auto()
    """A launcher stops the remaining ranks."""
    EXIT = auto()
    """torchrun says that a rank has exited with an error."""
    REPORT = auto()
    """A launcher raises an exception, because a rank has raised one."""
    DEATH = auto()
    """A launcher raises an exception, because a rank has ended in another way.

    That rank may have said nothing.
    """


def read_error(record: logging.LogRecord) -> tuple[str, FollowOn | None]:
    """Returns an error's traceback, and which kind of follow-on error it is.

    The traceback is empty if there is none. The kind is None for an error of the process's own, and in doubt.
    """
    is_error = record.levelno >= logging.ERROR
    if is_error and (exception := exception_of(record)):
        return exception["traceback"], _of_traceback(exception["traceback"], str(exception["type"]))
    is_launchers = str(record.name).startswith(_LAUNCHERS)
    message = message_of(record) if is_error or is_launchers else ""
    if is_error and f"{HEADER}:\n" in message:
        return message, _of_traceback(message, "")
    return "", _of_launchers_line(message) if is_launchers else None


def _of_traceback(traceback: str, name: str) -> FollowOn | None:
    """Classifies a traceback. `name` is the type of the record's exception, if it has one."""
    if name.endswith(".errors.ChildFailedError"):
        first = first_in_table(traceback)
        return FollowOn.DEATH if first and first[1] != 1 else FollowOn.REPORT
    if name.endswith((".spawn.ProcessRaisedException", ".spawn.ProcessExitedException")):
        return FollowOn.REPORT if "Raised" in name else FollowOn.DEATH
    # An error of its own anywhere in a chain is news, as when a barrier in `finally` then loses its peer.
    chain = list(map(_of_exception, re.split("|".join(CHAINED), traceback)))
    return chain[-1] if all(chain) else None


def first_in_table(traceback: str) -> tuple[int, int] | None:
    """The rank and the exit code of the first failure that torchrun saw, which is its table's last row."""
    rows = re.findall(r"rank +: (\d{1,9}) .*\n +exitcode +: (-?\d{1,9})", traceback)
    return (int(rows[-1][0]), int(rows[-1][1])) if rows else None


def _of_launchers_line(message: str) -> FollowOn | None:
    if re.match(r"(?:Sending|Terminating) process \d+ (?:closing|via) signal", message):
        return FollowOn.STOP
    # A negative code is a signal's, and a rank that was killed has said nothing itself.
    return FollowOn.EXIT if re.match(r"failed \(exitcode: \d", message) else None


def _of_exception(traceback: str) -> FollowOn | None:
    text, name = without_frames(traceback), exception_from_text(traceback)["type"] or ""
    if (
        name == "KeyboardInterrupt"
        or name.endswith(".api.SignalException")
        or re.search(WORKER_TERMINATED, text)
    ):
        return FollowOn.INTERRUPT
    if re.search(f"{LOST_PEER}|{LOST_CONNECTION}", text) and re.search(DISTRIBUTED, text):
        return FollowOn.LOST_PEER
    return (
        FollowOn.LOST_PEER
        if name.endswith((".RendezvousConnectionError", ".RendezvousClosedError"))
        else None
    )
