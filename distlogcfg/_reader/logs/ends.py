"""Reads only the ends of files: the lines that tell how a rank ended, or the last records."""

from __future__ import annotations

import os
import re

_END = 48_000
"""Bytes. Three heartbeats and a long traceback fit in them, unless the rank writes much in between."""
_FIRST_LINE = 4096
_EVENT, _HEARTBEAT = b'"distlog":{"', b'"distlog":{"event":"heartbeat"'
_CLEAN_EXIT = b'"distlog":{"event":"exit"}}\n'
_BEATS, _LAST_LINES = 3, 3
"""The slow rank is judged on three beats. The last lines give the step, the pace and a last error."""
_PID = re.compile(rb'"pid":(\d+),"role":"main"')
_START = b'"distlog":{"event":"start"'


def telling_lines(path: str, wants_last_lines: bool) -> bytes | None:
    """A rank's first line and, from the end of its file, its events, its last heartbeats and its last lines.

    None if the file must be read whole, as when it holds several of the rank's lives. Without
    `wants_last_lines`, those are left out where the rank ended well.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        start = max(os.fstat(descriptor).st_size - _END, 0)
        tail = os.pread(descriptor, _END, start)
        head = os.pread(descriptor, _FIRST_LINE, 0) if start else tail
    finally:
        os.close(descriptor)
    first = head[: head.find(b"\n") + 1]
    tail = tail[tail.find(b"\n") + 1 :]
    last_own = _PID.match(tail, max(tail.rfind(b'"pid":', 0, tail.rfind(b'"role":"main"')), 0))
    if _START not in first or not (last_own and last_own[0] in first):
        return None
    has_ended_well = tail.endswith(_CLEAN_EXIT)
    cut = _start_of_last(tail, _LAST_LINES if wants_last_lines or not has_ended_well else 1)
    rest = b"".join([*_events_before(tail, cut), tail[cut:]])
    return None if _START in rest else first + rest


def _start_of_last(data: bytes, lines: int) -> int:
    position = len(data)
    for _ in range(lines):
        position = data.rfind(b"\n", 0, max(position - 1, 0)) + 1
    return position


def _events_before(data: bytes, end: int) -> list[bytes]:
    found, beats = [], 0
    while (at := data.rfind(_EVENT, 0, end)) >= 0:
        end, is_beat = data.rfind(b"\n", 0, at) + 1, data.startswith(_HEARTBEAT, at)
        if is_beat:
            beats += 1
        if not is_beat or beats <= _BEATS:
            found.append(data[end : data.find(b"\n", at) + 1])
    return found[::-1]
