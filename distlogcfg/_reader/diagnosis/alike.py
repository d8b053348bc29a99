"""Groups a stretch of records by who wrote them and by their words, so that each kind of line is looked at
once."""

from __future__ import annotations

from collections import Counter
from operator import itemgetter
from typing import Any, NamedTuple

from ..._lines.record import Record
from ..._records.numbers import SAME_DIGITS

_message_of = itemgetter("message")


class Group(NamedTuple):
    last: int
    """The index of its last record."""
    size: int
    text: bytes
    """Its message, with all digits made 0."""


def grouped(records: list[Record], shapes: list[Any]) -> tuple[list[int], dict[int, Group]]:
    """The number of each record's group, and the groups in the order of their last records.

    A run has millions of records, so every step here is one call into C.
    """
    texts = _with_same_digits(records)
    indices = range(len(records))
    # A group's number is the index of its first record, which is far cheaper to look up than its key.
    firsts: dict[tuple[Any, bytes], int] = {}
    numbers = list(map(firsts.setdefault, zip(shapes, texts, strict=True), indices))
    lasts, sizes = dict(zip(numbers, indices, strict=True)), Counter(numbers)
    in_order = sorted(lasts.items(), key=itemgetter(1))
    return numbers, {number: Group(last, sizes[number], texts[last]) for number, last in in_order}


def _with_same_digits(records: list[Record]) -> list[bytes]:
    joined = "\0".join(map(_message_of, records)).encode("ascii", "replace")
    if len(texts := joined.translate(SAME_DIGITS).split(b"\0")) == len(records):
        return texts
    # Some message has a NUL of its own.
    return [record["message"].encode("ascii", "replace").translate(SAME_DIGITS) for record in records]
