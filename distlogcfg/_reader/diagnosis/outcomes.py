"""How one rank ended."""

import logging
from collections.abc import Callable
from typing import Literal, NamedTuple

from ..._lines.record import Kind, Record, level_number
from .clues import Clue, is_fatal
from .process_log import ASKED_FOR, INTERRUPTED, ProcessLog
from .signatures import UNKNOWN, Role

State = Literal["failed", "followed", "terminated", "exited", "vanished", "running", "unknown"]
NEVER = "~"
"""Sorts after every time."""
IsAlive = Callable[[ProcessLog], bool]


class Outcome(NamedTuple):
    """`failed` is by a fault of its own, and `followed` by another rank's."""

    state: State
    clue: Clue | None = None
    last_error: Clue | None = None
    """An error that was its last word. It may have given up over it, or skipped a sample and gone on."""
    record: Record | None = None
    """The record that shows the state."""
    code: int | None = None
    """The exit code of a rank that has exited, if it is known."""

    @property
    def time(self) -> str:
        return (self.record or {}).get("time") or NEVER


_STATES: dict[Role | None, State] = {Role.SYMPTOM: "followed", Role.OUTSIDE: "terminated"}


def outcome_of(process: ProcessLog, has_files: bool, is_alive: IsAlive) -> Outcome:
    own = [
        clue
        for clue in process.clues
        if clue.role is not Role.EXIT and clue.rank in (process.rank, None) and not clue.is_result
    ]
    if fatal := [clue for clue in own if is_fatal(clue) and clue.kind is not Kind.LAUNCHER]:
        fatal.sort(key=lambda clue: clue.kind is Kind.STACK)  # a dump is the last thing that a process writes
        # What ended it first decides: a rank may abort while it shuts down after a peer's death.
        return Outcome(_STATES.get(fatal[0].role, "failed"), fatal[0], None, fatal[0].record)
    error, code = _last_error(process, own), process.exit_code
    if error and error.role is Role.SYMPTOM:
        return Outcome("followed", error, None, error.record)
    if process.end and error and code != 0 and level_number(error.record["level"]) >= logging.CRITICAL:
        return Outcome("failed", error, None, error.record)
    if _was_terminated(process):
        dump = _last_dump(own)
        return Outcome("terminated", dump, None, dump.record if dump else process.record_of_end)
    if process.end or (code is not None and code >= 0):
        return Outcome("exited", None, error, process.record_of_end, code)
    if dump := _last_dump(own):
        return Outcome("terminated", dump, None, dump.record)
    if not (has_files and process.start):
        return Outcome("unknown", None, error)
    if process.told is None and is_alive(process):
        return Outcome("running")
    return Outcome("vanished", None, error, process.last_words or process.start)


def _last_error(process: ProcessLog, own: list[Clue]) -> Clue | None:
    for clue in own:
        if clue.record is process.last_words and clue.role is not Role.OUTSIDE:
            return clue if level_number(clue.record["level"]) >= logging.ERROR else None
    return None


def _was_terminated(process: ProcessLog) -> bool:
    """Whether it is recorded that a signal which asks a process to end made it end, and not cleanly."""
    code = process.exit_code
    if code in INTERRUPTED or any(clue.is_result for clue in process.clues if clue.kind is Kind.CRASH):
        return True
    return code != 0 and (process.left_when_asked or (process.end is None and code in ASKED_FOR))


def _last_dump(own: list[Clue]) -> Clue | None:
    """The stacks that it wrote on SIGTERM."""
    return next(
        (clue for clue in reversed(own) if clue.kind is Kind.STACK and clue.signature is UNKNOWN), None
    )
