"""Reads what the parents of a job's processes recorded about their endings: torchrun's agent, and `run`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ..._common.parsed_record import Record, event_of
from ..._common.times import stamp
from .processes import Process


class RecordedExit(NamedTuple):
    """How a parent saw its child end."""

    record: Record
    pid: int | None
    rank: int | None
    code: int | None
    """Negative for a signal. None if not even SIGKILL ended it."""
    asked_at: str
    """When it was asked to stop. Empty if it ended by itself."""


class CommandEnd(NamedTuple):
    """How the command of a `distlogcfg run` ended."""

    record: Record
    command: str
    code: int
    id: str | None
    signal: int | None
    """The first signal that asked it to end."""
    signalled_at: str
    earlier_runs: int
    later_runs: int
    """How many other runs the same command made, before this one and after it."""

    def started(self, process: Process) -> bool:
        """Whether the process ran under this command, on whichever host. If so, it is over."""
        return bool(process.start_fact("under") == self.id)


def command_end(record: Record) -> CommandEnd | None:
    """Reads the `ended` record of a `run`. None if the record is an agent's."""
    event = event_of(record)
    if event.get("code") is None:
        return None
    is_signalled = event.get("signal") and 0 < (event.get("signalled_at") or 0) < 2**33
    return CommandEnd(
        record,
        command=str(event.get("command")),
        code=event["code"],
        id=event.get("id"),
        signal=event["signal"] if is_signalled else None,
        signalled_at=stamp(event["signalled_at"]) if is_signalled else "",
        earlier_runs=event.get("earlier_runs") or 0,
        later_runs=event.get("later_runs") or 0,
    )


def recorded_exits(record: Record) -> Iterator[RecordedExit]:
    """Yields an exit for each process that an `ended` record speaks of."""
    event = event_of(record)
    if end := command_end(record):
        yield RecordedExit(record, event.get("pid"), None, end.code, end.signalled_at)
        return
    for child in event.get("ranks") or ():
        if isinstance(child, dict) and all(type(child.get(key)) is int for key in ("pid", "rank")):
            code = child["code"] if type(child.get("code")) is int else None
            asked_at = record["time"] if child.get("asked") else ""
            yield RecordedExit(record, child["pid"], child["rank"], code, asked_at)
