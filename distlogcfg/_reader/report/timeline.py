"""A picture of ranks against time, as SVG.

At a thousand ranks a row is thinner than a pixel, so errors and silences get marks of a fixed size.
"""

import logging
import re
from collections.abc import Iterator
from datetime import timedelta
from html import escape

from ..._common.parsed_record import level_number
from ..._common.times import seconds_of
from ..._records.text import escape_controls
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.endings import How, ranks_of
from ..diagnosis.signatures import Role
from .activity import Activity
from .statistics import Statistics

_COLUMNS, _WIDTH, _LEFT, _TOP = 450, 900, 96, 12
_MAX_BANDS = 256
_MAX_MARKS = 1500
_SILENCE = re.compile("1{14,}")
"""3% of the width."""
_RUN = re.compile("1+")
_STEADY = re.compile("1+(0{1,5}1+)*")
"""The pauses between steps would only stripe the picture."""
_TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200, 86_400)


def timeline(diagnosis: Diagnosis, statistics: Statistics) -> str:
    attempt = diagnosis.attempt
    if not attempt.ranks or not attempt.first:
        return ""
    picture = _Picture(diagnosis, statistics)
    if not (diagnosis.failure or any(picture.active.values())):
        return ""
    height = picture.height + _TOP + 30
    parts = [*picture.frame(), *picture.bands(), *picture.silences(), *picture.marks(), *picture.labels()]
    box = f'viewBox="0 0 {_LEFT + _WIDTH + 24} {height}"'
    return f'<svg {box} role="img" aria-label="Ranks against time">{"".join(parts)}</svg>'


class _Picture:
    def __init__(self, diagnosis: Diagnosis, statistics: Statistics) -> None:
        self.diagnosis, self.processes = diagnosis, diagnosis.attempt.ranks
        self.activity = {rank: statistics.activity.get(process) for rank, process in self.processes.items()}
        self.never_started = ranks_of(diagnosis.endings.of_ranks(How.NEVER_STARTED))
        self.begin = seconds_of(diagnosis.attempt.first)
        self.length = max(seconds_of(diagnosis.attempt.last) - self.begin, 0.1)
        self.size = max(max(self.processes) + 1, len(self.processes) + len(self.never_started), 1)
        self.height = min(max(self.size * 22, 66), 512)
        self.active = {rank: self._columns(activity) for rank, activity in self.activity.items()}

    def _fraction(self, seconds: float) -> float:
        return min(max((seconds - self.begin) / self.length, 0.0), 1.0)

    def _columns(self, activity: Activity | None, warned: bool = False) -> int:
        bits = 0
        for span in activity.spans(warned) if activity else ():
            low, high = (min(int(self._fraction(time) * _COLUMNS), _COLUMNS - 1) for time in span)
            bits |= (1 << high + 1) - (1 << low)
        return bits

    def _y(self, rank: float) -> float:
        return _TOP + rank / self.size * self.height

    def _runs(self, bits: int, y: float, height: float, style: str, pattern: re.Pattern[str] = _RUN) -> str:
        step = _WIDTH / _COLUMNS
        runs = (match.span() for match in pattern.finditer(f"{bits:0{_COLUMNS}b}"[::-1]))
        path = "".join(
            f"M{_LEFT + low * step:g} {y:.1f}h{(high - low) * step:g}v{height:.1f}h{(low - high) * step:g}z"
            for low, high in runs
        )
        return path and f'<path class="{style}" d="{path}"/>'

    def frame(self) -> Iterator[str]:
        yield f'<rect class="ground" x="{_LEFT}" y="{_TOP}" width="{_WIDTH}" height="{self.height}"/>'
        step = next((tick for tick in _TICKS if self.length / tick < 8), -(-self.length // 604_800) * 86_400)
        for seconds in (step * tick for tick in range(int(self.length / step) + 1)):
            label = f"{seconds:g} s" if self.length < 60 else timedelta(seconds=seconds)
            x, y = _LEFT + _WIDTH * seconds / self.length, _TOP + self.height + 20
            yield f'<text x="{x:g}" y="{y}" text-anchor="middle">{label}</text>'

    def bands(self) -> Iterator[str]:
        per_band = -(-self.size // _MAX_BANDS)
        bands: dict[int, list[int]] = {}
        for rank, activity in self.activity.items():
            band = bands.setdefault(rank // per_band, [0, 0])
            band[0] |= self.active[rank]
            band[1] |= self._columns(activity, warned=True)
        height = per_band / self.size * self.height - (2 if self.size <= 64 else 0)
        for layer, (style, pattern) in enumerate((("active", _STEADY), ("warned", _RUN))):
            for index, band in bands.items():
                yield self._runs(band[layer], self._y(index * per_band), height, style, pattern)

    def silences(self) -> Iterator[str]:
        """Where a rank wrote nothing for long, while most ranks did write."""
        sample = list(self.active.values())[:: max(len(self.active) // 64, 1)]
        busy = sum(
            1 << column
            for column in range(_COLUMNS)
            if sum(bits >> column & 1 for bits in sample) * 2 > len(sample)
        )
        height = max(self.height / self.size - 2, 4)
        silent = {**dict.fromkeys(self.never_started[:_MAX_MARKS], 0), **self.active}
        for rank, bits in silent.items():
            gaps = 0
            for match in _SILENCE.finditer(f"{~bits & (1 << _COLUMNS) - 1:0{_COLUMNS}b}"[::-1]):
                gap = (1 << match.end()) - (1 << match.start())
                # One record of the others inside the gap may be chance; two apart are not.
                inside = gap & busy & ~(0b111 << match.start()) & ~(0b111 << match.end() - 3)
                gaps |= gap if inside.bit_count() > 1 else 0
            if gaps:
                lift = 1 if self.size <= 64 else 0
                yield self._runs(gaps, self._y(rank + 0.5) - height / 2 - lift, height, "silent")

    def marks(self) -> Iterator[str]:
        errors = [
            (rank, record, evidence.role is Role.SYMPTOM)
            for rank, process in self.processes.items()
            for evidence in self.diagnosis.attempt.evidence_of(process)
            if (record := evidence.record)["time"] and level_number(record["level"]) >= logging.ERROR
        ]
        # Causes are drawn last, so that they lie on top.
        for rank, record, is_symptom in sorted(errors, key=lambda pair: not pair[2])[-_MAX_MARKS:]:
            style, radius = ("effect", 3) if is_symptom else ("error", 6)
            x = _LEFT + self._fraction(seconds_of(record["time"])) * _WIDTH
            title = escape(escape_controls(f"rank {rank}: {record['message'][:150]}"))
            centre = f'cx="{x:.1f}" cy="{self._y(rank + 0.5):.1f}"'
            yield f'<circle class="{style}" {centre} r="{radius}"><title>{title}</title></circle>'

    def labels(self) -> Iterator[str]:
        suspects = self.diagnosis.failure.suspects[:20] if self.diagnosis.failure else []
        taken: list[float] = []
        for rank in [*suspects, *range(0, self.size, max(self.size // (16 if self.size <= 16 else 8), 1))]:
            y = self._y(rank + 0.5) + 4
            if all(abs(y - other) >= 13 for other in taken):
                taken.append(y)
                style, arrow = (' class="suspect"', " &#9654;") if rank in suspects else ("", "")
                yield f'<text{style} x="{_LEFT - 6}" y="{y:.1f}" text-anchor="end">rank {rank}{arrow}</text>'
