"""Decides whether a rank is visibly at work, as opposed to sleeping or spinning in one place.

The clock is passed in.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Sequence

from .._common.stack_frames import Frame

_MOST_LOOKS = 500
_ONE_PLACE = 0.8
"""The share of looks in one place from which the rest are strays, as in a loop that polls."""
_FEWEST_ELSEWHERE = 2


class Work:
    def __init__(self) -> None:
        self._looks: deque[tuple[float, int, int]] = deque(maxlen=_MOST_LOOKS)
        """The time of each, and its stack with and without the innermost line's number."""
        self._output_at = -math.inf

    def saw(self, stack: Sequence[Frame], now: float) -> None:
        if stack:
            (file, line, function), *callers = stack
            in_function = hash((file, function, *callers))
            self._looks.append((now, hash((in_function, line)), in_function))

    def saw_output(self, now: float) -> None:
        """Notes a sign of work. It has logged, or has read or written a good deal."""
        self._output_at = now

    def has_worked(self, since: float, is_busy: bool) -> bool:
        """Whether the rank has visibly advanced since then.

        A thread that `is_busy` may be going round a loop, so the lines of one function are one place.
        """
        if self._output_at >= since:
            return True
        places = Counter(
            in_function if is_busy else on_line for time, on_line, in_function in self._looks if time >= since
        )
        total, most = places.total(), max(places.values(), default=0)
        return total - most >= _FEWEST_ELSEWHERE and most < _ONE_PLACE * total
