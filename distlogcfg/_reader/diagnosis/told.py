"""What the parents of a job's processes recorded about their endings: torchrun's agent, and `run`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from typing import Any, NamedTuple

from ..._lines.record import Record, event_of
from .process_log import ProcessLog, Told


class CommandEnd(NamedTuple):
    """How the command of a `distlogcfg run` ended."""

    record: Record
    command: str
    code: int
    is_whole_job: bool
    signal: int | None
    """The first signal that asked it to end."""
    signalled_at: str


def command_end(record: Record) -> CommandEnd | None:
    """None if the `ended` record is an agent's."""
    event = event_of(record)
    if type(event.get("code")) is not int:
        return None
    signal, seconds = event.get("signal"), event.get("signalled_at")
    is_signalled = type(signal) is int and type(seconds) is float and 0 < seconds < 2**33
    return CommandEnd(
        record,
        str(event.get("command")),
        event["code"],
        event.get("whole_job") is True,
        signal if is_signalled else None,
        _stamp(event["signalled_at"]) if is_signalled else "",
    )


def _stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def note_endings(records: Sequence[Record], processes: Sequence[ProcessLog]) -> None:
    """Gives each process what its parent recorded. `records` are the `ended` records."""
    by_pid: dict[object, list[ProcessLog]] = defaultdict(list)
    by_rank: dict[object, list[ProcessLog]] = defaultdict(list)
    for process in sorted(processes, key=lambda process: process.first):
        if process.start:
            by_pid[process.host, process.pid].append(process)
            by_rank[process.host, process.rank].append(process)
    for record in sorted(records, key=lambda record: record["time"]):
        for pid, rank, told in _children(record):
            # Under `torchrun --no-python` the agent's child may be a shell, whose child is the rank.
            of_rank = by_rank[record["host"], rank] if rank is not None else []
            candidates = by_pid[record["host"], pid] or of_rank
            begun = [process for process in candidates if process.first <= record["time"]]
            if begun and begun[-1].told is None:
                begun[-1].told = told


def _children(record: Record) -> Iterator[tuple[Any, int | None, Told]]:
    """The pid, the rank and the ending of each process that an `ended` record speaks of."""
    event = event_of(record)
    if end := command_end(record):
        yield event.get("pid"), None, Told(end.code, end.signalled_at, record)
        return
    children = event.get("ranks")
    for child in children if isinstance(children, list) else ():
        if isinstance(child, dict) and all(type(child.get(key)) is int for key in ("pid", "rank")):
            code = child.get("code") if type(child.get("code")) is int else None
            yield (
                child["pid"],
                child["rank"],
                Told(code, record["time"] if child.get("asked") else "", record),
            )
