"""Sums up a run's records, process by process, in bounded memory."""

import logging
from collections import Counter, deque
from itertools import accumulate, compress, repeat
from operator import itemgetter
from typing import Any

from .._logs.batch import Batch
from .._logs.record import Kind, Record, event_of, kind_of, level_number
from .._logs.source import Source
from .._logs.templates import SAME_DIGITS
from .aftermath import Totals, note_aftermath
from .clues import clues_in, may_be_clue
from .noise_counts import NoiseCounts
from .non_finite import Sighting, is_followed_field
from .process_log import ProcessLog, Topic
from .roster import Roster
from .signatures import Role
from .told import CommandEnd, command_end, note_endings
from .traits import Traits, filters_ranks, fold, stated_world_size, step_of, traits_of

_MAX_TOPICS = 300
"""Distinct warnings kept for one process, and as many errors."""
_MAX_MESSAGES = 20_000
_PROGRAMS = (Kind.LOG, Kind.TEXT, Kind.PROGRESS, Kind.TRACEBACK)
_NOISY = (*_PROGRAMS, Kind.NCCL, Kind.C10)
_LINES_BEFORE = 40
_message_of = itemgetter("message")


class RunIndex:
    def __init__(self, with_activity: bool = False) -> None:
        self._roster = Roster(with_activity)
        self.processes = self._roster.processes
        self.examples: dict[Topic, str] = {}
        self.records = 0
        self.has_files = False
        """Whether the input is the ranks' files. A console has no exit records, and one rank's start."""
        self.noise = NoiseCounts()
        self.world_size: int | None = None
        """As some line states it."""
        self.is_filtered = False
        """Whether torchrun was told to show only some ranks."""
        self.has_gaps = False
        """Whether the middle of some file was passed over."""
        self.commands: list[CommandEnd] = []
        self._endings: list[Record] = []
        self._empty_stack_files: set[tuple[str, int]] = set()
        """The host and the pid of each."""
        self._work: list[float] = []
        """For each source, how many of its lines showed work being done."""
        self._last_logged: list[int] = []
        self._traits: dict[object, Traits] = {}
        self._recent: deque[Record] = deque(maxlen=_LINES_BEFORE)
        self._last_step: Any = None
        self._with_activity = with_activity
        self._has_rank_files = False
        self._filed_until: dict[tuple[int | None, str | None], str] = {}

    def begin(self, source: Source) -> None:
        """Rank files must come before the files that refer to their processes."""
        self._roster.begin(source)
        self.has_files |= source.is_rank_file
        self._has_rank_files |= source.is_rank_file
        self.has_gaps |= source.has_gap
        if source.path.endswith(".stack") and "pid" in source.hints and not source.size():
            self._empty_stack_files.add((source.hints["host"], source.hints["pid"]))
        self._work.append(0)
        self._last_logged.append(-1)
        self._recent.clear()
        if self._has_rank_files and not source.is_rank_file and not self._filed_until:
            self._filed_until = {
                (it.rank, it.host): it.last for it in sorted(self.processes, key=lambda it: it.last)
            }

    def finish(self) -> None:
        note_aftermath(self.processes, list(map(Totals, self._work, self._last_logged)))
        note_endings(self._endings, self.processes)
        self.commands = list(filter(None, map(command_end, self._endings)))
        for process in self.processes:
            process.has_empty_stack_file = (process.host, process.pid) in self._empty_stack_files

    def launches(self) -> int:
        """How many jobs are known to have written here, for want of an id that their nodes share."""
        return len({process.start_fact("launch") for process in self.processes} - {None})

    def add(self, batch: Batch) -> None:
        """Start records cut a batch into stretches in which each pid stays one process."""
        if self._filed_until:
            batch = self._without_copies(batch)
        begin = 0
        for index in [i for i, record in enumerate(batch.records) if "distlog" in record]:
            record = batch.records[index]
            event = event_of(record).get("event")
            if event in ("start", "exit", "detach"):
                self._stretch(batch, begin, index)
                begin = index + 1
                process = (
                    self._roster.started(record) if event == "start" else self._roster.process_of(record)
                )
                self._note_time(process, batch.keys[index], record)
                if event != "start":
                    process.end, self.has_files = record, True
                if event == "detach":
                    self._roster.forget(process)
            elif event in ("ended", "verdict"):  # a verdict quotes errors, and is none itself
                self._stretch(batch, begin, index)
                begin = index + 1
                if event == "ended" and record["time"]:
                    self._endings.append(record)
            elif event == "heartbeat" and record["time"]:
                self._roster.process_of(record).beats.add(record)
            elif event == "reconfigure":
                self._roster.process_of(record).live = event_of(record).get("live")
            elif event in ("stall", "stacks", "resume", "moved") and record["time"]:
                self._stretch(batch, begin, index)
                begin = index + 1
                self._note_snapshot(self._roster.process_of(record), record, event)
        self._stretch(batch, begin, len(batch.records))
        self.records += len(batch.records)

    def _note_snapshot(self, process: ProcessLog, record: Record, event: str) -> None:
        self._note_time(process, record["time"], record)
        if event == "stall":
            process.stall, process.snapshot, process.resumed = record, record, ""
            self._note_topic(process, record, is_error=False)
        elif event in ("resume", "moved"):
            process.resumed = record["time"]
        else:
            process.snapshot = record

    def _without_copies(self, batch: Batch) -> Batch:
        """The files hold all that the console showed, up to their last record."""

        def is_new(record: Record) -> bool:
            last = self._filed_until.get((record["rank"], record["host"])) if record["role"] else None
            return not last or ((record["time"] or "") > last and event_of(record).get("event") != "start")

        kept = list(map(is_new, batch.records))
        records, keys = list(compress(batch.records, kept)), list(compress(batch.keys, kept))
        return Batch(records, keys, list(compress(batch.shapes, kept)), None)

    def _stretch(self, batch: Batch, begin: int, end: int) -> None:
        """Lines that differ only in their digits are looked at once. Only a few need reading one by one."""
        records, shapes = batch.records[begin:end], batch.shapes[begin:end]
        if not records:
            return
        texts = _without_digits(records)
        firsts: dict[tuple[Any, bytes], int] = {}
        # Each line goes by the place of the first one like it, which is far cheaper to look up than its key.
        lines = list(map(firsts.setdefault, zip(shapes, texts, strict=True), range(len(records))))
        latest, counts = dict(zip(lines, range(len(lines)), strict=True)), Counter(lines)
        ends = sorted(latest.values())
        processes = self._by_shape(batch, begin, {shapes[at]: at for at in ends})
        traits = {at: self._note_routine(records, at, texts[at], counts[lines[at]], begin) for at in ends}
        unusual = {lines[at] for at in ends if traits[at].needs_reading}
        to_read = [at for at, line in enumerate(lines) if line in unusual] if unusual else []
        if (
            any(own.may_be_non_finite for own in traits.values())
            or any(process.non_finite.lasting for process in processes.values())
            or _may_have_non_finite_field(records, ends)
        ):
            for at, shape in enumerate(shapes):
                self._note_values(
                    processes[shape], records, at, batch.keys[begin + at], self.records + begin + at
                )
        work = [self._work[-1] + len(records)]
        if to_read or batch.lines is None:
            worth = {lines[at]: it.work for at, it in traits.items()}
            work = list(accumulate(map(worth.__getitem__, lines), initial=self._work[-1]))
        for at in to_read:
            key, position = batch.keys[begin + at], self.records + begin + at
            self._read(processes[shapes[at]], records, at, key, position, work[at])
        for at in ends:
            if traits[at].has_step or "step" in records[at]:
                self._note_step(processes[shapes[at]], records[at])
        self._work[-1] = work[-1]
        self._recent.extend(records[-_LINES_BEFORE:])
        if self._with_activity:
            _mark_activity(records, shapes, batch.keys[begin:end], processes)

    def _note_routine(self, records: list[Record], at: int, text: bytes, count: int, begin: int) -> Traits:
        """For the last of `count` lines that are alike."""
        record = records[at]
        level, kind = level_number(record["level"]), kind_of(record)
        key = record["logger"], level, kind, text[:500]
        if (traits := self._traits.get(key)) is None:
            if len(self._traits) > _MAX_MESSAGES:
                self._traits.clear()
            traits = self._traits[key] = traits_of(record, kind, level < logging.WARNING)
        if level < logging.ERROR and kind in _NOISY:
            self.noise.add(records, at, level >= logging.WARNING, traits, count)
        if traits.work and kind is not Kind.TEXT:
            self._last_logged[-1] = self.records + begin + at
        return traits

    def _note_step(self, process: ProcessLog, record: Record) -> None:
        is_bound = "step" in record
        if (
            record["role"] in ("main", None)
            and (is_bound or not process.is_step_bound)
            and (step := step_of(record)) is not None
        ):
            process.step = self._last_step = step
            process.is_step_bound |= is_bound

    def _by_shape(self, batch: Batch, begin: int, latest: dict[Any, int]) -> dict[Any, ProcessLog]:
        """Finds each writer's process, and notes its times and its last words."""
        processes = {}
        for shape, at in sorted(latest.items(), key=itemgetter(1)):
            record = batch.records[begin + at]
            process = processes[shape] = self._roster.process_of(record)
            self._note_time(process, batch.keys[begin + at], record)
            if (
                record["role"] in ("main", None)
                and kind_of(record) in (Kind.LOG, Kind.TRACEBACK)
                and record["logger"] != "progress"
            ):
                process.last_words = record
                if self.has_files and (before := _earlier(batch.shapes, begin + at)) is not None:
                    process.pace = batch.keys[before], batch.keys[begin + at]
        self._note_time(processes[batch.shapes[begin]], batch.keys[begin], batch.records[begin])
        return processes

    def _note_time(self, process: ProcessLog, key: str, record: Record) -> None:
        if key and (kind := kind_of(record)) not in (Kind.STACK, Kind.COLLECTIVES):
            if kind is not Kind.EVENT:
                process.last_said = max(process.last_said, key)
            process.first, process.last = min(process.first or key, key), max(process.last, key)
            if record["role"] == "main":
                process.last_own = max(process.last_own, key)

    def _read(
        self, process: ProcessLog, records: list[Record], at: int, key: str, position: int, work: float
    ) -> None:
        record, kind = records[at], kind_of(records[at])
        if kind in (*_PROGRAMS, Kind.NCCL, Kind.LAUNCHER):
            self.is_filtered |= filters_ranks(record)
            if size := stated_world_size(record):
                self.world_size = max(size, self.world_size or 0) if kind is Kind.NCCL else size
        if may_be_clue(record, kind):
            self._note_clues(process, records, at, key, position, work)
        level = level_number(record["level"])
        has_words = any(map(str.isalnum, record["message"]))
        if has_words and (level >= logging.ERROR or (level >= logging.WARNING and kind is not Kind.STACK)):
            self._note_topic(process, record, level >= logging.ERROR)

    def _note_values(
        self, process: ProcessLog, records: list[Record], at: int, key: str, position: int
    ) -> None:
        record = records[at]
        if kind_of(record) in _PROGRAMS:
            for name, value in process.non_finite.note(record):
                step, time = self._step_at(process, records, at), record["time"] or key or None
                process.non_finite.add(Sighting(name, value, record["rank"], step, time, position))

    def _note_clues(
        self, process: ProcessLog, records: list[Record], at: int, key: str, position: int, work: float
    ) -> None:
        record, has_own_time = records[at], bool(records[at]["time"])
        for clue in clues_in(record):
            clue.source, clue.position, clue.work = len(self._work) - 1, position, work
            clue.has_own_time = has_own_time or clue.record["time"] not in (None, record["time"])
            clue.record["time"] = clue.record["time"] or key or None
            if clue.role is Role.EXIT:
                before = [*self._recent, *records[max(0, at - _LINES_BEFORE) : at]][-_LINES_BEFORE:]
                clue.before = [it for it in before if kind_of(it) in (Kind.LOG, Kind.TEXT)]
            self.is_filtered |= bool(event_of(record).get("filtered"))
            process.add_clue(clue)

    def _step_at(self, process: ProcessLog, records: list[Record], at: int) -> Any:
        alike = (
            it
            for it in reversed(records[max(0, at - 200) : at + 1])
            if it["rank"] in (records[at]["rank"], None)
        )
        known = self._last_step if process.step is None else process.step
        return next((step for it in alike if (step := step_of(it)) is not None), known)

    def _note_topic(self, process: ProcessLog, record: Record, is_error: bool) -> None:
        text = record["message"].strip()[:300]
        topic = (record["level"], record["logger"], fold(text))
        if topic not in process.topics and len(process.topics) >= _MAX_TOPICS * (1 + is_error):
            topic, text = (record["level"], "", ""), "(other messages, too many to group)"
        if len(self.examples) < 200_000 or topic in self.examples:
            self.examples.setdefault(topic, text)
        repeated = record.get("repeated")
        process.topics[topic] += 1 + (repeated if type(repeated) is int else 0)


