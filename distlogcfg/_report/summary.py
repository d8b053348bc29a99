"""The words of the report's first line: a main sentence, and remarks that must not be cut off."""

from __future__ import annotations

from collections.abc import Sequence

from .._lines.times import duration, seconds_of
from .._profile.selectors import format_ranks
from .._reader.diagnosis.next_step import is_alike
from .._reader.diagnosis.non_finite import earliest
from .._reader.diagnosis.run_state import RunState
from .._reader.diagnosis.verdict import Verdict
from .cutting import cut

_LONGEST_QUOTE = 58


def main_sentence(verdict: Verdict) -> str:
    state = verdict.state
    if verdict.failure:
        return verdict.failure.summary
    if state.ranks("running"):
        return _of_live_run(verdict)
    return f"{verdict.pace.sentence} {_of_ended_run(state)}".strip()


def _of_live_run(verdict: Verdict) -> str:
    state = verdict.state
    if state.late:
        return (
            f"The run is live, but rank {format_ranks(state.late)} has had no heartbeat for "
            f"{duration(min(state.late.values()))}. It may be dead, stopped, or in a call that holds the GIL."
        )
    if verdict.long_wait:
        return f"The run is live: {verdict.long_wait}."
    if verdict.pace.sentence:
        return f"{verdict.pace.sentence} The run is live."
    if any(process.start_fact("live") for process in state.attempt.ranks.values()):
        advice = "`distlogcfg stacks` shows where they stand."
    else:
        advice = "If it hangs, end it with SIGTERM and run `report` again."
    silence = f"The ranks have been silent for {duration(silent_for(state) or 0)}."
    return f"The run seems to be live, and nothing has failed so far. {silence} {advice}"


def _of_ended_run(state: RunState) -> str:
    in_doubt = [
        rank
        for rank, outcome in state.outcomes.items()
        if outcome.last_error and outcome.last_error.record["role"] and outcome.code != 0
    ]
    last_error = f"the last record of rank {format_ranks(in_doubt)} is an error"
    if state.has_stopped_cleanly:
        return "No rank failed. The job was asked to end, and stopped cleanly."
    if unknown := state.unknown_codes:
        known = f"the exit code of rank {format_ranks(unknown)} is unknown"
        known += f", and {last_error}" if in_doubt else ""
        return f"No failure shows, but {known}. `distlogcfg run` would record it."
    if in_doubt:
        return f"No failure shows, but {last_error}."
    if not state.has_files:
        return "No failure shows here, but a console does not say how ranks ended."
    is_all_silent = 0 < len(state.ranks("unknown")) == len(state.outcomes)
    if is_all_silent and all(process.start for process in state.attempt.ranks.values()):
        silence = duration(max(state.now - seconds_of(state.attempt.last), 0))
        return (
            f"No rank has written for {silence}, and no ending is recorded. "
            "The job may be suspended, or may have been killed as a whole. Ask the scheduler."
        )
    return "No rank failed."


def silent_for(state: RunState) -> float | None:
    """Seconds since the program of a live run last wrote a record."""
    last = max((process.last_said or process.first for process in state.attempt.ranks.values()), default="")
    return round(max(state.now - seconds_of(last), 0), 1) if last and state.ranks("running") else None


def remarks(verdicts: Sequence[Verdict], has_gaps: bool) -> list[str]:
    """`has_gaps` says that only the ends of the files were read."""
    failure = verdicts[-1].failure
    others = failure.ranks[1:] if failure and not failure.is_alike else []
    found = [
        f"Also suspect: {format_ranks(others)}." if others else "",
        _non_finite(verdicts[-1].state, has_gaps),
        _earlier_failures(verdicts),
    ]
    return list(filter(None, found))


def _non_finite(state: RunState, has_gaps: bool) -> str:
    lasting = [seen for process in state.attempt.processes for seen in process.non_finite.lasting.values()]
    if not (seen := earliest(lasting)):
        return ""
    if seen.step is not None:
        since = f"since step {cut(seen.step, 20)}"
    else:
        since = f"since {seen.time[11:19]} UTC" if seen.time else "to the end"
    return f"The {seen.name} has been {seen.value} {since}{' or before' if has_gaps else ''}."


def _earlier_failures(verdicts: Sequence[Verdict]) -> str:
    *earlier, last = (verdict.failure for verdict in verdicts)
    failures = {number: failure for number, failure in enumerate(earlier) if failure}
    if last is None:  # what came later may have been another program, and no remedy
        attempts = "attempt" if len(failures) == 1 else "attempts"
        return f"{len(failures)} earlier {attempts} failed." if failures else ""
    for number, failure in failures.items():
        if failure.kind != "ended":
            quote = cut(failure.message.removeprefix("uncaught "), _LONGEST_QUOTE).rstrip(".")
            return "" if is_alike(failure, last) else f"Attempt {number} failed first: {quote}."
    return ""
