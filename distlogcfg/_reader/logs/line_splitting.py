"""Splits a line of a console, which may hold records, redraws of a bar and other writers' lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from ..._common.parsed_record import TYPES, Record, has_message
from ..._common.tracebacks import HEADER
from ..._records.layouts import restored
from ..._records.text import strip_escapes
from ..._records.values import Cleaner
from . import codec
from .prefixes import prefix_like
from .text_console import open_own_text

_START_OF_RECORD = re.compile(r'\{"(?:time|@timestamp)":')
_END_OF_BAR = re.compile(r"\[\d+:\d\d[^\[\]]{0,40}(?:/s|s/\w+)[^\[\]]{0,300}\]")
_OTHER_WRITERS = "[rank", HEADER, "srun: ", "slurmstepd", "terminate called"
_GLUED = re.compile(
    rf"(?<=[^\s:\]])\s*(?=\[rank\d+\]:|{re.escape(HEADER)}:$|slurmstepd[\w.-]*: |srun: |terminate called )"
    rf"|(?<=\^C)(?=[^\s^])|(?<=\])(?=\[rank\d+\]:|{re.escape(HEADER)}|slurmstepd|srun: )"
)
"""Where one of those writers' lines begins behind one that was cut short."""
_ENVELOPES = ("log", "textPayload")
"""Where Docker's and Google's JSON keep a line."""
_CLOUDWATCH_KEYS = {"message", "timestamp", "ingestionTime", "logStreamName", "eventId"}
_LONGEST_PREFIX = 400
_decode_start = json.JSONDecoder().raw_decode


def with_redraws_apart(data: bytes) -> bytes:
    """Makes a line of each redraw of a bar, unless it needs the prefix at the start of its line."""
    if b"\r" not in data:
        return data
    lines = data.split(b"\n")
    for at, line in enumerate(lines):
        if b"\r" in line and not prefix_like(
            strip_escapes(line[:_LONGEST_PREFIX].decode("utf-8", "replace"))
        ):
            lines[at] = line.replace(b"\r", b"\n")
    return b"\n".join(lines)


def texts_and_objects(line: str) -> Iterator[str | Record]:
    """The JSON records in a line, and the text round them. Another writer's line may begin behind a NUL."""
    if "{" not in line:
        yield line.replace("\0", "\r")
        return
    for part in line.split("\0"):
        done, start = 0, 0 if part.startswith("{") else _next_start(part, 0)
        while start is not None:
            if found := _record_at(part, start):
                yield part[done:start]
                record, done = found
                yield record
            start = _next_start(part, max(done, start + 1))
        yield part[done:]


def lines_in(text: str) -> list[str]:
    """Each redraw of a bar, and each line that another writer put behind it."""
    if "[" in text:
        text = _END_OF_BAR.sub("\\g<0>\r", text)
    if any(map(text.__contains__, _OTHER_WRITERS)):
        is_quoted = text.startswith(("Original", " ")) and "%|" not in text
        if not (is_quoted or open_own_text(text)):
            text = _GLUED.sub("\r", text)
    return text.replace("\xa0", " ").split("\r")  # a pasted console has no-break spaces


def unwrapped(data: Record) -> str | None:
    """The line inside, if this object is a log collector's envelope. Otherwise None."""
    if "role" in data:
        return None
    keys = (*_ENVELOPES, "message") if data.keys() <= _CLOUDWATCH_KEYS else _ENVELOPES
    return next((data[key] for key in keys if isinstance(data.get(key), str)), None)


def _next_start(text: str, begin: int) -> int | None:
    return match.start() if (match := _START_OF_RECORD.search(text, begin)) else None


def _record_at(text: str, start: int) -> tuple[Record, int] | None:
    """The record that begins there, and where it ends."""
    try:
        data, end = _decode_start(text, start)
    except codec.NOT_JSON:
        return None
    if isinstance(data, dict) and (ours := restored(data)):
        data = {**{key: ours[key] for key in TYPES if key in ours}, **ours}
    if not isinstance(data, dict) or not (has_message(data) or unwrapped(data) is not None):
        return None
    try:
        codec.loads(text[start:end])
    except codec.NOT_JSON:
        data = Cleaner().fields(data)  # another program's JSON, with NaN or a lone surrogate
    return data, end
