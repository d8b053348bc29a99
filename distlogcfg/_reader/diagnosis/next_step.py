"""Says whether a scheduler should run a job again, and on which hosts it should not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .findings import Finding
from .run_state import RunState
from .traits import gist
from .verdict import Verdict


class NextStep(NamedTuple):
    retry: bool | None
    """None if the log does not decide."""
    exclude_hosts: list[str]
    why: str


_BUG = False, "A bug in the program fails the same way again."
_UNDECIDED = None, "The log does not show whether another attempt would do better."
_BY_CAUSE: dict[str, tuple[bool | None, str]] = {
    "exception": _BUG,
    "collective-mismatch": _BUG,
    "gpu-oom": (False, "The job needs more GPU memory than it has."),
    "host-oom": (False, "The job needs more host memory than it has."),
    "interrupted": (False, "Someone interrupted it."),
    "cancelled": (False, "Someone cancelled it."),
    "network": (True, "A network fault often passes."),
    "preempted": (True, "It was preempted, through no fault of its own."),
    "node-failure": (True, "A node failed, through no fault of the job."),
    "time-limit": (None, "Another attempt helps only if the job resumes from a checkpoint."),
}
_MAY_PASS = re.compile(r"(?:Connection\w*|Timeout)Error\b|(?:Read|Connect)Timeout\b")
"""Exceptions that are as often a server's bad minute as a wrong address in the program."""


def next_step(verdicts: Sequence[Verdict]) -> NextStep:
    """For the last of a run's attempts."""
    *earlier, last = verdicts
    state, failure = last.state, last.failure
    if failure is None:
        if state.has_stopped_cleanly:
            return NextStep(None, [], "It stopped when it was asked to, and may have work left.")
        if state.outcomes and len(state.ranks("exited")) == len(state.outcomes) and not state.unknown_codes:
            return NextStep(False, [], "It finished.")
        return NextStep(None, [], "No failure shows.")
    hosts = _faulty_hosts(state) if failure.cause == "hardware" else []
    steps_before = [_step_of(verdict) for verdict in earlier if is_alike(verdict.failure, failure)]
    if (step := _step_of(last)) is not None and step in steps_before and failure.kind != "ended":
        return NextStep(False, hosts, f"Two attempts failed alike at step {step}.")
    retry, why = _decide(failure, state)
    return NextStep(retry, hosts, why)


def is_alike(one: Finding | None, other: Finding) -> bool:
    """Whether two attempts failed in the same way."""
    return one is not None and (one.cause, gist(one.message)) == (other.cause, gist(other.message))


def _decide(failure: Finding, state: RunState) -> tuple[bool | None, str]:
    if failure.cause == "hardware" and any(clue.proves_hardware for clue in state.clues):
        return True, "A GPU or its link is faulty. The job should do better on other hosts."
    if failure.is_bug:
        return _BUG
    if failure.cause == "exception" and _MAY_PASS.search(failure.message):
        return _UNDECIDED
    if failure.kind == "followed" and state.has_files and not state.has_every_ending:
        return None, "These ranks only lost or awaited a peer, whose own ending is not known here."
    return _BY_CAUSE.get(failure.cause, _UNDECIDED)


def _faulty_hosts(state: RunState) -> list[str]:
    hosts = set()
    for clue in state.clues:
        if clue.proves_hardware:
            hosts.add(clue.record["host"] or (None if clue.rank is None else _host_of(state, clue.rank)))
    return sorted(filter(None, hosts))


def _host_of(state: RunState, rank: int) -> str | None:
    process, exited = state.attempt.ranks.get(rank), state.exit_of(rank)
    return (process.host if process else None) or (exited.found.get("host") if exited else None)


def _step_of(verdict: Verdict) -> object:
    """The last step of the first suspect, or else of any rank. On a console it is not known by attempt."""
    ranks = verdict.state.attempt.ranks
    suspects = verdict.failure.ranks if verdict.failure else []
    processes = (ranks[rank] for rank in (*suspects, *sorted(ranks)) if rank in ranks and ranks[rank].start)
    return next((process.step for process in processes if process.step is not None), None)
