"""Sorts a batch of records into groups, so that the scan looks at each kind of line once.

A run has millions of records, and most are routine. Records are one group if they have the same writer and
differ only in their digits.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, compress
from operator import itemgetter
from typing import Any, NamedTuple

from ..._common.message_templates import SAME_DIGITS
from ..._common.parsed_record import Kind, Record, kind_of, level_number
from ..logs.batch import Batch
from .line_classes import LineClass, classify
from .processes import Process, ProcessTable

_MAX_CLASSES = 20_000
_message_of = itemgetter("message")


class LineGroup(NamedTuple):
    last: int
    """The index of its last record."""
    size: int
    kind: Kind
    level: int
    line_class: LineClass


class Unusual(NamedTuple):
    """A record that must be read by itself, and not only as one of its group."""

    at: int
    group: LineGroup
    work: float
    """How many lines of the batch showed work being done before it."""


@dataclass(frozen=True)
class GroupedBatch:
    records: list[Record]
    keys: list[str]
    shapes: list[Any]
    position: int
    """Of its first record, among all of the scan's."""
    groups: list[LineGroup]
    """In the order of their last records."""
    unusual: list[Unusual]
    writers: dict[Any, Process]
    """By the shape of their records."""
    last_of_shapes: list[int]
    """The index of the last record of each shape, in order."""

    def writer_of(self, at: int) -> Process:
        return self.writers[self.shapes[at]]


class Grouper:
    def __init__(self, table: ProcessTable) -> None:
        self._table = table
        self._classes: dict[object, LineClass] = {}

    def grouped(self, batch: Batch, position: int) -> GroupedBatch:
        """Groups a batch. Each step that touches every record is one call into C."""
        records, shapes = batch.records, batch.shapes
        texts, indices = _with_same_digits(records), range(len(records))
        # A group's number is the index of its first record, which is far cheaper to look up than its key.
        firsts: dict[tuple[Any, bytes], int] = {}
        numbers = list(map(firsts.setdefault, zip(shapes, texts, strict=True), indices))
        lasts, sizes = dict(zip(numbers, indices, strict=True)), Counter(numbers)
        groups = {
            number: self._group(records[last], texts[last], last, sizes[number])
            for number, last in sorted(lasts.items(), key=itemgetter(1))
        }
        last_of_shapes = sorted({shapes[group.last]: group.last for group in groups.values()}.values())
        writers = {shapes[at]: self._table.process_of(records[at]) for at in last_of_shapes}
        unusual = _unusual(numbers, groups)
        return GroupedBatch(
            records, batch.keys, shapes, position, list(groups.values()), unusual, writers, last_of_shapes
        )

    def _group(self, record: Record, text: bytes, last: int, size: int) -> LineGroup:
        level, kind = level_number(record["level"]), kind_of(record)
        key = record["logger"], level, kind, text[:500]
        if (line_class := self._classes.get(key)) is None:
            if len(self._classes) > _MAX_CLASSES:
                self._classes.clear()
            line_class = self._classes[key] = classify(record, kind, level)
        return LineGroup(last, size, kind, level, line_class)


def _unusual(numbers: list[int], groups: dict[int, LineGroup]) -> list[Unusual]:
    """The records that must be read one by one. `numbers` has each record's group."""
    wanted = {number for number, group in groups.items() if group.line_class.is_unusual}
    if not wanted:
        return []
    work = {number: group.line_class.work for number, group in groups.items()}
    work_before = list(accumulate(map(work.__getitem__, numbers), initial=0.0))
    indices = compress(range(len(numbers)), map(wanted.__contains__, numbers))
    return [Unusual(at, groups[numbers[at]], work_before[at]) for at in indices]


def _with_same_digits(records: list[Record]) -> list[bytes]:
    joined = "\0".join(map(_message_of, records)).encode("ascii", "replace")
    if len(texts := joined.translate(SAME_DIGITS).split(b"\0")) == len(records):
        return texts
    # Some message has a NUL of its own.
    return [record["message"].encode("ascii", "replace").translate(SAME_DIGITS) for record in records]
