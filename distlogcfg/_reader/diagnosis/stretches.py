"""Reads a stretch of a run's records into its processes' logs.

Most records are routine, and of those that differ only in their digits it looks at the last. Only warnings,
errors and lines that state a fact are read one by one.
"""

from __future__ import annotations

import logging
from itertools import accumulate, compress, repeat
from typing import Any, NamedTuple

from ..._lines.record import Kind, Record, event_of, kind_of, level_number
from ..._logs.batch import Batch
from .alike import Group, grouped
from .clues import Clue, clues_in, may_be_clue
from .input_log import LINES_KEPT, InputLog
from .noise_counts import NoiseCounts
from .non_finite import Sighting, is_followed_field
from .process_log import ProcessLog, Topic
from .roster import Roster
from .signatures import Role
from .traits import Traits, filters_ranks, gist, stated_world_size, step_of, traits_of

_MOST_TOPICS, _MOST_EXAMPLES, _MOST_TRAITS = 300, 200_000, 20_000
"""These bound the memory. A process keeps that many distinct warnings, and as many errors."""
_LOOK_BACK = 200
"""Records before a line in which its step is looked for, and its writer's line before."""
_REST_OF_MESSAGE = 6
"""Records after a traceback that may be further lines of its exception's message."""
_OF_PROGRAM = (Kind.LOG, Kind.TEXT, Kind.PROGRESS, Kind.TRACEBACK)
_MAY_BE_NOISE = (*_OF_PROGRAM, Kind.NCCL, Kind.C10)


class _Stretch(NamedTuple):
    records: list[Record]
    keys: list[str]
    shapes: list[Any]
    position: int
    """Of its first record, among all of the run's."""
    input: InputLog
    writers: dict[Any, ProcessLog]
    """By the shape of their records."""

    def writer_of(self, at: int) -> ProcessLog:
        return self.writers[self.shapes[at]]


class StretchReader:
    def __init__(self, roster: Roster, with_activity: bool) -> None:
        self._roster, self._with_activity = roster, with_activity
        self.noise = NoiseCounts()
        self.examples: dict[Topic, str] = {}
        self.world_size: int | None = None
        """As some line states it."""
        self.is_filtered = False
        """Whether torchrun was told to show only some ranks."""
        self.has_torchrun = False
        """Whether some line is torchrun's."""
        self._traits: dict[object, Traits] = {}
        self._last_step: Any = None

    def read(self, batch: Batch, input: InputLog, position: int, has_files: bool) -> None:
        stretch = _Stretch(batch.records, batch.keys, batch.shapes, position, input, {})
        numbers, groups = grouped(batch.records, batch.shapes)
        lasts = [group.last for group in groups.values()]
        self._find_writers(stretch, lasts, has_files)
        traits = {number: self._read_group(stretch, group) for number, group in groups.items()}
        if _may_have_non_finite(stretch, traits, lasts):
            for at in range(len(numbers)):
                self._note_values(stretch, at)
        work = {number: own.work for number, own in traits.items()}
        if unusual := {number for number, own in traits.items() if own.needs_reading}:
            work_before = list(accumulate(map(work.__getitem__, numbers), initial=input.work))
            for at in compress(range(len(numbers)), map(unusual.__contains__, numbers)):
                self._read_record(stretch, at, traits[numbers[at]], work_before[at])
        for number, group in groups.items():
            record = batch.records[group.last]
            input.work += work[number] * group.size
            if work[number] == 1 and record["time"]:
                input.worked_at = record["time"]
            if traits[number].has_step or "step" in record:
                self._note_step(stretch.writer_of(group.last), record)
        input.recent.extend(batch.records[-LINES_KEPT:])
        if self._with_activity:
            _mark_activity(stretch)

    # Once for each group of lines that are alike.

    def _find_writers(self, stretch: _Stretch, lasts: list[int], has_files: bool) -> None:
        """Also notes each process's times and its last words."""
        last_of_shape = {stretch.shapes[at]: at for at in lasts}
        for at in sorted(last_of_shape.values()):
            record, shape = stretch.records[at], stretch.shapes[at]
            process = stretch.writers[shape] = self._roster.process_of(record)
            kind = kind_of(record)
            _note_time(process, stretch.keys[at], record, kind)
            is_main = record["role"] in ("main", None)
            if is_main and kind in (Kind.LOG, Kind.TRACEBACK) and record["logger"] != "progress":
                process.last_words = record
                if has_files and (before := _same_shape_before(stretch.shapes, at)) is not None:
                    process.pace = stretch.keys[before], stretch.keys[at]
        _note_time(stretch.writer_of(0), stretch.keys[0], stretch.records[0], kind_of(stretch.records[0]))

    def _read_group(self, stretch: _Stretch, group: Group) -> Traits:
        record = stretch.records[group.last]
        level, kind = level_number(record["level"]), kind_of(record)
        key = record["logger"], level, kind, group.text[:500]
        if (traits := self._traits.get(key)) is None:
            if len(self._traits) > _MOST_TRAITS:
                self._traits.clear()
            traits = self._traits[key] = traits_of(record, kind, level)
        if level < logging.ERROR and kind in _MAY_BE_NOISE:
            self.noise.add(stretch.records, group.last, level >= logging.WARNING, traits, group.size)
        if traits.work and kind is not Kind.TEXT:
            stretch.input.last_logged = stretch.position + group.last
        return traits

    def _note_step(self, process: ProcessLog, record: Record) -> None:
        """A step that the program binds beats one that is read from a text."""
        is_bound = "step" in record
        if record["role"] not in ("main", None) or (process.is_step_bound and not is_bound):
            return
        if (step := step_of(record)) is not None:
            process.step = self._last_step = step
            process.is_step_bound |= is_bound

    # Once for each record that needs it.

    def _read_record(self, stretch: _Stretch, at: int, traits: Traits, work: float) -> None:
        record, process = stretch.records[at], stretch.writer_of(at)
        kind, level = kind_of(record), level_number(record["level"])
        if traits.states_fact and kind in (*_OF_PROGRAM, Kind.NCCL, Kind.LAUNCHER):
            self.is_filtered |= filters_ranks(record)
            if size := stated_world_size(record):  # NCCL states the size of each group
                self.world_size = max(size, self.world_size or 0) if kind is Kind.NCCL else size
        self.has_torchrun |= kind is Kind.LAUNCHER and record["logger"].startswith("torch")
        if may_be_clue(record, kind):
            for clue in clues_in(record):
                _place(clue, stretch, at, work)
                self.is_filtered |= bool(event_of(record).get("filtered"))
                process.add_clue(clue)
        if traits.is_error:
            stretch.input.note_error(record, traits.folded, work)
        is_warning = level >= logging.WARNING and kind is not Kind.STACK
        if (is_warning or level >= logging.ERROR) and any(map(str.isalnum, record["message"])):
            self.note_topic(process, record, is_error=level >= logging.ERROR)

    def note_topic(self, process: ProcessLog, record: Record, is_error: bool) -> None:
        """Counts a warning or an error."""
        text = record["message"].strip()[:300]
        topic = record["level"], record["logger"], gist(text)
        if topic not in process.topics and len(process.topics) >= (
            2 * _MOST_TOPICS if is_error else _MOST_TOPICS
        ):
            topic, text = (record["level"], "", ""), "(other messages, too many to group)"
        if len(self.examples) < _MOST_EXAMPLES:
            self.examples.setdefault(topic, text)
        repeated = record.get("repeated")
        process.topics[topic] = process.topics.get(topic, 0) + 1 + (repeated if type(repeated) is int else 0)

    def _note_values(self, stretch: _Stretch, at: int) -> None:
        record, process = stretch.records[at], stretch.writer_of(at)
        if kind_of(record) in _OF_PROGRAM:
            for name, value in process.non_finite.note(record):
                step, time = self._step_at(stretch, at), record["time"] or stretch.keys[at] or None
                process.non_finite.add(
                    Sighting(name, value, record["rank"], step, time, stretch.position + at)
                )

    def _step_at(self, stretch: _Stretch, at: int) -> Any:
        rank, known = stretch.records[at]["rank"], stretch.writer_of(at).step
        for record in reversed(stretch.records[max(0, at - _LOOK_BACK) : at + 1]):
            if record["rank"] in (rank, None) and (step := step_of(record)) is not None:
                return step
        return self._last_step if known is None else known


