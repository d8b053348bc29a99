"""Finds the last records of a run from the ends of its files."""

from __future__ import annotations

from collections.abc import Sequence

from .merge import Copies, Entry, Keep, may_overlap, merge
from .parser import Parser
from .source import Source

_FIRST_TRY = 8192
_GROWTH = 8


def last_entries(
    sources: Sequence[Source], count: int, keep: Keep | None, to_the_end: bool
) -> tuple[list[Entry], list[Parser]]:
    """Returns the last `count` records that pass, and parsers that go on after them.

    It reads further back in a file only while the unread part may hold one of those records.
    """
    ends = [_End(source, keep, to_the_end, count) for source in sources]
    unfinished = ends
    while unfinished:
        for end in unfinished:
            end.read_more()
        entries = sorted((entry for end in ends for entry in end.entries), key=lambda entry: entry[0])
        if may_overlap(list(sources)):
            entries = list(filter(Copies().is_new, entries))
        entries = entries[max(len(entries) - count, 0) :]
        oldest = entries[0][0] if entries and len(entries) == count else ""
        unfinished = [end for end in ends if count and end.may_have_more_since(oldest)]
    return entries, [end.parser for end in ends]


class _End:
    """The last records of one source."""

    def __init__(self, source: Source, keep: Keep | None, to_the_end: bool, count: int) -> None:
        self._source, self._keep, self._to_the_end, self._count = source, keep, to_the_end, count
        self._size, self._is_whole, self._first_key = _FIRST_TRY, False, ""
        self.entries: list[Entry] = []
        self.parser = Parser(source)

    def read_more(self) -> None:
        """Reads again, from further back.

        A console is always read whole, since its lines get ranks and times from earlier ones.
        """
        last = self._source.last_bytes(self._size)
        self._is_whole, self._size = last is None, self._size * _GROWTH
        self.parser, self.entries, self._first_key = Parser(last or self._source), [], ""
        for entries in merge([self.parser], self._note_and_keep, self._to_the_end):
            self.entries += entries
            del self.entries[: max(len(self.entries) - self._count, 0)]

    def _note_and_keep(self, record: dict[str, object], key: str) -> bool:
        self._first_key = self._first_key or key
        return self._keep is None or self._keep(record, key)

    def may_have_more_since(self, oldest: str) -> bool:
        is_read_far_enough = len(self.entries) == self._count or "" < self._first_key < oldest
        return not (self._is_whole or is_read_far_enough)
