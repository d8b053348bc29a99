"""Sums a run up in words: the report's first sentence, the remarks after it, and how far the job came."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from ..._common.file_names import BARS
from ..._common.parsed_record import Kind, event_of, is_own_record
from ..._common.ranks import format_ranks, ranks_text
from ..._common.times import duration, seconds_of
from ..diagnosis.causes import Status
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.endings import How, Witness
from ..diagnosis.processes import Process
from ..diagnosis.retry import is_same_failure
from ..diagnosis.root_cause import has_stopped_cleanly
from ..diagnosis.stragglers import Straggler, Stragglers
from .failure_text import describe_failure, hang_sentence
from .non_finite import earliest
from .shortening import cut
from .statistics import Statistics

_LONGEST_ATTEMPT_QUOTE, _LONGEST_CRASH_QUOTE = 58, 75
"""With its own words, each remark then takes about half of the report's first line."""


def main_sentence(diagnosis: Diagnosis) -> str:
    if diagnosis.failure:
        return describe_failure(diagnosis, diagnosis.failure).summary
    if diagnosis.status is Status.RUNNING:
        return _of_live_run(diagnosis)
    return f"{straggler_sentence(diagnosis.stragglers)} {_of_ended_run(diagnosis)}".strip()


def _of_live_run(diagnosis: Diagnosis) -> str:
    if late := {rank: ending.late_by for rank, ending in diagnosis.endings.by_rank.items() if ending.late_by}:
        return (
            f"The run is live, but rank {format_ranks(late)} has had no heartbeat for "
            f"{duration(min(late.values()))}. It may be dead, stopped, or in a call that holds the GIL."
        )
    if diagnosis.hang and not diagnosis.hang.is_fault:
        return f"The run is live: {hang_sentence(diagnosis, diagnosis.hang)}."
    if stragglers := straggler_sentence(diagnosis.stragglers):
        return f"{stragglers} The run is live."
    if any(process.start_fact("live") for process in diagnosis.attempt.ranks.values()):  # it has the monitor
        advice = "`distlogcfg stacks` shows where they stand."
    else:
        advice = "If it hangs, end it with SIGTERM and run `report` again."
    silence = f"The ranks have been silent for {duration(silent_for(diagnosis) or 0)}."
    return f"The run seems to be live, and nothing has failed so far. {silence} {advice}"


def _of_ended_run(diagnosis: Diagnosis) -> str:
    """The sentence for a run that has ended with no failure.

    It says what, if anything, leaves that in doubt.
    """
    attempt, endings = diagnosis.attempt, diagnosis.endings
    ended_on_error = [
        rank
        for rank, ending in endings.by_rank.items()
        if ending.last_error and is_own_record(ending.last_error.record) and ending.code != 0
    ]
    error_clause = f"the last record of rank {format_ranks(ended_on_error)} is an error"
    if has_stopped_cleanly(endings):
        return "No rank failed. The job was asked to end, and stopped cleanly."
    if unknown := [
        rank for rank, ending in endings.by_rank.items() if ending.how is How.EXITED and ending.code is None
    ]:
        clause = f"the exit code of rank {format_ranks(unknown)} is unknown"
        clause += f", and {error_clause}" if ended_on_error else ""
        return f"No failure shows, but {clause}. `distlogcfg run` would record it."
    if ended_on_error:
        return f"No failure shows, but {error_clause}."
    if not attempt.has_files:
        return "No failure shows here, but a console does not say how ranks ended."
    are_all_unknown = bool(endings.seen) and all(ending.how is How.UNKNOWN for ending in endings.seen)
    if are_all_unknown and all(process.start for process in attempt.ranks.values()):
        silence = duration(max(diagnosis.now - seconds_of(attempt.last), 0))
        return (
            f"No rank has written for {silence}, and no ending is recorded. "
            "The job may be suspended, or may have been killed as a whole. Ask the scheduler."
        )
    # These ranks count as exited only because the command of `run` ended with 0.
    if unrecorded := [
        rank
        for rank, process in attempt.ranks.items()
        if endings.by_rank[rank].witness is Witness.PARENT and not (process.end or process in attempt.exits)
    ]:
        clause = f"{ranks_text(unrecorded)} left no exit record"
        return f"No rank is known to have failed: {clause}, but the command exited with 0."
    return "No rank failed."


def silent_for(diagnosis: Diagnosis) -> float | None:
    """Seconds since the program of a live run last wrote a record."""
    last = max(
        (process.last_from_program or process.first for process in diagnosis.attempt.ranks.values()),
        default="",
    )
    is_running = bool(last and diagnosis.endings.of_ranks(How.RUNNING))
    return round(max(diagnosis.now - seconds_of(last), 0), 1) if is_running else None


def straggler_sentence(stragglers: Stragglers) -> str:
    """Describes the slow rank.

    If there is none, but the others wait for the lead (rank 0, mostly), it describes that.
    """
    if slow := stragglers.slow:
        holds = "hold" if len(slow.ranks) > 1 else "holds"
        return f"{ranks_text(slow.ranks).capitalize()} {holds} the job back. {_where_time_goes(slow)}"
    if lead := stragglers.lead:
        return f"The others wait for the lead, {ranks_text(lead.ranks)}. {_where_time_goes(lead)}"
    return ""