def _without_digits(records: list[Record]) -> list[bytes]:
    """The messages, in a few calls for all of them."""
    texts = (
        "\0".join(map(_message_of, records)).encode("ascii", "replace").translate(SAME_DIGITS).split(b"\0")
    )
    if len(texts) == len(records):
        return texts
    return [it["message"].encode("ascii", "replace").translate(SAME_DIGITS) for it in records]


def _may_have_non_finite_field(records: list[Record], samples: list[int]) -> bool:
    """JSON has no NaN, so such a field is text. The samples, and one record of each length, show which fields
    there are."""
    some = [*map(records.__getitem__, samples), *dict(zip(map(len, records), records, strict=True)).values()]
    keys = {key for keys in set(map(tuple, some)) for key in keys if is_followed_field(key)}
    return any(str in set(map(type, map(dict.get, records, repeat(key)))) for key in keys)


def _mark_activity(
    records: list[Record], shapes: list[Any], keys: list[str], processes: dict[Any, ProcessLog]
) -> None:
    marks = zip(shapes, (key[:21] for key in keys), strict=True)
    for shape, key in set(compress(marks, (it["message"] != "heartbeat" for it in records))):
        if key and (activity := processes[shape].activity) and shape[-2:] != ("stack", None):
            activity.mark(f"{key}Z", level_number(shape[0]) >= logging.WARNING)


def _earlier(shapes: list[Any], at: int) -> int | None:
    """Where the same line of the same process spoke before, if that was close by."""
    return next((it for it in range(at - 1, max(at - 50, -1), -1) if shapes[it] == shapes[at]), None)
