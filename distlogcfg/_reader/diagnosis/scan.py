"""Reads a run's records once, in bounded memory, and keeps what may tell how each process ended."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from ..._common.parsed_record import Kind, Record, event_of, is_own_record, kind_of
from ..._common.tracebacks import HEADER, exception_from_text, summary_of
from ..logs.batch import Batch
from ..logs.parser import Parser
from ..logs.source import Source
from .grouping import GroupedBatch, Grouper, Unusual
from .inputs import LINES_KEPT, Input, Place
from .line_classes import filters_ranks, stated_world_size, step_of
from .match import STREAMS, Evidence, evidence_in, may_be_evidence
from .processes import Process, ProcessTable
from .signatures import Role
from .upgrade import upgraded

OF_PROGRAM = (Kind.LOG, Kind.TEXT, Kind.PROGRESS, Kind.TRACEBACK)
_PIECE = 256_000
_LIFE_EVENTS = ("start", "exit", "detach")
_TIMED_EVENTS = ("stall", "stacks", "resume", "moved", "heartbeat", "ended", "verdict")
"""These mean nothing without their time."""
_LOOK_BACK = 200
"""Records before a line that are searched for what explains it, and for its writer's line before."""
_REST_OF_MESSAGE = 6
"""Records after a traceback that may be further lines of its exception's message."""

_NOT_LOGS = (
    *(".py", ".sh", ".sbatch", ".slurm", ".ipynb", ".yaml", ".yml", ".toml", ".cfg", ".ini"),
    *(".md", ".rst", ".htm", ".html", ".csv", ".tsv", ".pdf"),
)


