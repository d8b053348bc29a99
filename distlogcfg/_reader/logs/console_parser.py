"""Makes records of a console, line by line.

Many processes write there. A *writer* is all the lines with one prefix, and each writer may have one record
of several lines open, a *block*. A record's *key* is where it sorts: its time, or else that of the record
before.
"""

from __future__ import annotations

import re
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

from ..._common.line_formats.crash_lines import Traceback
from ..._common.line_formats.table import Block, open_block, parse_line
from ..._common.message_templates import SAME_DIGITS
from ..._common.parsed_record import Kind, Record, event_of, kind_of, make_record, normalise
from ..._common.times import parse_time
from ..._common.tracebacks import HEADER
from ..._records.text import strip_escapes
from . import line_splitting
from .batch import Batch
from .line_cache import LineCache
from .prefixes import NO_PREFIX, Prefix, Prefixes
from .source import Source
from .text_console import open_own_text

_DATE = re.compile(r"20\d\d-\d\d-\d\d[ T_]\d\d:\d\d:\d\d")
_MAX_WRITERS = 100_000
"""No more writers or processes are remembered, which bounds the memory."""
_LONGEST_WAIT = 10_000
"""Lines of other writers after which a block is closed."""


class _Place(NamedTuple):
    """Where a record began."""

    prefix: Prefix
    line_number: int
    key: str


