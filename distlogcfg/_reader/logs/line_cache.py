"""A cache for the parser of consoles, on which most lines differ from an earlier one only in their digits.

No pattern of the reader tells one digit from another. So lines of one *shape*, which is the line with all its
digits made 0, have their clock and their message in the same places:

    [rank3]:2026-03-02 09:15:04,221 INFO train: step 12 done
    '-------head--------' '-clock-''---head---''--message--'

If the head is the same too, the line gives the same record as before, with another time and message. All of
this is learnt from lines that were parsed in full, and a property test holds the two ways equal.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from ..._common.parsed_record import Kind, Record, kind_of
from .prefixes import prefix_like

_CLOCK = re.compile(r"\d\d:(?P<minute>\d\d):(?P<second>\d\d)(?:[.,:](?P<fraction>\d+))?")
_CACHED_KINDS = (Kind.LOG, Kind.TEXT, Kind.NCCL, Kind.PROGRESS)
_MAX_LINES, _LONGEST_LINE = 20_000, 1000
"""These bound the cache's memory."""
_MINUTE, _SECOND, _FRACTION = slice(14, 16), slice(17, 19), slice(20, 26)
"""The parts of a record's time."""


class _Clock(NamedTuple):
    """Where a line has the part of its time that changes from line to line."""

    whole: slice
    """`15:04`, or only the seconds."""
    fraction: slice
    end: int
    padding: str
    """What completes the record's time after the fraction."""


_NO_CLOCK = _Clock(slice(0, 0), slice(0, 0), 0, "")


class _Known(NamedTuple):
    """What a line with a certain head gave."""

    record: Record
    writer: str
    text_at: int
    """Where the line starts behind its prefixes."""
    start_of_time: str | None
    """What the line's clock continues, such as `2026-03-02T09:`."""


class _Layout(NamedTuple):
    clock: _Clock
    message: slice
    by_head: dict[str, _Known]


class LineCache:
    def __init__(self) -> None:
        self._by_shape: dict[bytes, _Layout | None] = {}
        """None for a shape that has come only once, and may never again."""
        self._heads: dict[object, dict[str, _Known]] = {}
        """Shapes that differ only in their messages share what is known of their heads."""
        self._learnt = 0

    def forget(self) -> None:
        """Call when the parser has learnt something that changes what a head means."""
        self._by_shape.clear()
        self._heads.clear()
        self._learnt = 0

    def recall(self, shape: bytes, line: str) -> tuple[Record, str, str] | None:
        """The line's record, its writer, and its text behind the prefixes. None if it must be parsed."""
        if not (layout := self._by_shape.get(shape)):
            return None
        (whole, fraction, clock_end, padding), message, by_head = layout
        if not (known := by_head.get(line[: whole.start] + line[clock_end : message.start])):
            return None
        model, writer, text_at, start_of_time = known
        record = model.copy()
        record["message"] = line[message]
        if start_of_time:
            clock = line[whole]
            if clock[0] > "5" or clock[-2] > "5":
                return None  # there is no such minute or second
            record["time"] = f"{start_of_time}{clock}.{line[fraction]}{padding}"
        return record, writer, line[text_at:]

    def learn(self, shape: bytes, line: str, record: Record, writer: str, text: str) -> None:
        """Takes note of a line that gave this one record. `text` is the line behind its prefixes."""
        if not _may_be_cached(line, text):
            return
        self._learnt += 1
        if self._learnt > _MAX_LINES:
            self.forget()
        if shape not in self._by_shape:
            self._by_shape[shape] = None
            return
        message = _place_of_message(line, record["message"])
        if message is None or kind_of(record) not in _CACHED_KINDS:
            return
        if (clock := _clock_in(line, message.start, record["time"])) is None:
            return
        # A message can decide its record's logger or kind, so those are a part of the key.
        key = shape[: message.start], clock.whole.start, record["logger"], str(record.get("distlog"))
        by_head = self._heads.setdefault(key, {})
        self._by_shape[shape] = _Layout(clock, message, by_head)
        start_of_time = record["time"] and record["time"][: _SECOND.stop - len(line[clock.whole])]
        head = line[: clock.whole.start] + line[clock.end : message.start]
        by_head[head] = _Known(dict(record), writer, len(line) - len(text), start_of_time)


def _may_be_cached(line: str, text: str) -> bool:
    if len(line) > _LONGEST_LINE or not line.endswith(text) or "\r" in line or '{"' in line:
        return False
    # With other digits, what looks like a prefix may be a host or a rank that the parser knows.
    return not any(map(str.isdigit, prefix_like(text) or ""))


def _place_of_message(line: str, message: str) -> slice | None:
    """Where the message is in the line. None unless it is the line's end, perhaps without its last spaces."""
    end = len(line if line.endswith(message) else line.rstrip())
    return slice(end - len(message), end) if line.endswith(message, 0, end) else None


def _clock_in(line: str, before: int, time: str | None) -> _Clock | None:
    """Where the line has its clock.

    None unless its head has exactly one, from which the record's time plainly came.
    """
    if time is None:
        return _NO_CLOCK
    clocks = list(_CLOCK.finditer(line, 0, before))
    if len(clocks) != 1:
        return None
    clock, fraction = clocks[0], (clocks[0]["fraction"] or "")[:6]
    if (time[_SECOND], time[_FRACTION]) != (clock["second"], fraction.ljust(6, "0")):
        return None
    if fraction and not int(fraction):
        return None  # a fraction of zero does not show whether the parser used it
    # In a zone that is off by half an hour, only the seconds carry over.
    start, end = clock.start("minute" if clock["minute"] == time[_MINUTE] else "second"), clock.end("second")
    padding = "Z".rjust(7 - len(fraction), "0")
    return _Clock(slice(start, end), slice(end + 1, end + 1 + len(fraction)), clock.end(), padding)