def scan_sources(
    sources: Sequence[Source],
    on_batch: Callable[[GroupedBatch], None] | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> Scan:
    """Reads all the inputs. Raises `ValueError` if none of them is a log."""
    scan, not_logs = Scan(on_batch), []
    gc.disable()  # records hold no cycles, and scanning them as they pass is wasted time
    for source in sorted(sources, key=lambda source: not source.is_rank_file):
        parser = Parser(source)
        for _ in scan.read(parser):
            on_progress()
        if parser.is_binary or source.path.endswith(_NOT_LOGS):
            not_logs.append(source.path)
    if len(not_logs) == len(sources):
        raise ValueError(f"{not_logs[0]} is not a log; name a job's console, or a run folder")
    return scan


class Scan:
    """What is kept of a run while it is read.

    Our own events are taken one by one, and the program's records in batches.
    """

    def __init__(self, on_batch: Callable[[GroupedBatch], None] | None = None) -> None:
        """`on_batch` also gets each batch, so that the report can count its lines in the same pass."""
        self._table, self._on_batch = ProcessTable(), on_batch
        self._grouper, self._input = Grouper(self._table), Input()
        self.processes = self._table.processes
        self.parents_records: list[Record] = []
        """The `ended` records."""
        self.records = 0
        self.has_files = False
        """Whether the input is the ranks' files. A console has no exit records, and one rank's start."""
        self.has_gaps = False
        """Whether the middle of some file was passed over."""
        self.stated_world_size: int | None = None
        self.is_filtered = False
        """Whether torchrun was told to show only some ranks."""
        self.has_torch_launcher = False
        """Whether some line is torchrun's or `mp.spawn`'s."""
        self._has_rank_files = False
        self._filed_until: dict[tuple[int | None, str | None], str] = {}
        """By rank and host: the time of the last record in its file."""

    def read(self, parser: Parser) -> Iterator[None]:
        """Reads one input, and yields after each piece. Rank files must come before all others."""
        self._begin(parser.source)
        while batch := parser.read(_PIECE):
            self._add(self._without_copies(batch) if self._filed_until else batch)
            yield

    def _begin(self, source: Source) -> None:
        self._table.begin(source)
        self._input = Input()
        self.has_gaps |= source.has_gap
        if source.is_rank_file:
            self.has_files = self._has_rank_files = True
        elif self._has_rank_files and not self._filed_until:
            in_order = sorted(self.processes, key=lambda process: process.last)
            self._filed_until = {(process.rank, process.host): process.last for process in in_order}

    def _without_copies(self, batch: Batch) -> Batch:
        """Drops a console's records that are also in the rank files.

        A file has all that the console showed until the file ends.
        """

        def is_new(record: Record) -> bool:
            if not is_own_record(record):
                return True
            last = self._filed_until.get((record["rank"], record["host"]))
            return not last or ((record["time"] or "") > last and event_of(record).get("event") != "start")

        kept = list(map(is_new, batch.records))
        records, keys = list(compress(batch.records, kept)), list(compress(batch.keys, kept))
        return Batch(records, keys, list(compress(batch.shapes, kept)), None)

    def _add(self, batch: Batch) -> None:
        """Takes a batch. It is cut at each event, so that within a part each pid stays one process."""
        begin = 0
        for at in [at for at, record in enumerate(batch.records) if "distlog" in record]:
            record = batch.records[at]
            name = event_of(record).get("event")
            if name == "reconfigure":
                self._table.process_of(record).live = event_of(record).get("live")
            elif name in _LIFE_EVENTS or (name in _TIMED_EVENTS and record["time"]):
                if begin < at:
                    self._add_lines(batch, begin, at)
                self._add_event(name, record, batch.keys[at])
                begin = at if name == "stall" else at + 1  # a stall is also a warning, like any other
        if begin < len(batch.records):
            self._add_lines(batch, begin, len(batch.records))
        self.records += len(batch.records)

    def _add_event(self, name: str, record: Record, key: str) -> None:
        if name == "verdict":
            return  # it quotes errors, and is none itself
        if name == "ended":
            self.parents_records.append(upgraded(record, None))
            return
        process = self._table.started(record) if name == "start" else self._table.process_of(record)
        process.note_time(key, is_own=record["role"] == "main")
        if name == "start":
            return
        record = upgraded(record, process)
        if name == "heartbeat":
            process.heartbeats.add(record)
        elif name == "stall":
            process.stall, process.snapshot, process.resumed = record, record, ""
        elif name == "stacks":
            process.snapshot = record
        elif name in ("resume", "moved"):
            process.resumed = record["time"]
        elif name in ("exit", "detach"):
            process.end, self.has_files = record, True
            if name == "detach":
                self._table.forget(process)

    def _add_lines(self, whole: Batch, begin: int, end: int) -> None:
        part = Batch(whole.records[begin:end], whole.keys[begin:end], whole.shapes[begin:end], None)
        batch, input = self._grouper.grouped(part, self.records + begin), self._input
        self._note_writers(batch)
        for unusual in batch.unusual:
            self._read_unusual(batch, unusual)
        if self._on_batch:
            self._on_batch(batch)
        for group in batch.groups:
            record, work = batch.records[group.last], group.line_class.work
            input.work += work * group.size
            if work == 1 and record["time"]:
                input.worked_at = record["time"]
            if work and group.kind is not Kind.TEXT:
                input.last_logged = batch.position + group.last
            if group.line_class.has_step or "step" in record:
                _note_step(batch.writer_of(group.last), record)
        input.recent.extend(batch.records[-LINES_KEPT:])

    def _note_writers(self, batch: GroupedBatch) -> None:
        """Notes when each process wrote, and its last record."""
        _note_time(batch.writer_of(0), batch.keys[0], batch.records[0], kind_of(batch.records[0]))
        for at in batch.last_of_shapes:
            record, process = batch.records[at], batch.writer_of(at)
            kind = kind_of(record)
            _note_time(process, batch.keys[at], record, kind)
            is_main = record["role"] in ("main", None)
            if is_main and kind in (Kind.LOG, Kind.TRACEBACK) and record["logger"] != "progress":
                process.last_record = record
                if self.has_files and (before := _same_shape_before(batch.shapes, at)) is not None:
                    process.usual_gap = batch.keys[before], batch.keys[at]

    def _read_unusual(self, batch: GroupedBatch, unusual: Unusual) -> None:
        at, kind, line_class = unusual.at, unusual.group.kind, unusual.group.line_class
        record, work = batch.records[at], self._input.work + unusual.work
        if line_class.states_fact and kind in (*OF_PROGRAM, Kind.NCCL, Kind.LAUNCHER):
            self.is_filtered |= filters_ranks(record)
            if size := stated_world_size(record):  # NCCL states the size of each group
                self.stated_world_size = max(size, self.stated_world_size or 0) if kind is Kind.NCCL else size
        self.has_torch_launcher |= kind is Kind.LAUNCHER and record["logger"].startswith("torch")
        if may_be_evidence(record, kind):
            if kind is Kind.LOG and record["logger"] in STREAMS and HEADER in record["message"]:
                record["exception"] = exception_from_text(record["message"])  # the program printed it
                record["message"] = summary_of(record["exception"])
            place = Place(self._input, batch.position + at, work, record["time"] or batch.keys[at])
            for evidence in evidence_in(record, place):
                self.is_filtered |= bool(event_of(record).get("filtered"))
                batch.writer_of(at).add_evidence(_with_lines_around(evidence, batch.records, at))
        if line_class.is_error:
            self._input.note_error(record, line_class.template, work)


def _with_lines_around(evidence: Evidence, records: list[Record], at: int) -> Evidence:
    """Adds the nearby lines that may explain the evidence, since the scan will not come back to them."""
    if evidence.role in (Role.EXIT, Role.OUTSIDE):
        input = evidence.place.input
        before = [*input.recent, *records[max(0, at - _LOOK_BACK) : at]][-_LOOK_BACK:]
        lines = tuple(record for record in before if kind_of(record) in (Kind.LOG, Kind.TEXT))
        return replace(evidence, lines_before=lines, errors_before=input.unusual_errors(evidence.place.work))
    if evidence.kind is Kind.TRACEBACK:
        return replace(evidence, lines_after=tuple(records[at + 1 : at + 1 + _REST_OF_MESSAGE]))
    return evidence


def _note_time(process: Process, key: str, record: Record, kind: Kind) -> None:
    if kind in (Kind.STACK, Kind.COLLECTIVES):
        return  # a dump has only the time of its file
    process.note_time(key, is_own=record["role"] == "main")
    if kind is not Kind.EVENT:
        process.last_from_program = max(process.last_from_program, key)


def _note_step(process: Process, record: Record) -> None:
    """Notes a process's step. One that the program binds wins over one that is read from a text."""
    is_bound = "step" in record
    if record["role"] not in ("main", None) or (process.is_step_bound and not is_bound):
        return
    if (step := step_of(record)) is not None:
        process.step = step
        process.is_step_bound |= is_bound


def _same_shape_before(shapes: list[Any], at: int) -> int | None:
    """The index of the last record from the same line of the same process, if that is close by."""
    earlier = range(at - 1, max(at - _LOOK_BACK, -1), -1)
    return next((before for before in earlier if shapes[before] == shapes[at]), None)
