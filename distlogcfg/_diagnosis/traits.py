"""What a routine line tells: that work is done, the step, the job's size, or a loss that is not finite."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from .._logs.record import Kind, Record
from .._waits.calls import MAX_WORLD
from .clues import may_be_clue
from .non_finite import may_be_in_text

_NUMBERS = re.compile(r"0x[0-9a-fA-F]+|(?<![A-Za-z])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\d+")
_WORK = re.compile(
    r"(?i)\b(?:steps?|iter\w*|epochs?|batch|\w*loss|acc|accuracy|sav(?:ed|ing)|done|finished|completed?)\b"
)
_STEP = re.compile(
    r"""(?i)(?<![a-z_])(?:global_)?(?:step|iter|iteration)["']?[\s:=\[(#]*(\d{1,12})\b(?!\.\d)"""
)
_BAR = re.compile(r"(?:\| *|: |^)(\d{1,12})/\d")
_WORLD = re.compile(
    r"""(?i)(?<!local.)(?<!group.)(?<!parallel.)(?<![*/x] )(?<![*/])"""
    r"""world[ _]size["']?\s*[:=.]*\s*["']?(\d{1,8})\b"""
    r"""|\bnranks (\d{1,8})|Starting with (\d{1,8}) processes"""
)
_FILTER = re.compile(r"--local[-_]ranks[-_]filter")


class Traits(NamedTuple):
    """The same for lines that differ only in numbers."""

    folded: str
    work: float
    """1 for a line about training, and a little for any other routine record."""
    has_step: bool
    needs_reading: bool
    may_be_non_finite: bool


def fold(message: str) -> str:
    return _NUMBERS.sub("N", " ".join(message[:300].split()))


def traits_of(record: Record, kind: Kind, is_routine: bool) -> Traits:
    message = record["message"][:2000]
    folded, is_work, has_step, states_fact = _read(message)
    is_own = (
        is_routine
        and kind in (Kind.LOG, Kind.TEXT, Kind.PROGRESS)
        and not message.startswith((" ", "wandb: ", "usage: "))
    )
    is_clue = may_be_clue(record, kind)
    work = (
        0
        if not is_own or is_clue
        else 1
        if is_work or kind is Kind.PROGRESS
        else 0.1
        if kind is Kind.LOG
        else 0
    )
    needs_reading = states_fact or not is_routine or is_clue
    return Traits(
        folded, work, is_own and (has_step or kind is Kind.PROGRESS), needs_reading, may_be_in_text(message)
    )


@lru_cache(4096)
def _read(message: str) -> tuple[str, bool, bool, bool]:
    lower = message.lower()
    states_fact = (
        ("world" in lower or "nranks" in lower or "processes" in lower) and _WORLD.search(message)
    ) or _FILTER.search(message)
    has_step = ("step" in lower or "iter" in lower) and _STEP.search(message)
    return fold(message), bool(_WORK.search(message)), bool(has_step), bool(states_fact)


def step_of(record: Record) -> Any:
    """The bound `step`, or else that of a line such as `iter 12:`, or of a bar."""
    if "step" in record:
        return record["step"]
    message = record["message"][:2000]
    match = _STEP.search(message) or (_BAR.search(message) if record["logger"] == "progress" else None)
    return int(match[1]) if match else None


def stated_world_size(record: Record) -> int | None:
    match = _WORLD.search(record["message"][:2000])
    size = int(match[match.lastindex or 0]) if match else None
    return size if size and size <= MAX_WORLD else None


def filters_ranks(record: Record) -> bool:
    return bool(_FILTER.search(record["message"]))
