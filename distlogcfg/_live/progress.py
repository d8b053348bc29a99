"""Decides from samples how long a rank has made no progress, and whether it is visibly working.

The clocks are passed in.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .._common.collectives import Call
from .._common.stack_frames import Frame

_BUSY = 0.05
"""The share of a core from which a process is computing, and not polling."""


_MAX_SAMPLES = 500
_ONE_PLACE = 0.8
"""If this share of the samples is in one place, the rest count as strays, as in a loop that polls."""
_FEWEST_ELSEWHERE = 2


class Sample(NamedTuple):
    counters: object
    """torch's counts of collectives and messages."""
    position: object
    """The program's stack, and those of the workers that it waits for."""
    has_logged: bool
    is_in_collective: bool
    now: float
    cpu: float
    """CPU seconds, without the monitor's own, and with those of the workers that the rank waits for."""


class Progress:
    """How long the rank has gone without a collective, without moving, and without using its core."""

    def __init__(self) -> None:
        self.without_calls = 0.0
        self.is_busy = False
        self._in_place = 0.0
        self._idle = 0.0
        self._last: Sample | None = None

    def observe(self, sample: Sample, interval: float) -> None:
        last, self._last = self._last or sample, sample
        passed = min(sample.now - last.now, 2 * interval + 1)  # it may have been suspended
        has_called = sample.counters != last.counters
        has_moved = has_called or sample.has_logged or sample.position != last.position
        # A loop may stand on the same line in every sample.
        self.is_busy = (
            sample.cpu - last.cpu > _BUSY * max(sample.now - last.now, 0.2) and not sample.is_in_collective
        )
        self.without_calls = 0 if has_called else self.without_calls + passed
        self._in_place = 0 if has_moved else self._in_place + passed
        self._idle = 0 if has_moved or self.is_busy else self._idle + passed

    def still(self, calls: Iterable[Call], may_spin_unseen: bool = False) -> float:
        """Seconds for which the rank counts as stalled.

        Which of the three times applies depends on what it waits for.

        An open collective must end whatever the rank does meanwhile, so only a new collective is progress. A
        receive may be posted long before it is needed, so there moving is progress too. Using a core counts
        only if the rank cannot be waiting for a GPU, since that wait spins.
        """
        waits = [call for call in calls if call.state == "open"]
        if any(call.number and not call.group.is_pair for call in waits):
            return self.without_calls
        return self._in_place if waits or may_spin_unseen else self._idle


class WorkDetector:
    """Tells a rank that is working from one that sleeps or spins in one place."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, int, int]] = deque(maxlen=_MAX_SAMPLES)
        """For each: its time, and hashes of its stack with and without the innermost line's number."""
        self._output_at = -math.inf

    def add_stack(self, stack: Sequence[Frame], now: float) -> None:
        if stack:
            (file, line, function), *callers = stack
            in_function = hash((file, function, *callers))
            self._samples.append((now, hash((in_function, line)), in_function))

    def note_output(self, now: float) -> None:
        """Call when the rank has logged, or has read or written a good deal."""
        self._output_at = now

    def has_worked(self, since: float, is_busy: bool) -> bool:
        """Whether the rank has visibly advanced since that time.

        A thread that `is_busy` may be going round a loop, so then all the lines of one function count as one
        place.
        """
        if self._output_at >= since:
            return True
        places = Counter(
            in_function if is_busy else on_line
            for time, on_line, in_function in self._samples
            if time >= since
        )
        total, most = places.total(), max(places.values(), default=0)
        return total - most >= _FEWEST_ELSEWHERE and most < _ONE_PLACE * total
