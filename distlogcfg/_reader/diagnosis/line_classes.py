"""Classifies a line: whether it shows work, a step, the job's size or an error."""

import logging
import re
from functools import lru_cache
from typing import Any, NamedTuple

from ..._common.collectives import MAX_WORLD
from ..._common.message_templates import mask_numbers
from ..._common.parsed_record import Kind, Record
from ..._common.print_levels import PrintLevels
from .match import may_be_evidence

_WORK = re.compile(
    r"(?i)\b(?:steps?|iter\w*|epochs?|batch|\w*loss|acc|accuracy|sav(?:ed|ing)|done|finished|completed?)\b"
)
_STEP = re.compile(
    r"""(?ix)(?<![a-z_])(?: (?<![/.-])(?:global_)?(?:step|iter|iteration)
                          | (?:global_)?(?:step|iter|iteration)["']?[\s:=\[(\#]+ )
        (\d{1,12})\b(?!\.\w|[/-][a-z_])"""
)
"""`step 12`, `train/step: 12` or `step12`, but not a part of a path such as `/ckpt/step9000/model.pt`."""
_BAR = re.compile(r"(?:\| *|: |^)(\d{1,12})/(\d{1,12})")
_WORLD = re.compile(
    r"""(?i)(?<!local.)(?<!group.)(?<!parallel.)(?<![*/x] )(?<![*/])"""
    r"""world[ _]size["']?\s*[:=.]*\s*["']?(\d{1,8})\b"""
    r"""|\bnranks (\d{1,8})|Starting with (\d{1,8}) processes"""
)
_FILTER = re.compile(r"--local[-_]ranks[-_]filter")
_TROUBLE = ("error", "failed", "fatal", "cannot", "not found", "no such file", "nan", "invalid", "unable to")
_HARMLESS = re.compile(
    r"Unable to register cu\w+ factory|Could not load dynamic library|error_file|errors?\.html"
)
"""What TensorFlow says as it is imported, and what torchrun says of every failure."""
_NOT_WORK = (" ", "wandb: ", "usage: ")
_LITTLE_WORK = 0.1
_LONGEST = 2000


class LineClass(NamedTuple):
    """What holds for all lines that differ only in their numbers."""

    template: str
    work: float
    """1 for a line about training, and a little for any other routine record."""
    has_step: bool
    states_fact: bool
    """Whether it gives the world size, or says that the console is filtered."""
    is_error: bool
    """Whether the program itself says that something went wrong."""
    is_unusual: bool
    """Whether each such line must be read, and not only the last."""


def template_of(message: str) -> str:
    """The start of a message, with its numbers masked."""
    return mask_numbers(" ".join(message[:300].split()))


def classify(record: Record, kind: Kind, level: int) -> LineClass:
    message, is_routine = record["message"][:_LONGEST], level < logging.WARNING
    template, speaks_of_work, has_step, states_fact = _read(message)
    is_own = is_routine and kind in (Kind.LOG, Kind.TEXT, Kind.PROGRESS) and not message.startswith(_NOT_WORK)
    is_evidence, is_error = may_be_evidence(record, kind), _is_error(record, kind, level)
    if is_evidence or not is_own:
        work = 0.0
    elif speaks_of_work or kind is Kind.PROGRESS:
        work = 1
    else:
        work = _LITTLE_WORK if kind is Kind.LOG else 0
    has_step = is_own and (has_step or kind is Kind.PROGRESS)
    is_unusual = states_fact or is_evidence or is_error or not is_routine
    return LineClass(template, work, has_step, states_fact, is_error, is_unusual)


def _is_error(record: Record, kind: Kind, level: int) -> bool:
    """Whether the line reports an error.

    One without a level is judged by its words, and a warning that quotes an error is none.
    """
    message = record["message"][:_LONGEST]
    if kind not in (Kind.LOG, Kind.TEXT, Kind.C10):
        return False
    if record["level"]:
        is_error = level >= logging.ERROR
    else:
        is_error = _text_levels.of(message) >= (
            logging.ERROR if "warn" in message.lower() else logging.WARNING
        )
    return is_error and any(map(str.isalpha, message)) and not _HARMLESS.search(message)


_text_levels = PrintLevels(_TROUBLE)


@lru_cache(4096)
def _read(message: str) -> tuple[str, bool, bool, bool]:
    """A message's template, and whether it speaks of work, has a step, and states a fact.

    A plain search for a word comes before each pattern, since it is far cheaper.
    """
    lower = message.lower()
    may_state_size = "world" in lower or "nranks" in lower or "processes" in lower
    states_fact = (may_state_size and _WORLD.search(message)) or _FILTER.search(message)
    has_step = ("step" in lower or "iter" in lower) and _STEP.search(message)
    return template_of(message), bool(_WORK.search(message)), bool(has_step), bool(states_fact)


def is_work(message: str) -> bool:
    return bool(_WORK.search(message[:_LONGEST]))


def step_of(record: Record) -> Any:
    """The bound `step`, or else that of a line such as `iter 12:`, or of a bar.

    A bar that is complete gives none. It is over, and may have counted files or weights.
    """
    if "step" in record:
        return record["step"]
    message = record["message"][:2000]
    if match := _STEP.search(message):
        return int(match[1])
    bar = _BAR.search(message) if record["logger"] == "progress" else None
    return int(bar[1]) if bar and int(bar[1]) < int(bar[2]) else None


def stated_world_size(record: Record) -> int | None:
    match = _WORLD.search(record["message"][:2000])
    size = int(match[match.lastindex or 0]) if match else None
    return size if size and size <= MAX_WORLD else None


def filters_ranks(record: Record) -> bool:
    return bool(_FILTER.search(record["message"]))
