"""Divides a console that has no start records of ours into attempts.

A report covers the last attempt, so a restart that never happened would hide a failure. In doubt, there is
none.
"""

from __future__ import annotations

from bisect import bisect
from collections.abc import Sequence
from itertools import pairwise, zip_longest

from ..._lines.record import Kind, event_of
from ..._lines.times import seconds_of
from .clues import Clue, is_fatal
from .input_log import NEAR
from .signatures import Role

_RAN_AGAIN = 200
"""Lines of work after a job's end that are another run. A batch script may go on to run something short."""
_LONG_WORK = (20, 600), (3, 3600)
"""So many lines of work are another run too, if they go on for so many seconds after the end."""
_ANOTHER_DAY = 3600
"""Seconds after a job's end from which the next failure in the same file is another run's."""


def restart_positions(clues: Sequence[Clue]) -> list[int]:
    """The position of each failed attempt's last clue. `clues` are in order."""
    failures = list(filter(is_fatal, clues))
    starts = _Starts([clue for clue in clues if clue.role is Role.START])
    retried = _retried_by_agent(failures)
    last_own_end = max((clue.position for clue in failures if _is_own_end(clue)), default=-1)
    positions, has_job_ended = [], False
    for failure, following in zip_longest(failures, failures[1:]):
        has_job_ended |= _ends_the_job(failure)
        started = starts.between(failure, following)
        if failure in retried or any(start.signature.is_restart for start in started):
            is_over = True
        elif following is None:
            is_over = _work_went_on(failure, has_job_ended, bool(started))
        elif following.source != failure.source or failure.position >= last_own_end:
            is_over = False  # what is left only waited: other nodes go on for a while, and then time out
        else:
            is_over = bool(started) or _ran_between(failure, following, has_job_ended)
        if is_over:
            positions.append(failure.position)
            has_job_ended = False
    return positions


class _Starts:
    """The lines with which launchers start a job."""

    def __init__(self, clues: list[Clue]) -> None:
        self._clues, self._positions = clues, [clue.position for clue in clues]

    def between(self, failure: Clue, following: Clue | None) -> list[Clue]:
        first = bisect(self._positions, failure.position)
        end = bisect(self._positions, following.position) if following else None
        return [start for start in self._clues[first:end] if start.source == failure.source]


def _is_own_end(clue: Clue) -> bool:
    """Whether it is more than a rank's complaint about another."""
    return clue.role in (Role.CAUSE, Role.OUTSIDE) or clue.code == -9


def _ends_the_job(clue: Clue) -> bool:
    """Whether no launcher would try again after it."""
    if clue.signature.ends_one_attempt:
        return False
    return clue.role in (Role.EXIT, Role.OUTSIDE) or clue.signature.precedes_all_work


def _work_went_on(last_failure: Clue, has_job_ended: bool, has_started_again: bool) -> bool:
    work = last_failure.work_after
    if has_started_again and work >= 1:
        return True
    if any(work >= lines and last_failure.worked_on_for > seconds for lines, seconds in _LONG_WORK):
        return True
    # A process that dies flushes the prints that it made before.
    may_be_flushed = last_failure.is_before_prints and event_of(last_failure.record).get("fate") == "uncaught"
    if has_job_ended or may_be_flushed:
        return work > _RAN_AGAIN
    return work > (0 if last_failure.signature.ends_one_attempt else NEAR)


def _ran_between(failure: Clue, following: Clue, has_job_ended: bool) -> bool:
    work = following.work - failure.work
    if (
        has_job_ended
        and work >= 1
        and (failure.signature.precedes_all_work or _is_much_later(following, failure))
    ):
        return True
    # When one rank has crashed and no launcher has said so, the others may work on until they need it.
    may_be_awaited = failure.rank is not None and failure.kind is not Kind.LAUNCHER and not has_job_ended
    return work > NEAR and not may_be_awaited


def _is_much_later(later: Clue, earlier: Clue) -> bool:
    times = later.record["time"], earlier.record["time"]
    return all(times) and seconds_of(times[0]) - seconds_of(times[1]) > _ANOTHER_DAY


def _retried_by_agent(failures: Sequence[Clue]) -> set[Clue]:
    """The failures after which the same agent reported another. It prints its table only after the last."""
    of_agents = [clue for clue in failures if clue.signature.ends_one_attempt or clue.signature.has_table]

    def agent_of(clue: Clue) -> tuple[object, object] | None:
        is_known = clue.signature.ends_one_attempt and clue.record["pid"] is not None
        return (clue.record["host"], clue.record["pid"]) if is_known else None

    return {
        clue
        for clue, following in pairwise(of_agents)
        if agent_of(clue) and agent_of(clue) == agent_of(following)
    }
