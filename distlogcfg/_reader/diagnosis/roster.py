"""Works out which process wrote a record. A pid can recur, and a process can learn its rank late."""

from ..._lines.record import Record, event_of
from ..._logs.source import Source
from .activity import Activity
from .process_log import ProcessLog

_MAX_TWINS = 8


class Roster:
    def __init__(self, with_activity: bool) -> None:
        self.processes: list[ProcessLog] = []
        self._with_activity = with_activity
        self._by_process: dict[tuple[str | None, int | None], ProcessLog] = {}
        self._processes: dict[tuple[str | None, int | None], list[ProcessLog]] = {}
        self._of_rank: dict[int | None, list[ProcessLog]] = {}
        self._by_rank: dict[tuple[int | None, int], ProcessLog] = {}
        self._attempt, self._path = 0, ""
        self._is_side_file = False

    def begin(self, source: Source) -> None:
        self._attempt, self._path = source.hints.get("attempt", 0), source.path
        self._is_side_file = bool(source.hints) and not source.is_rank_file and "attempt" not in source.hints

    def started(self, record: Record) -> ProcessLog:
        process = self._by_process.get((record["host"], record["pid"]))
        attempt = self._attempt = _attempt_of(record)
        # A process that learns its rank starts again. After a restart the same pid may be another process.
        if process is None or process.attempt != attempt or _is_over(process, record):
            process = self._of_main(record, attempt)
        process.start, process.end, process.world_size = record, None, record["world_size"]
        process.live, process.path = event_of(record).get("live"), self._path
        self._by_rank[process.rank, attempt] = process
        return process

    def _of_main(self, record: Record, attempt: int) -> ProcessLog:
        """For a main process that is heard for the first time."""
        process = self._by_rank.get((record["rank"], attempt))
        if process is None or process.has_main or process.rank is None:
            process = self._new(record, attempt)
        process.host, process.pid, process.has_main = record["host"], record["pid"], True
        process.world_size = record["world_size"]
        self._by_process[process.host, process.pid] = process
        self._processes.setdefault((process.host, process.pid), []).append(process)
        return process

    def forget(self, process: ProcessLog) -> None:
        """The process went on under another rank, whose file we may have read already."""
        alike = reversed(self._processes.get((process.host, process.pid), [])[-_MAX_TWINS:])
        if twin := next(
            (other for other in alike if other is not process and other.first >= process.first), None
        ):
            self._by_process[process.host, process.pid] = twin

    def _new(self, record: Record, attempt: int) -> ProcessLog:
        process = ProcessLog(record["rank"], record["host"], record["pid"], attempt, record["world_size"])
        process.activity = Activity() if self._with_activity else None
        self.processes.append(process)
        self._by_rank[process.rank, attempt] = process
        self._of_rank.setdefault(process.rank, []).append(process)
        return process

    def process_of(self, record: Record) -> ProcessLog:
        is_ours = record["role"] is not None and record["rank"] is not None
        attempt = _attempt_of(record) if is_ours else self._attempt
        self._attempt = max(self._attempt, attempt)
        process = self._by_process.get((record["host"], record["pid"]))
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
            alike = self._of_rank.get(record["rank"], [])
            process = max(
                alike, key=lambda other: (other.first <= (record["time"] or "~"), other.first), default=None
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


def _is_over(process: ProcessLog, start: Record) -> bool:
    """Whether a start record with the process's pid is another process's, or another file's. A process
    never writes the same start twice in a row."""
    if process.end is not None or process.rank != start["rank"]:
        return True
    keys = ("local_rank", "world_size", "distlog")
    return process.start is not None and all(process.start[key] == start[key] for key in keys)
