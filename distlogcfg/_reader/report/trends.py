"""Pictures of waiting and of memory over time, as SVG.

A few ranks get a line each. Of many, the picture has their range, their median and the few that stand out, so
that it is as light and as readable at a thousand ranks as at eight.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import timedelta
from statistics import median

from ..._common.times import seconds_of
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.heartbeats import Heartbeat

_LEFT, _TOP, _WIDTH, _HEIGHT = 96, 12, 820, 150
_MAX_LINES, _SLOTS = 8, 60
_FEWEST_POINTS = 3
_COLOURS = "#1f6fb5", "#2b8a57", "#8a5cc2", "#b8860b", "#148f96", "#7a5230", "#d16ba5", "#5b6675"
Points = list[tuple[float, float]]


def trends(diagnosis: Diagnosis) -> Iterator[tuple[str, str]]:
    """Each picture that has something to show, with its title."""
    attempt = diagnosis.attempt
    named = [*(diagnosis.failure.suspects if diagnosis.failure else []), *diagnosis.stragglers.slow_ranks]
    heartbeats = {rank: process.heartbeats.all for rank, process in sorted(attempt.ranks.items())}

    def series(value: Callable[[Heartbeat], float | None], scale: float) -> dict[int, Points]:
        found = {
            rank: [
                (heartbeat.time - seconds_of(attempt.first), y * scale)
                for heartbeat in of_rank
                if (y := value(heartbeat)) is not None
            ]
            for rank, of_rank in heartbeats.items()
        }
        has_course = any(len(points) >= _FEWEST_POINTS for points in found.values())
        return {rank: points for rank, points in found.items() if points and has_course}

    waiting = series(lambda heartbeat: heartbeat.waiting, 100)
    if any(percent >= 1 for points in waiting.values() for _, percent in points):
        yield "Waiting for other ranks", _Plot(waiting, "%", named, None).svg()
    if memory := series(lambda heartbeat: heartbeat.memory, 0.001):
        limit = min(
            (of_rank[-1].limit for of_rank in heartbeats.values() if of_rank and of_rank[-1].limit),
            default=None,
        )
        yield (
            "Memory of each rank with its workers",
            _Plot(memory, " GB", named, limit and limit / 1000).svg(),
        )


class _Plot:
    def __init__(self, series: dict[int, Points], unit: str, named: list[int], limit: float | None) -> None:
        self._series, self._unit, self._named = series, unit, [rank for rank in named if rank in series][:4]
        self._length = max(max(x for points in series.values() for x, _ in points), 1)
        highest = max(max(y for points in series.values() for _, y in points), 0.001)
        self._limit = limit if limit and limit < 4 * highest else None
        self._top = max(highest, self._limit or 0) * 1.05

    def svg(self) -> str:
        parts = [*self._frame(), *(self._crowd() if len(self._series) > _MAX_LINES else ()), *self._lines()]
        box = f"0 0 {_LEFT + _WIDTH + 104} {_TOP + _HEIGHT + 30}"
        return f'<svg viewBox="{box}" role="img">{"".join(parts)}</svg>'

    def _x(self, seconds: float) -> float:
        return round(_LEFT + max(seconds, 0) / self._length * _WIDTH, 1)

    def _y(self, value: float) -> float:
        return round(_TOP + _HEIGHT * (1 - value / self._top), 1)

    def _path(self, points: Points) -> str:
        if len(points) == 1:  # a line from a point to itself is drawn as a dot
            points = points * 2
        return " ".join(f"{self._x(x)},{self._y(y)}" for x, y in points)

    def _frame(self) -> Iterator[str]:
        yield f'<rect class="ground" x="{_LEFT}" y="{_TOP}" width="{_WIDTH}" height="{_HEIGHT}"/>'
        for value in (0, float(f"{self._top / 2.2:.1g}"), float(f"{self._top / 1.1:.2g}")):
            yield _text(_LEFT - 6, self._y(value) + 4, f"{value:g}{self._unit}", "end")
        for seconds in (round(self._length * quarter / 4) for quarter in range(5)):
            yield _text(self._x(seconds), _TOP + _HEIGHT + 20, timedelta(seconds=seconds), "middle")
        if limit := self._limit:
            yield f'<polyline class="limit" points="{self._path([(0, limit), (self._length, limit)])}"/>'
            yield _text(_LEFT + 6, self._y(limit) + 14, "limit")

    def _crowd(self) -> Iterator[str]:
        count = min(_SLOTS, max(map(len, self._series.values())))
        slots = defaultdict(list)
        for x, y in (
            point for rank, of_rank in self._series.items() if rank not in self._named for point in of_rank
        ):
            slots[round(x / self._length * count) * self._length / count].append(y)
        low, middle, high = ([(x, of(ys)) for x, ys in sorted(slots.items())] for of in (min, median, max))
        yield f'<polygon class="active" points="{self._path(high + low[::-1])}"/>'
        yield f'<polyline stroke="#1c2430" points="{self._path(middle)}"/>'
        yield _text(
            _LEFT + _WIDTH / 2, _TOP - 2, f"range and median of {len(self._series):,} ranks", "middle"
        )

    def _lines(self) -> Iterator[str]:
        shown = sorted(self._series, key=lambda rank: self._series[rank][-1][1], reverse=True)
        if len(shown) > _MAX_LINES:
            shown = [rank for rank in shown if rank in (self._named or (shown[0], shown[-1]))]
        label = 0.0
        for at, rank in enumerate(shown):
            points = self._series[rank]
            colour = "#c9252d" if rank in self._named else _COLOURS[sorted(shown).index(rank)]
            lowest = _TOP + _HEIGHT + 20 - 12 * (len(shown) - at)  # that leaves room for the labels below it
            label = max(min(self._y(points[-1][1]) + 4, lowest), label + 12)
            yield f'<polyline stroke="{colour}" points="{self._path(points)}"/>'
            yield _text(_LEFT + _WIDTH + 6, label, f"rank {rank}", colour=colour)


def _text(x: float, y: float, text: object, anchor: str = "start", colour: str = "#5b6675") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" style="fill:{colour}">{text}</text>'
