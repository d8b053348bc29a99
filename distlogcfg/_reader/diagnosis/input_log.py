"""What is kept of one input as a whole: how much work it shows, and its latest errors."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from ..._lines.record import Record

NEAR = 10
"""Two lines are close together if no more lines of work lie between them. Other ranks, and prints that waited
in a buffer, add a few after the job has failed."""
_MOST_ERRORS, _MOST_KINDS = 300, 20_000
"""These bound the memory."""
LINES_KEPT = 40


class _Error(NamedTuple):
    record: Record
    work: float
    first_work: float
    """The work before the first error with the same words."""


@dataclass
class InputLog:
    number: int
    work: float = 0
    """How many of its lines showed work being done."""
    last_logged: int = -1
    """The position of its last routine line that cannot have waited in a buffer."""
    worked_at: str = ""
    """The time on its last line of work that had one."""
    recent: deque[Record] = field(default_factory=lambda: deque(maxlen=LINES_KEPT))
    _errors: deque[_Error] = field(default_factory=lambda: deque(maxlen=_MOST_ERRORS))
    _first_work: dict[str, float] = field(default_factory=dict)

    def note_error(self, record: Record, folded: str, work: float) -> None:
        """Takes note of a line that speaks of an error. Of a flood it keeps the start."""
        if len(self._first_work) < _MOST_KINDS:
            self._first_work.setdefault(folded, work)
        is_flood = len(self._errors) == _MOST_ERRORS and work - self._errors[0].work <= NEAR
        if not is_flood:
            self._errors.append(_Error(record, work, self._first_work.get(folded, work)))

    def unusual_errors(self, work: float) -> list[Record]:
        """Those close before this point that the job had not lived through before, the earliest first."""
        return [error.record for error in self._errors if work - error.first_work <= NEAR]
