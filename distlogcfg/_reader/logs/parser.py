"""Turns a source's bytes into batches of records. No damage stops it, and no line is lost."""

from __future__ import annotations

import io
import json
import pickle
import re
from typing import Any

from ..._common.collectives import Call, to_data
from ..._common.flight_recorder import calls_in, groups_in, leaves_out_messages
from ..._common.parsed_record import Kind, Record, make_record
from ..._common.spools import PASS_ON
from .batch import Batch, own_batch, shape_of
from .console_parser import ConsoleParser
from .limits import check_events, check_world
from .source import Source

_PASSED_ON = re.compile(re.escape(PASS_ON) + b".*")
"""A line of a spool that is in the rank's file already."""
_SNIFFED = 8192
_NOT_TEXT = re.compile("[\0-\6\x0e-\x1a\ufffd]")


class Parser:
    """Parses one source.

    A piece that holds only our own records is parsed at once, and any other line by line.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.is_binary = False
        self._is_begun = False
        self._console = ConsoleParser(source)

    def read(self, size: int, to_the_end: bool = True) -> Batch | None:
        """The records of the next `size` bytes, or None once there are no more for now. Raises `PastLimit`.

        With `to_the_end`, nothing more will be written to the source.
        """
        data = self.source.read(size, to_the_end)
        is_first, self._is_begun = not self._is_begun, self._is_begun or bool(data)
        if data and self.source.is_dump:
            self._read_dump(data)
        elif data and (batch := self._own_records(data)):
            return self._checked(batch)
        elif data:
            self.is_binary |= is_first and _is_binary(data)
            self._console.take(_PASSED_ON.sub(b"", data) if self.source.is_spool else data)
        if self._console.has_open_blocks:
            is_over = not data or (to_the_end and self.source.is_read)
            self._console.close_blocks(is_over, has_paused=len(data) < size // 2)
        records, keys = self._console.collect()
        return (
            self._checked(Batch(records, keys, list(map(shape_of, records)), None))
            if data or records
            else None
        )

    def _own_records(self, data: bytes) -> Batch | None:
        if self._console.has_open_blocks or self.source.is_spool or not (batch := own_batch(data)):
            return None
        self._console.pass_over(batch)
        return batch

    def _read_dump(self, data: bytes) -> None:
        try:
            self._console.add({**parse_dump(data), "time": self.source.written_at()})
        except ValueError as error:
            self.source.damage = str(error)

    def _checked(self, batch: Batch) -> Batch:
        check_events([record for record in batch.records if "distlog" in record])
        for _, rank, _, world_size, _, _, role, _, _, _ in set(batch.shapes):
            if role:
                check_world(rank, world_size, self.source.path)
        return batch


def _is_binary(data: bytes) -> bool:
    """Whether over a tenth of the start is not text.

    Runs of NUL bytes do not count: a truncated log has them.
    """
    text = re.sub(b"\0{16,}", b"", data[:_SNIFFED]).decode("utf-8", "replace")
    return len(_NOT_TEXT.findall(text)) > max(2, len(text) / 10)


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and a dump holds only plain data")


def parse_dump(data: bytes) -> Record:
    """Makes a record of a flight recorder's dump, which says how far a rank got. Raises `ValueError`."""
    try:
        dump = json.loads(data) if data[:1] == b"{" else _PlainData(io.BytesIO(data)).load()
        calls = calls_in(dump, groups_in(dump))
        recorded = "some" if leaves_out_messages(dump) else "all"
    except Exception as error:
        raise ValueError(f"is no flight recorder dump: {error}") from None
    message = "; ".join(_described(call) for call in calls if call.state != "queued") or "no collectives"
    record = make_record("flight_recorder", "INFO", message, Kind.COLLECTIVES)
    record["distlog"] = {**record["distlog"], "calls": to_data(calls), "recorded": recorded}
    return record


def _described(call: Call) -> str:
    unnamed = call._replace(group=call.group._replace(name=""))
    return f"group {call.group.label}: {'finished' if call.state == 'done' else 'waits in'} {unnamed}"