class ConsoleParser:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._found: list[tuple[int, str, Record]] = []
        """Each record with its line's number and its key."""
        self._blocks: dict[str, tuple[Block, _Place]] = {}
        self._last_line_of: dict[str, str] = {}
        self._line_number, self._writer, self._key = 0, "", ""
        self._near: str | None = None
        """A time with a year, for the lines that have none."""
        self._has_own_times = False
        """Whether the console has records of ours.

        Other lines then keep their order, since their times may be in another zone.
        """
        self._rank_of: dict[tuple[str, int], int] = {}
        """By host and pid."""
        self._ranks_learnt = 0
        self._cached_under: object = None

    @cached_property
    def _prefixes(self) -> Prefixes:
        return Prefixes()

    @cached_property
    def _cache(self) -> LineCache:
        return LineCache()

    @property
    def has_open_blocks(self) -> bool:
        return bool(self._blocks)

    def take(self, data: bytes) -> None:
        """Takes whole lines."""
        data = line_splitting.with_redraws_apart(data.replace(b"\r\n", b"\n"))
        text = data.decode("utf-8", "backslashreplace")
        self._prefixes.preview(text)
        if self._source.is_spool:
            self._key = self._source.written_at() or ""
        if self._near is None and (date := _DATE.search(text)):
            self._near = parse_time(date[0])
        self._take_lines(text.split("\n"), data.translate(SAME_DIGITS).split(b"\n"))

    def pass_over(self, batch: Batch) -> None:
        """Learns times and ranks from a batch of our records that did not go through this parser."""
        self._key, self._has_own_times = batch.keys[-1], True
        if not self._source.is_rank_file:
            for _, rank, _, _, host, pid, *_ in set(batch.shapes):
                self._learn_rank(host, pid, rank)

    def add(self, record: Record) -> None:
        """Adds a record that did not come from a line, such as a flight recorder's dump."""
        self._add(record, self._here(NO_PREFIX))

    def close_blocks(self, is_over: bool, has_paused: bool) -> None:
        """Closes the blocks to which no more lines will come."""
        for writer, (block, place) in list(self._blocks.items()):
            # A rank's traceback is mostly its last output, so no line of its own will come to close it.
            is_passed = block.is_complete and writer != self._writer and has_paused
            if is_over or is_passed or self._line_number - place.line_number > _LONGEST_WAIT:
                self._close(writer)

    def collect(self) -> tuple[list[Record], list[str]]:
        """Returns the records that are complete since the last call, in the order in which they began, and
        their keys."""
        found, self._found = sorted(self._found, key=itemgetter(0)), []
        return list(map(itemgetter(2), found)), list(map(itemgetter(1), found))

    # The fast path, through the cache.

    def _take_lines(self, lines: list[str], shapes: list[bytes]) -> None:
        recall, blocks, last_line_of, found = (
            self._cache.recall,
            self._blocks,
            self._last_line_of,
            self._found,
        )
        self._is_cache_valid()
        for number, (line, shape) in enumerate(zip(lines, shapes, strict=True), self._line_number + 1):
            if (known := recall(shape, line)) and known[1] not in blocks:
                record, writer, text = known
                if record["time"] and not self._has_own_times:
                    self._key = self._near = record["time"]
                self._writer, last_line_of[writer] = writer, text
                found.append((number, self._key, record))
            elif line and not line.isspace():
                self._line_number = number
                self._parse_and_learn(line, shape)
        self._line_number = number

    def _parse_and_learn(self, line: str, shape: bytes) -> None:
        records, blocks = len(self._found), len(self._blocks)
        self._parse(line)
        gave_one_record = len(self._found) == records + 1 and len(self._blocks) == blocks
        if self._is_cache_valid() and gave_one_record and self._writer not in self._blocks:
            text = self._last_line_of.get(self._writer, "\n")
            self._cache.learn(shape, line, self._found[-1][2], self._writer, text)

    def _is_cache_valid(self) -> bool:
        """Whether the cache still holds.

        It is emptied if anything has changed that gives a line's head its meaning.
        """
        month = (self._near or "")[:7]
        before, self._cached_under = (
            self._cached_under,
            (self._prefixes.knowledge(), self._ranks_learnt, month),
        )
        if before != self._cached_under:
            self._cache.forget()
        return before == self._cached_under

    # One line, parsed in full.

    def _parse(self, line: str) -> None:
        prefix, rest = self._prefixes.split(strip_escapes(line.removeprefix("\ufeff").rstrip("\r")))
        for piece in line_splitting.texts_and_objects(rest):
            if isinstance(piece, str):
                self._take_text(piece, prefix)
            else:
                self._take_object(piece, prefix)

    def _take_object(self, data: Record, prefix: Prefix) -> None:
        if (wrapped := line_splitting.unwrapped(data)) is not None:
            if time := parse_time(str(data.get("time") or data.get("timestamp"))):
                self._key = self._near = time
            for line in wrapped.split("\n"):
                self._parse(line)
            return
        record = normalise(data)
        if record["time"] and "role" in data:
            self._key, self._near, self._has_own_times = record["time"], record["time"], True
        if "rank" in data:
            self._prefixes.learn(prefix, record["rank"])
            self._learn_rank(record["host"], record["pid"], record["rank"])
            self._found.append((self._line_number, self._key, record))
        else:
            self._add(record, self._here(prefix))

    def _take_text(self, text: str, prefix: Prefix) -> None:
        first, *later = line_splitting.lines_in(text)
        self._take_line(first, prefix)
        for line in later:
            inner, rest = self._prefixes.split(line)
            if inner.text:  # it keeps the launcher's prefix, but not the rank's that came first
                writer = prefix.text.partition("[rank")[0] + inner.text
                self._take_line(rest, inner._replace(text=writer, fields=prefix.fields | inner.fields))
            else:
                self._take_line(line, prefix)

    def _take_line(self, line: str, prefix: Prefix) -> None:
        if not line or line.isspace():
            return
        writer = self._writer = prefix.text
        before = self._last_line_of.get(writer, "")
        if len(self._last_line_of) < _MAX_WRITERS:
            self._last_line_of[writer] = line
        if own := open_own_text(line):
            self._open(own, prefix)
            return
        is_indented_in_block = line.startswith(" ") and writer in self._blocks
        record = None if is_indented_in_block else parse_line(line, self._near)
        if writer in self._blocks and self._block_takes(writer, line, record):
            return
        if record and HEADER in record["message"] and line.endswith(":") and writer not in self._blocks:
            self._open_behind_message(record, prefix)
        elif block := None if record else open_block(line, prefix.is_torchs_hook, before):
            self._open(block, prefix)
        else:
            self._add(record or make_record("text", None, line), self._here(prefix))

    def _open_behind_message(self, record: Record, prefix: Prefix) -> None:
        """Opens a traceback that begins in the middle of a logger's line."""
        record["message"] = record["message"].partition(HEADER)[0]
        self._add(record, self._here(prefix))
        self._open(
            Traceback(f"{HEADER}:", prefix.is_torchs_hook, before=record["message"], is_mid_line=True), prefix
        )

    def _block_takes(self, writer: str, line: str, record: Record | None) -> bool:
        """Offers the line to the writer's block. `record` is what the line would be by itself.

        Another process's record may fall between the lines of a block, and does not close one that is
        unfinished.
        """
        block, place = self._blocks[writer]
        kind = record and kind_of(record)
        is_bracketed_text = record is not None and record["level"] is None and line.startswith("[")
        is_in_message = place.prefix.is_torchs_hook and block.is_complete and kind is Kind.LOG
        if kind in (None, Kind.FRAME) or is_bracketed_text or is_in_message:
            if block.take(line):
                return True
            self._close(writer)
        elif block.is_complete or kind is Kind.LAUNCHER:
            self._close(writer)
        return False

    def _open(self, block: Block, prefix: Prefix) -> None:
        if prefix.text in self._blocks:
            self._close(prefix.text)
        self._blocks[prefix.text] = block, self._here(prefix)

    def _close(self, writer: str) -> None:
        block, place = self._blocks.pop(writer)
        record = block.record()
        if kind_of(record) is Kind.STACK and "pid" in self._source.hints:
            record["time"] = self._source.written_at()
        self._add(record, place)

    # Who wrote a record, and when.

    def _here(self, prefix: Prefix) -> _Place:
        return _Place(prefix, self._line_number, self._key)

    def _add(self, record: Record, place: _Place) -> None:
        rank_in_group, key = record.pop("_group_rank", None), place.key
        if place.prefix.fields or self._source.hints:
            self._fill_in(record, place.prefix)
        if record["rank"] is None:
            record["rank"] = rank_in_group
        if record["pid"]:
            self._learn_rank(record["host"], record["pid"], record["rank"])
            record["rank"] = self._rank_of.get((_short(str(record["host"])), record["pid"]), record["rank"])
        if record["time"] and not self._has_own_times:
            key = self._key = self._near = record["time"]
        self._found.append((place.line_number, key, record))

    def _fill_in(self, record: Record, prefix: Prefix) -> None:
        """Adds what the line's prefix and the file's name say."""
        if prefix.fields.get("rank") is not None and prefix.text.endswith("]:"):
            record["rank"] = prefix.fields["rank"]  # torch knows better than a word in the message
        for name, value in (self._source.hints | prefix.fields).items():
            if name == "logger" or (name != "_task" and record.get(name) is None):
                record[name] = value
        if prefix.is_filtered:
            record["distlog"] = {**event_of(record), "filtered": True}
        if "_task" in prefix.fields and kind_of(record) is Kind.LAUNCHER and record["logger"] != "slurm":
            self._prefixes.tasks_are_ranks, record["rank"] = False, None  # each task is a node's launcher

    def _learn_rank(self, host: str | None, pid: int | None, rank: int | None) -> None:
        if not (host and pid) or rank is None or len(self._rank_of) >= _MAX_WRITERS:
            return
        if self._rank_of.get((_short(host), pid)) != rank:
            self._rank_of[_short(host), pid] = rank
            self._ranks_learnt += 1


def _short(host: str) -> str:
    return host.partition(".")[0]
