"""The rank that the others waited for, and ranks that only waited."""

from collections.abc import Iterator

from ...._lines.record import Kind, Record
from ...._lines.times import duration, seconds_of
from ..clues import exception_lines
from ..error_words import most_specific
from ..findings import Finding, Strength
from ..hangs import words
from ..hangs.reasoning import Case, Conclusion, who_waits
from ..hangs.sources import of_run
from ..hangs.watchdog_lines import timeouts
from ..run_state import RunState, began
from ..signatures import Role
from .absences import UNDECIDED

_CAUSES = {
    Case.MISMATCH: "collective-mismatch",
    Case.CIRCLE: "collective-mismatch",
    Case.ALONE: "collective-mismatch",
    Case.RAISED: "exception",
}
_WHAT = {
    "collective-timeout": "A collective timed out",
    "rendezvous": "The ranks did not all meet at start-up",
    "network": "A rank lost its connection to another",
}


def hangs(state: RunState) -> Iterator[Finding]:
    """While the job lives, a stall is its state. After it has died, all that shows a wait is evidence."""
    conclusion, snapshots, timed_out = who_waits(*of_run(state)), state.snapshots(), timeouts(state)
    if not _says_something(state, conclusion):
        return
    if conclusion.case is Case.AT_WORK:
        yield _at_work(state, conclusion)
        return
    suspects = list(conclusion.suspects) if state.has_files or not snapshots else []
    is_decided = suspects or snapshots or conclusion.case not in (Case.CANNOT_TELL, Case.NO_WAIT, Case.ALONE)
    sentence, first = words.sentence(conclusion), min(snapshots.values(), key=began, default=None)
    record = _record_of(state, suspects[0], snapshots) if suspects else first
    ask_now = " `distlogcfg stacks` shows where the ranks stand now." if state.is_live else ""
    yield Finding(
        strength=Strength.ODD_ONE_OUT if is_decided else Strength.WAITED,
        cause=_CAUSES.get(conclusion.case, "collective-timeout" if timed_out and not record else "stuck"),
        summary=f"{_opening(state, first)}: {sentence}.",
        message=sentence,
        advice=words.advice(conclusion) + ask_now,
        ranks=suspects,
        evidence=[*words.evidence(conclusion)[:5], *_how_it_ended(state)],
        record=record,
        time=first["time"] if first else timed_out[0].time if timed_out else None,
        kind="stuck",
        proves_failure=not state.has_files and _has_dumps(state),
        waits=words.waits(conclusion),
    )


def _at_work(state: RunState, conclusion: Conclusion) -> Finding:
    """It is no failure, but it explains a timeout."""
    since = min(map(began, state.snapshots().values()))
    until = state.now if state.is_live else seconds_of(state.attempt.last)
    sentence, timed_out = words.sentence(conclusion, until - since), timeouts(state)
    return Finding(
        strength=Strength.ODD_ONE_OUT if timed_out else Strength.UNDECIDED,
        cause="collective-timeout" if timed_out else "stuck",
        summary=f"{'A collective timed out' if timed_out else 'No rank hangs'}: {sentence}.",
        message=sentence,
        advice="Raise the process group's timeout, or share that work among the ranks." if timed_out else "",
        evidence=[*words.evidence(conclusion), *_how_it_ended(state)],
        time=timed_out[0].time if timed_out else None,
        kind="waiting",
        proves_failure=False,
        waits=words.waits(conclusion),
    )


def _record_of(state: RunState, rank: int, snapshots: dict[int, Record]) -> Record | None:
    return snapshots.get(rank) or (state.outcomes[rank].record if rank in state.outcomes else None)


def _how_it_ended(state: RunState) -> list[str]:
    endings = timeouts(state) or state.with_role(Role.OUTSIDE) or state.with_role(Role.SYMPTOM)
    return [ending.line for ending in endings if ending.kind is not Kind.STACK][:1]


def _has_dumps(state: RunState) -> bool:
    return any(clue.kind is Kind.COLLECTIVES for clue in state.clues)


def _says_something(state: RunState, conclusion: Conclusion) -> bool:
    if state.stalls():
        return True
    if conclusion.case is Case.NO_WAIT:
        return bool(conclusion.suspects and (state.snapshots() or state.ranks("exited")))
    if not (state.snapshots() or timeouts(state) or _has_dumps(state) or state.had_fallen_silent()):
        return False  # a job that is well stands somewhere too when it is ended
    if conclusion.case is Case.ALL_INSIDE and not (
        state.world_size or conclusion.waits[0].call.group.members
    ):
        return False  # there may be more members than the log shows
    return conclusion.case is not Case.CANNOT_TELL or bool(conclusion.graph.waits)


def _opening(state: RunState, first: Record | None) -> str:
    if first is None:
        return "A collective timed out" if timeouts(state) else "The job hung"
    if state.is_live:
        return f"The job has been stalled for {duration(state.now - began(first))}"
    return f"The job had stalled for {duration(seconds_of(state.attempt.last) - began(first))} or more"


def symptoms(state: RunState) -> Iterator[Finding]:
    """Where ranks only waited or lost a peer, the first kind of symptom is all that is known."""
    followed = [clue for rank in state.ranks("followed") if (clue := state.outcomes[rank].clue)]
    clues, endings = state.with_role(Role.SYMPTOM) or followed, state.with_role(Role.OUTSIDE)
    if not clues:
        return
    first = timeouts(state)[0] if clues[0].cause == "collective-timeout" else clues[0]
    best = most_specific(state, first)
    if best.cause == "collective-timeout":
        endings = [
            ending for ending in endings if ending.record["logger"] != "shell"
        ]  # the ranks outlived that one
    is_result = any(ending.source != first.source or ending.position < first.position for ending in endings)
    yield Finding(
        strength=Strength.UNDECIDED if is_result else Strength.WAITED,
        cause=best.cause,
        summary=f"{_WHAT.get(best.cause, 'A process was ended')}: {best.line[:200].rstrip('.')}. {UNDECIDED}",
        message=best.line,
        advice=best.signature.advice,
        evidence=[best.line, best.record["message"], first.line, *exception_lines(first.record)[-1:]],
        record=first.record,
        time=best.time or first.time,
        kind="followed",
    )
