"""Turns recorded endings into clues, which take the place of what launchers print about the same endings."""

from __future__ import annotations

import signal
from collections.abc import Iterator, Sequence

from ..._lines.record import Kind
from ..._lines.times import seconds_of
from ..._records.endings import how
from .attempts import Attempt
from .clues import Clue, is_fatal
from .process_log import INTERRUPTED
from .signatures import CTRL_C, HANG_UP, OTHER_SIGNAL, RECORDED_EXIT, Role

_BY_SIGNAL = {signal.SIGINT.value: CTRL_C, signal.SIGHUP.value: HANG_UP}
_RECORDED = -1
"""Stands for the input of these clues. They are in no order with the lines of any file."""
_TO_NOTICE = 0.2
"""Seconds that a parent may take to record a signal which reached its children at the same moment."""


def clues_of(attempt: Attempt) -> list[Clue]:
    """All the clues of an attempt, in order."""
    told = {rank for rank, process in attempt.ranks.items() if process.told}
    printed = [
        clue
        for process in attempt.processes
        for clue in process.clues
        if not (clue.signature.is_also_recorded and clue.rank in told)
    ]
    clues = [*sorted(printed, key=lambda clue: clue.position), *_signals(attempt), *_exits(attempt)]
    _note_results_of_signals(attempt, clues)
    return clues


def _exits(attempt: Attempt) -> Iterator[Clue]:
    """One for each rank that ended badly before its parent asked it to end."""
    for rank, process in sorted(attempt.ranks.items(), key=lambda item: item[1].last):
        if (told := process.told) and told.code and not told.asked_at:
            line = f"its parent saw rank {rank} end with {how(told.code)}"
            found = {"code": str(told.code), "host": process.host or ""}
            yield Clue(told.record, Kind.LAUNCHER, RECORDED_EXIT, line, rank, found, _RECORDED)


def _signals(attempt: Attempt) -> Iterator[Clue]:
    """One for each signal that `run` was sent, and for each rank that Ctrl-C ended."""
    for end in attempt.commands:
        if end.signal:
            line, record = (
                f"distlogcfg run was sent {how(-end.signal)}",
                {**end.record, "time": end.signalled_at},
            )
            signature = _BY_SIGNAL.get(end.signal, OTHER_SIGNAL)
            yield Clue(record, Kind.LAUNCHER, signature, line, None, {"code": str(-end.signal)}, _RECORDED)
    for rank, process in attempt.ranks.items():
        if process.exit_code in INTERRUPTED and (ending := process.record_of_end):
            line = f"rank {rank} ended with {how(process.exit_code or 0)}"
            yield Clue(ending, Kind.LAUNCHER, CTRL_C, line, None, {}, _RECORDED)


def _note_results_of_signals(attempt: Attempt, clues: Sequence[Clue]) -> None:
    """What goes wrong on a host after a signal from outside has reached it is no rank's fault."""
    signalled: dict[str | None, float] = {}
    for clue in clues:
        is_signal = clue.signature in (CTRL_C, HANG_UP, OTHER_SIGNAL) and is_fatal(clue)
        if is_signal and clue.record["role"] and clue.time:
            host, delay = clue.record["host"], _TO_NOTICE if clue.record["role"] == "launcher" else 0
            seconds = seconds_of(clue.time) - delay
            signalled[host] = min(seconds, signalled.get(host, seconds))
    for process in attempt.ranks.values():
        was_interrupted = process.exit_code in INTERRUPTED
        if process.told and not (process.told.asked_at or was_interrupted):
            continue  # it had ended by then
        for clue in process.clues:
            if clue.role in (Role.CAUSE, Role.SYMPTOM):
                is_later = clue.time and seconds_of(clue.time) >= signalled.get(process.host, float("inf"))
                # A second Ctrl-C cuts short the traceback of the first, which then lacks its exception.
                clue.is_result = bool(is_later) or (was_interrupted and clue.kind is Kind.TRACEBACK)