def _where_time_goes(straggler: Straggler) -> str:
    subject = f"Rank {straggler.ranks[0]}" if len(straggler.ranks) > 1 else "It"
    if straggler.is_in_loader:
        where = "in its DataLoader"
    else:
        where = f"in {straggler.place}" if straggler.place else "outside syncs"
    share, peers_share = straggler.share, straggler.peers_share
    sentence = f"{subject} spends {share:.0%} of its time {where}; the others {peers_share:.0%}."
    if straggler.is_in_loader and straggler.place:
        sentence += f" The loading stands in {straggler.place}."
    return sentence


def remarks(diagnoses: Sequence[Diagnosis], statistics: Statistics, has_gaps: bool) -> list[str]:
    """The sentences that follow the main one.

    If the first line is too long, the main sentence is shortened and not these.

    `has_gaps` says that only the files' ends were read.
    """
    failure = diagnoses[-1].failure
    others = failure.suspects[1:] if failure and not failure.is_widespread else []
    found = [
        f"Also suspect: {format_ranks(others)}." if others else "",
        _child_crash(diagnoses[-1]),
        _non_finite(diagnoses[-1], statistics, has_gaps),
        _earlier_failures(diagnoses),
    ]
    return list(filter(None, found))


def _child_crash(diagnosis: Diagnosis) -> str:
    """The crash of a thread or a child, unless the main sentence is about it."""
    failure = diagnosis.failure
    first = [failure.ending] if failure and failure.ending else []
    ending = next((ending for ending in [*first, *diagnosis.endings.all] if ending.child_crash), None)
    if ending is None or (crash := ending.child_crash) is None or (failure and failure.error is crash):
        return ""
    if failure and failure.main_error is crash and crash.kind is Kind.STACK:
        return ""  # the main sentence already says that a worker died
    what = "thread" if "thread" in event_of(crash.record) else "child"
    whose = "" if ending.rank is None else f" of rank {ending.rank}"
    return f"A {what}{whose} crashed: {_quoted(crash.message, _LONGEST_CRASH_QUOTE)}."


def _non_finite(diagnosis: Diagnosis, statistics: Statistics, has_gaps: bool) -> str:
    """Says since when a loss or a norm has been NaN or infinite, if it stayed so to the end."""
    values = filter(None, map(statistics.non_finite.get, diagnosis.attempt.processes))
    if not (seen := earliest(sighting for of_process in values for sighting in of_process.lasting.values())):
        return ""
    if seen.step is not None:
        since = f"since step {cut(seen.step, 20)}"
    else:
        since = f"since {seen.time[11:19]} UTC" if seen.time else "to the end"
    return f"The {seen.name} has been {seen.value} {since}{' or before' if has_gaps else ''}."


def _earlier_failures(diagnoses: Sequence[Diagnosis]) -> str:
    *earlier, last = diagnoses
    failures = {number: diagnosis.failure for number, diagnosis in enumerate(earlier) if diagnosis.failure}
    if last.failure is None:  # say only how many: the last attempt may have been another program
        attempts = "attempt" if len(failures) == 1 else "attempts"
        return f"{len(failures)} earlier {attempts} failed." if failures else ""
    for number, failure in failures.items():
        if not failure.is_from_outside:
            quote = _quoted(describe_failure(earlier[number], failure).message, _LONGEST_ATTEMPT_QUOTE)
            return (
                "" if is_same_failure(failure, last.failure) else f"Attempt {number} failed first: {quote}."
            )
    return ""


def _quoted(message: str, limit: int) -> str:
    return cut(message.removeprefix("uncaught "), limit).rstrip(".")


def progress_of(diagnosis: Diagnosis) -> str | None:
    """Says how far the job came: where its progress bars stood, and the last step of the suspect or else of
    another rank."""
    ranks = diagnosis.attempt.ranks
    bars = next(filter(None, map(_bars_of, ranks.values())), "")
    parts = [f"the last progress bar stood at {cut(bars, 100)}"] if bars else []
    suspects = diagnosis.failure.suspects[:1] if diagnosis.failure else []
    steps = ((rank, ranks[rank].step) for rank in [*suspects, *sorted(ranks)] if rank in ranks)
    rank, step = next(((rank, step) for rank, step in steps if step is not None), (None, None))
    if step is not None and not _has_bar_reached(step, bars):
        parts.append(f"the last step that rank {rank} logged was {cut(step, 20)}")
    return "; ".join(parts) or None


def _has_bar_reached(step: object, bars: str) -> bool:
    """Whether a bar has come as far as the step. One that has not may be an old bar that was left early."""
    return type(step) is int and any(step <= int(count) for count in re.findall(r"(\d{1,12})/", bars))


def _bars_of(process: Process) -> str:
    path = f"{process.path.rpartition('.jsonl')[0]}.{process.pid}{BARS}"
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(1000).strip()
    return ""
