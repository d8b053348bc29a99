"""What the scan keeps of one input as a whole, and where in it a record stands."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._common.parsed_record import Record

NEAR = 10
"""Two lines are close together if no more lines of work lie between them.

Other ranks, and prints that waited in a buffer, add a few after the job has failed.
"""
LINES_KEPT = 40
_MAX_ERRORS, _MAX_TEMPLATES = 300, 20_000
"""These bound the memory."""


class _Error(NamedTuple):
    record: Record
    work: float
    first_work: float
    """The work before the first error with the same words."""


@dataclass(eq=False)
class Input:
    """One file, or standard input. Only lines of the same input have an order that can be trusted."""

    work: float = 0
    """How many of its lines showed work being done."""
    last_logged: int = -1
    """The position of its last routine line that cannot have waited in a buffer."""
    worked_at: str = ""
    """The time on its last line of work that had one."""
    recent: deque[Record] = field(default_factory=lambda: deque(maxlen=LINES_KEPT))
    _errors: deque[_Error] = field(default_factory=lambda: deque(maxlen=_MAX_ERRORS))
    _first_work: dict[str, float] = field(default_factory=dict)

    def note_error(self, record: Record, template: str, work: float) -> None:
        """Takes note of a line that speaks of an error. Of a flood it keeps the start."""
        if len(self._first_work) < _MAX_TEMPLATES:
            self._first_work.setdefault(template, work)
        is_flood = len(self._errors) == _MAX_ERRORS and work - self._errors[0].work <= NEAR
        if not is_flood:
            self._errors.append(_Error(record, work, self._first_work.get(template, work)))

    def unusual_errors(self, work: float) -> tuple[Record, ...]:
        """The errors close before this point that the job had not survived earlier, the earliest first."""
        return tuple(error.record for error in self._errors if work - error.first_work <= NEAR)


class Place(NamedTuple):
    """Where a record stands in its input."""

    input: Input
    position: int
    """Among all the records of the scan."""
    work: float
    """How many lines of the input showed work being done before it."""
    time: str
    """The record's own, or else that of the last line before it that had one. It may be empty."""

    def precedes(self, other: Place) -> bool:
        return self.input is other.input and self.position < other.position

    def is_near(self, other: Place) -> bool:
        return self.input is other.input and abs(self.work - other.work) <= NEAR

    @property
    def is_near_end(self) -> bool:
        return self.input.work - self.work <= NEAR
