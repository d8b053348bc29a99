"""What the scan keeps of each process, and the table that says which process wrote a record."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..._common.parsed_record import Record, event_of
from ..logs.source import Source
from .heartbeats import HeartbeatHistory
from .match import Evidence

_Pid = tuple[str | None, int | None]
"""A host and a pid."""
_KEPT = 10
_MAX_RENAMINGS = 8


@dataclass(eq=False)
class Process:
    """One rank's process and its workers, in one attempt.

    The records that have no rank are collected in one too.
    """

    rank: int | None
    host: str | None
    pid: int | None
    attempt: int
    world_size: int | None
    has_main: bool = False
    """Whether `pid` is the rank's own. Records of its workers and native libraries may come first."""
    start: Record | None = None
    end: Record | None = None
    """Its `exit` or `detach` record."""
    path: str = ""
    """The file that has its start record."""
    evidence: list[Evidence] = field(default_factory=list)

    # When it wrote.
    first: str = ""
    last: str = ""
    """The times of its first and its last record, as text that sorts. Empty if they are not known."""
    last_own: str = ""
    """The time of its main process's last record. Workers can outlive it, or belong to its successor."""
    last_from_program: str = ""
    """The time of the program's last record. Our own records do not count."""
    last_record: Record | None = None
    """The main process's last record that is not ours or a native library's."""
    usual_gap: tuple[str, str] | None = None
    """The times of the last two records from one line of the program, which show how often it logs."""
    step: Any = None
    is_step_bound: bool = False

    # What `live` adds.
    live: object = None
    """What its latest start or reload says of `live`."""
    heartbeats: HeartbeatHistory = field(default_factory=HeartbeatHistory)
    stall: Record | None = None
    snapshot: Record | None = None
    """Its latest stall, or a later answer to `stacks`."""
    resumed: str = ""
    """When it moved again after that stall or answer."""

    _by_signature: dict[object, list[Evidence]] = field(default_factory=dict)

    @property
    def has_detached(self) -> bool:
        return event_of(self.end or {}).get("event") == "detach"

    def start_fact(self, key: str) -> Any:
        """A fact from its start record, such as `launcher`. None if it has none."""
        return self.start["distlog"].get(key) if self.start else None

    def note_time(self, time: str, is_own: bool) -> None:
        """Notes the time of one of its records. `is_own` says that its main process wrote it."""
        if time and (not self.first or time < self.first):
            self.first = time
        if time > self.last:
            self.last = time
        if is_own and time > self.last_own:
            self.last_own = time

    def add_evidence(self, evidence: Evidence) -> None:
        """Keeps a piece of evidence.

        Of many with one signature about one rank, only the first few and the latest stay.
        """
        same = self._by_signature.setdefault((evidence.signature, evidence.kind, evidence.rank), [])
        same.append(evidence)
        self.evidence.append(evidence)
        if len(same) > 3 * _KEPT:
            dropped, same[_KEPT:-_KEPT] = set(same[_KEPT:-_KEPT]), []
            self.evidence = [kept for kept in self.evidence if kept not in dropped]


class ProcessTable:
    """Works out which process wrote a record. A pid can recur, and a process can learn its rank late."""

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self._by_pid: dict[_Pid, Process] = {}
        self._all_with_pid: dict[_Pid, list[Process]] = {}
        self._all_of_rank: dict[int | None, list[Process]] = {}
        self._by_rank: dict[tuple[int | None, int], Process] = {}
        """The latest process of each rank and attempt."""
        self._attempt, self._path = 0, ""
        self._is_side_file = False
        """Whether the input is a dump or the like, whose name gives its rank but no attempt."""

    def begin(self, source: Source) -> None:
        self._attempt, self._path = source.hints.get("attempt", 0), source.path
        self._is_side_file = bool(source.hints) and not source.is_rank_file and "attempt" not in source.hints

    def started(self, record: Record) -> Process:
        process = self._by_pid.get((record["host"], record["pid"]))
        attempt = self._attempt = _attempt_of(record)
        # A process that learns its rank starts again. After a restart the same pid may be another process.
        if process is None or process.attempt != attempt or _is_over(process, record):
            process = self._of_main(record, attempt)
        process.start, process.end, process.world_size = record, None, record["world_size"]
        process.live, process.path = event_of(record).get("live"), self._path
        self._by_rank[process.rank, attempt] = process
        return process

    def _of_main(self, record: Record, attempt: int) -> Process:
        """The process for the first record of a main process."""
        process = self._by_rank.get((record["rank"], attempt))
        if process is None or process.has_main or process.rank is None:
            process = self._new(record, attempt)
        process.host, process.pid, process.has_main = record["host"], record["pid"], True
        process.world_size = record["world_size"]
        self._by_pid[process.host, process.pid] = process
        self._all_with_pid.setdefault((process.host, process.pid), []).append(process)
        return process

    def forget(self, process: Process) -> None:
        """Call when a process detaches.

        Its pid then stands for what it became, whose file may have been read already.
        """
        for other in reversed(self._all_with_pid.get((process.host, process.pid), [])[-_MAX_RENAMINGS:]):
            if other is not process and other.first >= process.first:
                self._by_pid[process.host, process.pid] = other
                return

    def _new(self, record: Record, attempt: int) -> Process:
        process = Process(record["rank"], record["host"], record["pid"], attempt, record["world_size"])
        self.processes.append(process)
        self._by_rank[process.rank, attempt] = process
        self._all_of_rank.setdefault(process.rank, []).append(process)
        return process

    def process_of(self, record: Record) -> Process:
        is_ours = record["role"] is not None and record["rank"] is not None
        attempt = _attempt_of(record) if is_ours else self._attempt
        self._attempt = max(self._attempt, attempt)
        process = self._by_pid.get((record["host"], record["pid"]))
        if process and (not is_ours or (process.attempt == attempt and process.rank == record["rank"])):
            return process
        # On a console, only the lead has a start record.
        if is_ours and record["role"] == "main" and record["pid"]:
            process = self._by_rank.get((record["rank"], attempt))
            is_known = (
                process
                and process.has_main
                and (process.host, process.pid) == (record["host"], record["pid"])
            )
            return process if process and is_known else self._of_main(record, attempt)
        if self._is_side_file:
            of_rank = self._all_of_rank.get(record["rank"], [])
            process = max(
                of_rank, key=lambda other: (other.first <= (record["time"] or "~"), other.first), default=None
            )
        else:
            process = self._by_rank.get((record["rank"], attempt))
        process = process or self._new(record, attempt)
        if process.rank is not None:
            process.host, process.world_size = (
                process.host or record["host"],
                process.world_size or record["world_size"],
            )
        return process


def _attempt_of(record: Record) -> int:
    attempt = record.get("attempt")
    return attempt if type(attempt) is int else 0


def _is_over(process: Process, start: Record) -> bool:
    """Whether a start record with this process's pid begins another process, or another file.

    A process never writes the same start twice in a row.
    """
    if process.end is not None or process.rank != start["rank"]:
        return True
    keys = ("local_rank", "world_size", "distlog")
    return process.start is not None and all(process.start[key] == start[key] for key in keys)
