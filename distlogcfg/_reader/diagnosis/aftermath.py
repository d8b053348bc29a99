"""Notes on each clue what came after it in its input, which decides whether it ended anything."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..._lines.record import Kind
from ..._lines.times import seconds_of
from .clues import Clue
from .input_log import NEAR, InputLog
from .process_log import ProcessLog
from .signatures import Role
from .traits import gist

_ENDINGS = (Role.EXIT, Role.OUTSIDE)
_TO_SHUT_DOWN = 1.0
"""Seconds before its exit record within which an abort may still be the rank's own."""
_WORK_AFTER_HARMLESS_ABORT = 2


def note_aftermath(processes: Sequence[ProcessLog], inputs: Sequence[InputLog]) -> None:
    by_input: dict[int, list[Clue]] = defaultdict(list)
    for process in processes:
        for clue in process.clues:
            by_input[clue.source].append(clue)
            _note_work_after(clue, inputs[clue.source])
            clue.was_outlived = _was_a_subprocesss(clue, process)
        _note_survived(process.clues, inputs)
    for clues in by_input.values():
        clues.sort(key=lambda clue: clue.position)
        _note_before_a_good_end(clues)
        _note_aborts_of_workers(clues)


def _note_work_after(clue: Clue, input: InputLog) -> None:
    clue.work_after = input.work - clue.work
    clue.is_before_prints = input.last_logged < clue.position
    if input.worked_at and (time := clue.record["time"]):
        clue.worked_on_for = seconds_of(input.worked_at) - seconds_of(time)


def _was_a_subprocesss(clue: Clue, process: ProcessLog) -> bool:
    """Whether it is a native death that the rank outlived. A subprocess's lines are filed as its rank's."""
    if clue.kind not in (Kind.ABORT, Kind.STACK, Kind.C10) or clue.record["role"] != "main":
        return False
    exited_at = process.end and process.end["time"]
    return bool(exited_at and clue.time and seconds_of(clue.time) < seconds_of(exited_at) - _TO_SHUT_DOWN)


def _note_survived(clues: Sequence[Clue], inputs: Sequence[InputLog]) -> None:
    """Marks the errors that one process had had before, and had gone on working after."""
    occasions: dict[tuple[int, str], list[float]] = defaultdict(list)
    for clue in clues:
        works = occasions[clue.source, gist(clue.record["message"])]
        if not works or clue.work - works[-1] > NEAR:
            works.append(clue.work)
        # Where all work is prints, one crash may show twice, with the prints that waited in a buffer between.
        has_only_prints = inputs[clue.source].last_logged < 0
        clue.was_survived = len(works) > (2 if has_only_prints else 1)


def _note_before_a_good_end(clues: Sequence[Clue]) -> None:
    """If a launcher's last word is that the job ended well, it outlived all since the last bad ending."""
    has_finished = False
    for clue in reversed(clues):
        if clue.role in _ENDINGS:
            return
        clue.was_outlived |= has_finished
        has_finished |= clue.role is Role.FINISH


def _note_aborts_of_workers(clues: Sequence[Clue]) -> None:
    """An abort was not the rank's own if the rank then says that it lost a worker, or goes on working."""
    next_loss: Clue | None = None
    for clue in reversed(clues):
        if clue.kind is Kind.ABORT:
            is_workers = next_loss is not None and next_loss.work - clue.work < 1
            is_harmless = clue.signature.may_be_harmless and clue.work_after >= _WORK_AFTER_HARMLESS_ABORT
            clue.was_outlived |= is_workers or is_harmless
        if clue.signature.reports_lost_worker:
            next_loss = clue
