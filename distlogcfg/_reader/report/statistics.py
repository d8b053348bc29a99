"""Counts what a run said while the scan reads it, in bounded memory. None of this decides a diagnosis."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from ..._common.parsed_record import Kind, Record, is_own_record, kind_of, level_number
from ..diagnosis.grouping import GroupedBatch, LineGroup
from ..diagnosis.line_classes import step_of, template_of
from ..diagnosis.processes import Process
from ..diagnosis.scan import OF_PROGRAM
from .activity import Activity
from .non_finite import NonFinite, Sighting, is_followed_field, may_be_in_text

ProblemKey = tuple[str, str, str]
"""A warning or an error: its level, its logger, and its message with the numbers taken out."""
_MAX_PROBLEMS = 300
"""A process keeps that many distinct warnings, and as many errors."""
_MAX_EXAMPLES, _MAX_MESSAGES = 200_000, 20_000
_LOOK_BACK_FOR_STEP, _LOOK_BACK_FOR_COPY = 200, 32
_MAY_BE_NOISE = (*OF_PROGRAM, Kind.NCCL, Kind.C10)


@dataclass
class Noise:
    """A routine message, whatever its numbers."""

    logger: str
    warns: bool
    example: str
    is_work: bool
    """Whether it tells of the training itself."""
    rank: int | None
    count: int = 0
    is_from_many: bool = False
    """Whether several ranks say it."""


class Statistics:
    def __init__(self, with_activity: bool = False) -> None:
        """`with_activity` also notes when each process wrote, for the timeline."""
        self._with_activity = with_activity
        self.problems: dict[Process, Counter[ProblemKey]] = defaultdict(Counter)
        self.examples: dict[ProblemKey, str] = {}
        self.non_finite: dict[Process, NonFinite] = defaultdict(NonFinite)
        self.activity: dict[Process, Activity] = defaultdict(Activity)
        self._noise: dict[tuple[str, bool, str], Noise] = {}
        self._recent: list[Record] = []
        """The last record of the batch before."""

    def add(self, batch: GroupedBatch) -> None:
        if self._may_have_non_finite(batch):
            for at in range(len(batch.records)):
                self._note_values(batch, at)
        for group in batch.groups:
            if group.level < logging.ERROR and group.kind in _MAY_BE_NOISE:
                self._count_noise(batch.records, group)
        self._recent = batch.records[-1:]
        for at, group, _ in batch.unusual:
            if group.level >= (logging.ERROR if group.kind is Kind.STACK else logging.WARNING):
                self._count_problem(batch.writer_of(at), batch.records[at], group.level >= logging.ERROR)
        if self._with_activity:
            self._mark_activity(batch)

    def commonest_first(self) -> list[Noise]:
        return sorted(self._noise.values(), key=lambda noise: -noise.count)

    def _count_noise(self, records: list[Record], group: LineGroup) -> None:
        record, warns = records[group.last], group.level >= logging.WARNING
        key = record["logger"], warns, group.line_class.template
        if (noise := self._noise.get(key)) is None:
            if len(self._noise) > _MAX_MESSAGES:
                commonest = sorted(self._noise.items(), key=lambda pair: -pair[1].count)
                self._noise = dict(commonest[: _MAX_MESSAGES // 2])
            is_work = group.line_class.work == 1
            noise = self._noise[key] = Noise(key[0], warns, record["message"][:300], is_work, record["rank"])
        noise.count += group.size
        if record["rank"] is not None:
            noise.is_from_many |= record["rank"] != noise.rank
        elif group.size > 1 and not noise.is_from_many:  # only the same words close by show that
            close_by = records[max(0, group.last - _LOOK_BACK_FOR_COPY) : group.last]
            noise.is_from_many = any(other["message"] == record["message"] for other in close_by)

    def _count_problem(self, process: Process, record: Record, is_error: bool) -> None:
        if not any(map(str.isalnum, record["message"])):
            return
        text, counts = record["message"].strip()[:300], self.problems[process]
        problem = record["level"], record["logger"], template_of(text)
        if problem not in counts and len(counts) >= (2 * _MAX_PROBLEMS if is_error else _MAX_PROBLEMS):
            problem, text = (record["level"], "", ""), "(other messages, too many to group)"
        if len(self.examples) < _MAX_EXAMPLES:
            self.examples.setdefault(problem, text)
        repeated = record.get("repeated")
        counts[problem] += 1 + (repeated if type(repeated) is int else 0)

    def _may_have_non_finite(self, batch: GroupedBatch) -> bool:
        """Whether each record must be searched for a loss. In JSON, a field that is NaN is text."""
        records = batch.records
        samples = [records[group.last] for group in batch.groups]
        if any(may_be_in_text(sample["message"]) for sample in samples):
            return True
        if any(
            process in self.non_finite and self.non_finite[process].lasting
            for process in batch.writers.values()
        ):
            return True
        # The samples, and one record of each length, show which fields there are.
        some = [*samples, *dict(zip(map(len, records), records, strict=True)).values()]
        fields = {key for keys in set(map(tuple, some)) for key in filter(is_followed_field, keys)}
        return any(str in set(map(type, map(dict.get, records, repeat(key)))) for key in fields)

    def _note_values(self, batch: GroupedBatch, at: int) -> None:
        record, values = batch.records[at], self.non_finite[batch.writer_of(at)]
        for name, value in values.note(record) if kind_of(record) in OF_PROGRAM else ():
            step, time = self._step_at(batch, at), record["time"] or batch.keys[at] or None
            values.add(Sighting(name, value, record["rank"], step, time, batch.position + at))

    def _step_at(self, batch: GroupedBatch, at: int) -> Any:
        """The step that the record states, or else its writer's record just before.

        An earlier step may be out of date.
        """
        record = batch.records[at]
        before = batch.records[max(0, at - _LOOK_BACK_FOR_STEP) : at] or self._recent
        previous = next(
            (earlier for earlier in reversed(before) if earlier["rank"] in (record["rank"], None)), None
        )
        step = step_of(record)
        # A profile records a bar only now and then.
        if step is None and previous and not (previous["logger"] == "progress" and is_own_record(previous)):
            return step_of(previous)
        return step

    def _mark_activity(self, batch: GroupedBatch) -> None:
        tenths = (key[:21] for key in batch.keys)
        for shape, tenth in set(zip(batch.shapes, tenths, strict=True)):
            level, *_, logger, caller = shape
            if tenth and (logger, caller) != ("stack", None):
                self.activity[batch.writers[shape]].mark(f"{tenth}Z", level_number(level) >= logging.WARNING)
