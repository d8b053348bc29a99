"""Makes records of the bytes in one spool, by the same line formats as the reader uses."""

from __future__ import annotations

import logging
import os
import re
from contextlib import suppress

from .._common import message_templates
from .._common.line_formats.crash_lines import Abort, Continued, StackDump, Traceback, open_crash
from .._common.line_formats.table import NATIVE, parse_line
from .._common.parsed_record import Kind, Record, detail, kind_of, level_number
from .._common.print_levels import level_of
from .._common.spools import PASS_ON
from .._records.content import own_record
from .._records.redaction.finder import masked
from .._records.text import strip_escapes
from .._records.values import MAX_TEXT
from .._sinks.console_fd import descriptor
from .._sinks.emitter import Emitter

_PLACE = "native", 0
_TORCHS_PREFIX = re.compile(r"^\[rank\d+\]: ?")
_FRAMES = b"frame #", b"Exception raised from"
_LOOK_AHEAD = 12
"""Lines of any form belong to a C++ error if its frames follow within this many."""
_MAX_SHAPES = 500


class SpoolParser:
    def __init__(self, emitter: Emitter, number: int) -> None:
        self._emitter, self._number = emitter, number
        self._logger = ("stdout", "stderr")[number - 1]
        self._unfinished, self._before = b"", ""
        self._block: Traceback | Abort | StackDump | Continued | None = None
        self._block_size = 0
        self._levels: dict[object, int] = {}
        """A cache of the levels of lines of no known form.

        Its key ignores their numbers, except for whether each is 0.
        """

    @property
    def held(self) -> int:
        """How many of the latest bytes are not yet in a record."""
        return len(self._unfinished) + self._block_size

    def take(self, data: bytes) -> None:
        if b"PRIVATE KEY" in data and self._emitter.plan.redact is not None:  # it spans lines
            data = os.fsencode(masked(os.fsdecode(data)))
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        if len(self._unfinished) > MAX_TEXT // 2:
            lines, self._unfinished = [*lines, self._unfinished], b""
        for at, line in enumerate(lines):
            if self._block:
                self._block_size += len(line) + 1
            own, is_record, record = line.partition(PASS_ON)
            if own.strip():
                self._take_line(own, bool(self._block) and _has_frames(lines[at : at + _LOOK_AHEAD]))
            if is_record:
                with suppress(OSError):
                    descriptor(self._number).write(record + b"\n")

    def flush(self) -> None:
        self.take(b"\n")
        self._close()

    def _take_line(self, data: bytes, precedes_frames: bool) -> None:
        text = strip_escapes(data.decode("utf-8", "backslashreplace")).rstrip("\r")
        words, figures = message_templates.split(text)
        shape = *words, *map("0".__eq__, figures)
        level = None if self._block else self._levels.get(shape)
        if level is None:
            if self._take_known(_TORCHS_PREFIX.sub("", text), precedes_frames):
                if self._block and not self._block_size:
                    self._block_size = len(data) + 1
                return
            level = level_of(text, self._emitter.plan.trouble)
            if len(self._levels) >= _MAX_SHAPES:
                self._levels.clear()
            if len(text) < 300:
                self._levels[shape] = level
        self._before = text
        if not self._emitter.emit_call(self._logger, level, text, (), None, _PLACE):
            self._emitter.emit(own_record(self._logger, level, text, _PLACE))

    def _take_known(self, line: str, precedes_frames: bool) -> bool:
        """Returns whether the line has a known form, or belongs to the lines before it."""
        record, block = parse_line(line, None, NATIVE), self._block
        if block and (record is None or kind_of(record) is Kind.FRAME):
            is_inside = precedes_frames and isinstance(block, (Abort, Continued)) and block.add(line)
            if is_inside or block.take(line):
                return True
        self._close()
        if record is None or kind_of(record) is Kind.FRAME:
            self._block = open_crash(line, False, self._before)
            return bool(self._block)
        if kind_of(record) is Kind.C10 and level_number(record["level"]) >= logging.WARNING:
            self._block = Continued(record)
        else:
            self._emit(record)
        return True

    def _close(self) -> None:
        block, self._block, self._block_size = self._block, None, 0
        if block:
            self._emit(block.record())

    def _emit(self, parsed: Record) -> None:
        """Writes a parsed record.

        A traceback becomes a plain error, since it may be a subprocess's and need not have ended the rank.
        """
        kind, (file, _, line) = kind_of(parsed), str(parsed["caller"]).rpartition(":")
        fields = {"device": parsed["device"]} if "device" in parsed else None
        place = (file, int(line)) if file else _PLACE
        if kind in (Kind.NCCL, Kind.C10, Kind.ABORT, Kind.STACK):
            level = level_number(parsed["level"])
            record = own_record(parsed["logger"], level, parsed["message"], place, fields, kind=kind.value)
            record.stack_info = parsed.get("stack")
        else:
            logger = parsed["logger"] if file else self._logger
            record = own_record(
                logger, level_number(parsed["level"]), detail(parsed) or parsed["message"], place
            )
        self._emitter.emit(record)


def _has_frames(lines: list[bytes]) -> bool:
    return any(line.startswith(_FRAMES) for line in lines)