def _note_time(process: ProcessLog, key: str, record: Record, kind: Kind) -> None:
    """A dump has only the time of its file."""
    if kind not in (Kind.STACK, Kind.COLLECTIVES):
        process.heard_at(key, is_own=record["role"] == "main")
        if kind is not Kind.EVENT:
            process.last_said = max(process.last_said, key)


def _same_shape_before(shapes: list[Any], at: int) -> int | None:
    """Where the same line of the same process spoke before, if that was close by."""
    earlier = range(at - 1, max(at - _LOOK_BACK, -1), -1)
    return next((before for before in earlier if shapes[before] == shapes[at]), None)


def _place(clue: Clue, stretch: _Stretch, at: int, work: float) -> None:
    """Gives a clue its place in the input, and the lines round it that may explain it."""
    input = stretch.input
    clue.source, clue.position, clue.work = input.number, stretch.position + at, work
    clue.has_own_time = bool(clue.record["time"])
    clue.record["time"] = clue.record["time"] or stretch.keys[at] or None
    if clue.role in (Role.EXIT, Role.OUTSIDE):
        before = [*input.recent, *stretch.records[max(0, at - _LOOK_BACK) : at]][-_LOOK_BACK:]
        clue.lines_before = [record for record in before if kind_of(record) in (Kind.LOG, Kind.TEXT)]
        clue.errors_before = input.unusual_errors(work)
    elif clue.kind is Kind.TRACEBACK:
        clue.lines_after = stretch.records[at + 1 : at + 1 + _REST_OF_MESSAGE]


def _may_have_non_finite(stretch: _Stretch, traits: dict[int, Traits], samples: list[int]) -> bool:
    """Whether each record must be searched for a loss. In JSON, a field that is NaN is text."""
    if any(own.may_be_non_finite for own in traits.values()):
        return True
    if any(process.non_finite.lasting for process in stretch.writers.values()):
        return True
    records = stretch.records
    # The samples, and one record of each length, show which fields there are.
    some = [*map(records.__getitem__, samples), *dict(zip(map(len, records), records, strict=True)).values()]
    fields = {key for keys in set(map(tuple, some)) for key in filter(is_followed_field, keys)}
    return any(str in set(map(type, map(dict.get, records, repeat(key)))) for key in fields)


def _mark_activity(stretch: _Stretch) -> None:
    tenths = (key[:21] for key in stretch.keys)
    for shape, tenth in set(zip(stretch.shapes, tenths, strict=True)):
        level, *_, logger, caller = shape
        if tenth and (activity := stretch.writers[shape].activity) and (logger, caller) != ("stack", None):
            activity.mark(f"{tenth}Z", level_number(level) >= logging.WARNING)
