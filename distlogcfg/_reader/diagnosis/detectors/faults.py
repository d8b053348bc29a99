"""Processes that failed by a fault of their own."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import filterfalse

from ...._lines.crashes import CUT_OFF
from ...._lines.record import Kind, event_of
from ..clues import Clue, is_fatal
from ..error_words import explain, most_specific
from ..findings import Finding, Strength
from ..input_log import NEAR
from ..run_state import RunState
from ..signatures import EXCEPTION, Role

_BUGS = re.compile(
    r"\b(?:Key|Index|Type|Value|Name|Attribute|Import|ModuleNotFound|Syntax|ZeroDivision)Error$"
)


def _fatal_causes(state: RunState) -> list[Clue]:
    """The first comes first. A rank's first fatal record decides for it."""
    ranks = state.ranks("failed")
    ranked = [clue for rank in ranks if (clue := state.outcomes[rank].clue)]
    decided, were_caught = {*ranks, *state.ranks("followed")}, _all_ended_well(state)
    rest = (clue for clue in state.with_role(Role.CAUSE) if clue.rank not in decided)
    rest = (clue for clue in rest if not (were_caught and clue.kind is Kind.TRACEBACK))
    clues = [*ranked, *sorted(rest, key=lambda clue: clue.rank is None)]
    return (
        clues
        if any(clue.record["time"] for clue in ranked)
        else sorted(clues, key=lambda clue: clue.position)
    )


def own_faults(state: RunState) -> Iterator[Finding]:
    """What follows an ending from outside is its result. A launcher says more than a traceback that lacks its
    end."""
    ended = {clue.source: clue.position for clue in reversed(state.with_role(Role.OUTSIDE))}
    clues = [
        clue for clue in _fatal_causes(state) if clue.position < ended.get(clue.source, clue.position + 1)
    ]
    if not (clues := list(filterfalse(_is_cut_off, clues)) if state.own_exits else clues):
        return
    suspects = list(dict.fromkeys(clue.rank for clue in clues if clue.rank is not None))
    best = most_specific(state, clues[0])
    is_vague = best.cause in ("worker-died", "network") and best.signature.is_vague
    strength = (
        Strength.VAGUE_FAULT
        if is_vague or (_was_any_killed(state) and _may_only_miss_another(best))
        else Strength.OWN_FAULT
    )
    finding = explain(state, clues[0], suspects or _author(state), strength)
    if not (state.ranks("failed") or state.with_role(Role.EXIT)) and event_of(clues[0].record).get(
        "fate"
    ) in ("unknown", "announced"):
        finding = replace(
            finding,
            summary=f"{finding.summary} It may have been caught: nothing here says how the job ended.",
        )
    yield finding


def _was_any_killed(state: RunState) -> bool:
    return any(clue.signature.strength is Strength.LOST_RESOURCE for clue in state.with_role(Role.OUTSIDE))


def _may_only_miss_another(clue: Clue) -> bool:
    """Whether a kill that the scheduler reports would explain it. Libraries have words of their own for a
    child or a peer that is gone, so this goes by the type: none of them raises one of Python's errors for a
    bug."""
    return clue.signature is EXCEPTION and not _BUGS.search(clue.record["message"].partition(": ")[0])


def _is_cut_off(clue: Clue) -> bool:
    return clue.kind is Kind.TRACEBACK and clue.record["message"] == CUT_OFF


def _all_ended_well(state: RunState) -> bool:
    """Then they caught whatever tracebacks they printed."""
    return bool(state.outcomes) and all(
        outcome.state == "exited" and not outcome.code for outcome in state.outcomes.values()
    )


def _author(state: RunState) -> list[int]:
    """Who wrote a traceback with no rank on it. If some only lost a peer, it was the first to exit. If all
    but one waited, it was that one."""
    ranks = list(
        dict.fromkeys(clue.rank for clue in state.own_exits if clue.rank is not None and clue.code != -9)
    )
    if any(clue.rank is None for clue in state.with_role(Role.SYMPTOM)):
        ranks = ranks[:1]
    waiting, size = state.waiting(), state.world_size or 0
    others = (
        [rank for rank in range(size) if rank not in waiting] if waiting and len(waiting) == size - 1 else []
    )
    return ranks or others[: len(others) == 1]


def last_errors(state: RunState) -> Iterator[Finding]:
    """Ranks that logged an error and then said no more.

    Releases that recorded no exit codes leave only this to go by: the run failed if all ranks did so.
    """
    errors = {rank: outcome.last_error for rank, outcome in state.outcomes.items() if outcome.last_error}
    ranks = sorted(errors, key=lambda rank: errors[rank].record["time"] or "~")
    named = {
        clue.rank for clue in state.with_role(Role.EXIT) if clue.rank is not None and (clue.code or 0) > 0
    }
    if named and not state.has_files:
        ranks = [rank for rank in ranks if rank in named]
    if ranks:
        is_recorded = any(process.records_endings for process in state.attempt.ranks.values())
        proves_failure = state.has_files and len(errors) == len(state.outcomes) and not is_recorded
        yield explain(state, errors[ranks[0]], ranks, Strength.GAVE_UP, proves_failure)


def helper_faults(state: RunState) -> Iterator[Finding]:
    """A crashed thread or child; or, late in a console, a traceback or a known error that was caught."""
    ending = next(iter(state.fatal), None)

    def counts(clue: Clue) -> bool:
        if clue.kind is Kind.CRASH:
            return True
        if ending is None or clue.source != ending.source or event_of(clue.record).get("fate") == "ignored":
            return False
        is_telling = clue.kind is Kind.TRACEBACK or clue.signature is not EXCEPTION
        return is_telling and clue.position < ending.position and ending.work - clue.work <= NEAR

    clues = [
        clue
        for clue in state.with_role(Role.CAUSE, fatal=False)
        if not (is_fatal(clue) or clue.is_result) and counts(clue)
    ]
    is_sent = ending is not None and ending.role is Role.OUTSIDE and not state.with_role(Role.SYMPTOM)
    is_sent |= ending is not None and ending.signature.shows_signal
    clues = [clue for clue in clues if not is_sent or clue.kind is Kind.CRASH]
    if clues:
        ranks = list(dict.fromkeys(clue.rank for clue in clues if clue.rank is not None))
        yield explain(state, clues[0], ranks or _author(state), Strength.HELPER_FAULT, proves_failure=False)


def other_processes(state: RunState) -> Iterator[Finding]:
    """The ranks ended well, and their parent or a later script did not. A script that ran beside them may
    be a monitor, which is meant to be killed."""
    ranks = state.attempt.ranks.values()
    if not state.has_files or len(state.ranks("exited")) < len(ranks):
        return
    parents = {(process.host, process.start_fact("parent")) for process in ranks}
    over = max((process.last_own for process in ranks), default="")
    for process, outcome in state.others.items():
        error = outcome.clue if outcome.state == "failed" else outcome.last_error
        is_needed = (process.host, process.pid) in parents or process.first > over
        if error and process.ending == "exit" and (outcome.state == "failed" or outcome.code != 0):
            yield explain(state, error, [], Strength.EXIT_CODE)
        elif is_needed and outcome.state in ("terminated", "vanished"):
            message = "was killed, though the ranks ended well"
            yield Finding(
                strength=Strength.EXIT_CODE,
                cause="vanished",
                summary=f"The script that started the ranks, or one after them, {message}.",
                message=message,
                advice="Look at the scheduler's record of the job.",
                record=outcome.record,
                kind="vanished",
            )
