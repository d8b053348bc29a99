"""Counts a run's routine messages, whatever their numbers, in bounded memory."""

from dataclasses import dataclass

from ..._lines.record import Record
from .traits import Traits

_MAX_MESSAGES = 20_000
_LOOK_BACK = 32


@dataclass
class Noise:
    logger: str
    warns: bool
    example: str
    is_work: bool
    """Whether it tells of the training itself."""
    rank: int | None
    count: int = 0
    is_from_many: bool = False
    """Whether several ranks say it."""


class NoiseCounts:
    def __init__(self) -> None:
        self._all: dict[tuple[str, bool, str], Noise] = {}

    def add(self, records: list[Record], at: int, warns: bool, traits: Traits, count: int) -> None:
        record = records[at]
        key = record["logger"], warns, traits.folded
        if (noise := self._all.get(key)) is None:
            if len(self._all) > _MAX_MESSAGES:
                self._all = dict(
                    sorted(self._all.items(), key=lambda pair: -pair[1].count)[: _MAX_MESSAGES // 2]
                )
            noise = self._all[key] = Noise(
                key[0], warns, record["message"][:300], traits.work == 1, record["rank"]
            )
        noise.count += count
        if record["rank"] is not None:
            noise.is_from_many |= record["rank"] != noise.rank
        elif (
            count > 1 and not noise.is_from_many
        ):  # with no rank on it, only the same words close by show that
            noise.is_from_many = any(
                other["message"] == record["message"] for other in records[max(0, at - _LOOK_BACK) : at]
            )

    def commonest_first(self) -> list[Noise]:
        return sorted(self._all.values(), key=lambda row: -row.count)
