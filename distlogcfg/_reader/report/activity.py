"""When a process wrote records, at a resolution that falls as its run grows."""

from collections.abc import Iterator

from ..._common.times import seconds_of

_SLOTS = 2048


class Activity:
    """Two sets of time slots, each held as the bits of an integer."""

    def __init__(self) -> None:
        self._width = 0.1
        self._origin: int | None = None
        self._any = self._warned = 0

    def mark(self, stamp: str, warned: bool) -> None:
        seconds = seconds_of(stamp) + 0.05
        while True:
            slot = int(seconds / self._width)
            origin = slot if self._origin is None else self._origin
            if max(slot, origin + self._any.bit_length()) - min(slot, origin) <= _SLOTS:
                break
            self._coarsen(origin)
        shift = max(origin - slot, 0)
        self._origin = origin - shift
        self._any = self._any << shift | 1 << (slot - self._origin)
        self._warned = self._warned << shift | warned << (slot - self._origin)

    def spans(self, warned: bool = False) -> Iterator[tuple[float, float]]:
        """The start and end, in seconds, of each slot with a record; or with a warning."""
        for slot in _slots(self._warned if warned else self._any, self._origin or 0):
            yield slot * self._width, (slot + 1) * self._width

    def _coarsen(self, origin: int) -> None:
        self._any, self._warned = (
            sum({1 << (slot // 2 - origin // 2) for slot in _slots(bits, origin)})
            for bits in (self._any, self._warned)
        )
        self._origin, self._width = origin // 2, self._width * 2


def _slots(bits: int, origin: int) -> list[int]:
    return [origin + index for index, bit in enumerate(reversed(f"{bits:b}")) if bit == "1"]
