"""Sums up a run's records, process by process, in bounded memory.

Our own events are taken one by one here. The stretches of other records between them go to a `StretchReader`.
"""

from __future__ import annotations

from itertools import compress

from ..._lines.record import Record, event_of
from ..._logs.batch import Batch
from ..._logs.source import Source
from .aftermath import note_aftermath
from .input_log import InputLog
from .process_log import ProcessLog
from .roster import Roster
from .stretches import StretchReader
from .told import CommandEnd, command_end, note_endings

_OF_LIFE = ("start", "exit", "detach")
_OF_STANDING = ("stall", "stacks", "resume", "moved")
_OF_PARENTS = ("ended", "verdict")
_TAKEN_ALONE = frozenset({*_OF_LIFE, *_OF_STANDING, *_OF_PARENTS, "heartbeat"})


class RunIndex:
    def __init__(self, with_activity: bool = False) -> None:
        """`with_activity` also notes when each process wrote, for the timeline."""
        self._roster = Roster(with_activity)
        self.processes = self._roster.processes
        self.lines = StretchReader(self._roster, with_activity)
        self.records = 0
        self.has_files = False
        """Whether the input is the ranks' files. A console has no exit records, and one rank's start."""
        self.has_gaps = False
        """Whether the middle of some file was passed over."""
        self.commands: list[CommandEnd] = []
        self._inputs: list[InputLog] = []
        self._endings: list[Record] = []
        self._empty_stack_files: set[tuple[str, int]] = set()
        """The host and the pid of each."""
        self._has_rank_files = False
        self._filed_until: dict[tuple[int | None, str | None], str] = {}
        """By rank and host: the time of the last record in its file."""

    def begin(self, source: Source) -> None:
        """Call before each source's batches.

        Rank files must come before those that refer to their processes.
        """
        self._roster.begin(source)
        self._inputs.append(InputLog(len(self._inputs)))
        self.has_gaps |= source.has_gap
        if source.is_rank_file:
            self.has_files = self._has_rank_files = True
        elif self._has_rank_files and not self._filed_until:
            in_order = sorted(self.processes, key=lambda process: process.last)
            self._filed_until = {(process.rank, process.host): process.last for process in in_order}
        if source.path.endswith(".stack") and "pid" in source.hints and not source.size():
            self._empty_stack_files.add((source.hints["host"], source.hints["pid"]))

    def add(self, batch: Batch) -> None:
        """Within a stretch each pid stays one process, since a start record ends the stretch."""
        if self._filed_until:
            batch = self._without_copies(batch)
        begin = 0
        for at in [at for at, record in enumerate(batch.records) if "distlog" in record]:
            record = batch.records[at]
            event = event_of(record).get("event")
            if event == "reconfigure":
                self._roster.process_of(record).live = event_of(record).get("live")
            elif event in _OF_LIFE or (event in _TAKEN_ALONE and record["time"]):
                self._add_stretch(batch, begin, at)
                self._add_event(event, record, batch.keys[at])
                begin = at + 1
        self._add_stretch(batch, begin, len(batch.records))
        self.records += len(batch.records)

    def finish(self) -> None:
        """Call after the last batch."""
        note_aftermath(self.processes, self._inputs)
        if self.lines.has_torchrun:  # then srun's tasks are its agents, and no ranks
            for process in self.processes:
                for clue in process.clues:
                    clue.found.pop("task", None)
        note_endings(self._endings, self.processes)
        self.commands = list(filter(None, map(command_end, self._endings)))
        for process in self.processes if self._empty_stack_files else ():
            process.has_empty_stack_file = (process.host, process.pid) in self._empty_stack_files

    def launches(self) -> int:
        """How many jobs are known to have written here, for want of an id that their nodes share."""
        return len({process.start_fact("launch") for process in self.processes} - {None})

    def _add_stretch(self, batch: Batch, begin: int, end: int) -> None:
        if begin < end:
            stretch = Batch(batch.records[begin:end], batch.keys[begin:end], batch.shapes[begin:end], None)
            self.lines.read(stretch, self._inputs[-1], self.records + begin, self.has_files)

    def _add_event(self, event: str, record: Record, key: str) -> None:
        if event == "ended":
            self._endings.append(record)
        if event in _OF_PARENTS:
            return  # a verdict quotes errors, and is none itself
        process = self._roster.started(record) if event == "start" else self._roster.process_of(record)
        process.heard_at(key, is_own=record["role"] == "main")
        if event == "heartbeat":
            process.beats.add(record)
        elif event in _OF_STANDING:
            self._add_standing(process, event, record)
        elif event != "start":
            process.end, self.has_files = record, True
        if event == "detach":
            self._roster.forget(process)

    def _add_standing(self, process: ProcessLog, event: str, record: Record) -> None:
        if event == "stall":
            process.stall, process.snapshot, process.resumed = record, record, ""
            self.lines.note_topic(process, record, is_error=False)
        elif event == "stacks":
            process.snapshot = record
        else:
            process.resumed = record["time"]

    def _without_copies(self, batch: Batch) -> Batch:
        """Drops a console's records that are in the files.

        Those hold all that it showed, up to their ends.
        """

        def is_new(record: Record) -> bool:
            last = self._filed_until.get((record["rank"], record["host"])) if record["role"] else None
            return not last or ((record["time"] or "") > last and event_of(record).get("event") != "start")

        kept = list(map(is_new, batch.records))
        records, keys = list(compress(batch.records, kept)), list(compress(batch.keys, kept))
        return Batch(records, keys, list(compress(batch.shapes, kept)), None)
