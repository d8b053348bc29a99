"""Follows whether the loss and the gradient's norm are finite, in a record's fields and in its text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from ..._common.parsed_record import Record

_NAME = r"loss\w{0,30}|grad(?:ient)?[_ -]?norm"
_NOT_FINITE = r"nan|inf|infinity"
_BETWEEN = r"""["']?(?: is| was|\s*[:=])?\s*(?:tensor\()?["']?[-+]?"""
_VALUE = re.compile(rf"(?i)(?<![\w/])([\w/]{{0,30}}(?:{_NAME})){_BETWEEN}(?:({_NOT_FINITE})\b|\.?\d)")
_BAD_VALUE = re.compile(rf"(?i)(?:{_NAME}){_BETWEEN}(?:{_NOT_FINITE})\b|\b(?:nan|non-finite) loss")
_REMARK = re.compile(r"(?i)\b(?:nan|non-finite) loss")
_NOT_MEASURED = re.compile(r"(?i)(?:best|min|max|clip)\W?$|(?:^|[_/])(?:best|min|max|clip|scale)(?:_|$)")
"""A best loss begins as infinity, and a limit may be set to it."""
_FIELD = re.compile(rf"(?i){_NAME}")
_LONGEST = 2000


class Sighting(NamedTuple):
    name: str
    value: str
    """`NaN` or `infinite`."""
    rank: int | None
    step: Any
    time: str | None
    position: int


class NonFinite:
    """The losses and norms of one process that are not finite."""

    def __init__(self) -> None:
        self.first: Sighting | None = None
        self.lasting: dict[str, Sighting] = {}
        """For each value that has not been finite again, where it stopped being so."""

    def note(self, record: Record) -> list[tuple[str, str]]:
        """Forgets the values that are finite again. Returns those that have newly stopped being so."""
        new = []
        for name, value in _values(record):
            if value is None:
                self.lasting.pop(name, None)
            elif name not in self.lasting:
                new.append((name, value))
        if not (new or self.first) and _REMARK.search(record["message"][:_LONGEST]):
            new.append(("", "NaN"))  # a remark has no value that could be followed
        return new

    def add(self, sighting: Sighting) -> None:
        self.first = self.first or sighting
        if sighting.name:
            self.lasting[sighting.name] = sighting


def earliest(sightings: Iterable[Sighting | None]) -> Sighting | None:
    return min(filter(None, sightings), key=lambda seen: (seen.time or "", seen.position), default=None)


def may_be_in_text(message: str) -> bool:
    """Whether a message may show a value that is not finite.

    A plain search for a word comes first, since it is far cheaper.
    """
    message = message[:_LONGEST]
    lower = message.lower()
    return ("nan" in lower or "inf" in lower or "finite" in lower) and bool(_BAD_VALUE.search(message))


@lru_cache(1024)
def is_followed_field(key: str) -> bool:
    return bool(_FIELD.search(key)) and not _NOT_MEASURED.search(key)


def _values(record: Record) -> Iterator[tuple[str, str | None]]:
    """Yields each followed name in a record, with `NaN`, `infinite`, or None if its value is finite."""
    for key in filter(is_followed_field, record):
        text = str(record[key]).lower().lstrip("-")
        if re.fullmatch(_NOT_FINITE, text):
            yield key, _in_words(text)
        elif text[:1].isdigit():
            yield key, None
    message = record["message"][:_LONGEST]
    for match in _VALUE.finditer(message):
        word_before = message[max(match.start() - 5, 0) : match.start()]
        if not (_NOT_MEASURED.search(match[1]) or _NOT_MEASURED.search(word_before)):
            yield match[1], match[2] and _in_words(match[2])


def _in_words(value: str) -> str:
    return "NaN" if value.lower() == "nan" else "infinite"
