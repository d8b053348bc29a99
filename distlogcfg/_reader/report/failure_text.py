"""Puts a failure into words. What is said depends on how the rank that shows it ended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from ..._common.parsed_record import Kind, Record, event_of
from ..._common.ranks import format_ranks, ranks_text
from ..._common.times import duration, seconds_of
from ..._records.text import describe_exit
from ..diagnosis.causes import Cause, Status
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.endings import ASKED_FOR, SIGKILL, How, RankEnding, Subject, Witness, ranks_of
from ..diagnosis.hangs.hang import Hang, began
from ..diagnosis.hangs.reasoning import Case
from ..diagnosis.inferred import seconds_of_work_after
from ..diagnosis.launcher_signatures import CTRL_C, HANG_UP, LOOK_ABOVE, OTHER_SIGNAL
from ..diagnosis.match import Evidence, exception_lines
from ..diagnosis.root_cause import Failure, Rule
from ..diagnosis.signatures import Role
from . import hang_text
from .error_quotes import advice_on, message_of, proof_of
from .memory_trend import memory_figures

_UNDECIDED = "The evidence does not decide which rank is to blame."
_FROM_OUTSIDE = {
    Cause.TIME_LIMIT: "{scheduler} ended {job} at its time limit. No rank is at fault.",
    Cause.PREEMPTED: "{scheduler} preempted {job}. No rank is at fault.",
    Cause.CANCELLED: "{scheduler} cancelled {job}. No rank is at fault.",
    Cause.NODE_FAILURE: "A node of the job failed. No rank is at fault.",
    Cause.INTERRUPTED: "The job was interrupted by Ctrl-C or SIGINT. No rank is at fault.",
    Cause.SIGNAL: "The job was ended from outside, by {signal}. No rank is at fault.",
    Cause.HOST_OOM: "The host ran out of memory, and a process was killed.",
}
_WAITED = {
    Cause.COLLECTIVE_TIMEOUT: "A collective timed out",
    Cause.RENDEZVOUS: "The ranks did not all meet at start-up",
    Cause.NETWORK: "A rank lost its connection to another",
}
_KILLED = "The kernel sends SIGKILL when memory is short, and so may a scheduler. Look at dmesg or sacct."
_CRASHED = "Native code crashed. DISTLOG_PROFILE=cluster or PYTHONFAULTHANDLER=1 shows the Python stack."
_HUNG = "It had shown no work for a long while, so look for a hang. DISTLOG_PROFILE=live finds one."
_GROWS = "Look for what grows from step to step, or ask for more memory. dmesg or sacct can confirm the kill."
_BY_SIGNAL = {SIGKILL: _KILLED, **dict.fromkeys((-4, -6, -7, -8, -11), _CRASHED)}
_LONG_SILENCE = 1800
"""Seconds without work after which a job that reached its time limit may have hung."""
_JUST_BEFORE = 1.0
"""Seconds before an exit within which a rank's last line may be the reason for it."""


@dataclass(frozen=True, kw_only=True)
class FailureText:
    kind: str
    """The value of `first_failure.kind`."""
    summary: str
    """Whole sentences, for the report's first line."""
    message: str
    advice: str
    evidence: Sequence[str] = ()
    record: Record | None = None
    time: str | None = None


def describe_failure(diagnosis: Diagnosis, failure: Failure) -> FailureText:
    ending = failure.ending
    if ending is None:
        return _hang(diagnosis, diagnosis.hang) if diagnosis.hang else _nothing_known()
    if failure.error:
        return _error(diagnosis, failure, failure.error, failure.error)
    text = _describe_by_ending(diagnosis, failure, ending)
    return _with_memory(text, diagnosis, failure, ending) if ending.may_be_kill else text


def _describe_by_ending(diagnosis: Diagnosis, failure: Failure, ending: RankEnding) -> FailureText:
    if failure.is_from_outside and ending.cause:
        return _from_outside(diagnosis, failure, ending)
    if ending.how is How.CRASHED and ending.reason:
        text = _error(diagnosis, failure, ending.evidence[0], ending.reason)
        is_recorded = diagnosis.attempt.has_files and ending.rank is not None  # a native line has no zone
        return replace(text, time=ending.time or None) if is_recorded else text
    if ending.how is How.LOST_PEER and ending.reason:
        return _lost_peer(ending.evidence[0], ending.reason)
    if ending.how is How.NEVER_STARTED:
        return _never_started(diagnosis, failure, ending)
    if ending.how is How.ABORTED:
        return _aborted(diagnosis, ending)
    if ending.subject is Subject.SCRIPT:
        return _script(diagnosis, ending)
    if ending.how is How.KILLED and ending.rank is not None and diagnosis.attempt.has_files:
        return _killed(diagnosis, failure, ending)
    if ending.witness is Witness.CONSOLE and ending.evidence[0].role is not Role.CAUSE:
        return _reported_exit(failure, ending)
    if ending.how is How.EXITED:
        return _exited(diagnosis, failure, ending)
    return _vanished(failure, ending) if failure.suspects else _undecided(diagnosis, ending)


def _who(failure: Failure, diagnosis: Diagnosis | None = None) -> str:
    ranks = list(failure.suspects)
    if not failure.is_widespread:
        return f"Rank {ranks[0]}" if ranks else "A process of unknown rank"
    are_all = diagnosis is not None and len(ranks) == diagnosis.attempt.world_size
    return f"All {len(ranks)} ranks" if are_all else f"Ranks {format_ranks(ranks)}"


# Errors.


def _error(diagnosis: Diagnosis, failure: Failure, error: Evidence, reason: Evidence) -> FailureText:
    message, endings = message_of(error, reason), diagnosis.endings
    opening = f"{_who(failure, diagnosis)} failed {'alike' if failure.is_widespread else 'first'}"
    summary = f"{opening if failure.suspects else 'The job failed'}: {message.rstrip('.')}."
    is_only_sign = all(
        ending.how is How.CRASHED and ending.rank is None for ending in endings.all if ending.is_failure
    )
    if is_only_sign and error.fate in ("unknown", "announced"):
        summary += " It may have been caught: nothing here says how the job ended."
    return FailureText(
        kind="crashed",
        summary=summary,
        message=message,
        advice=advice_on(error, reason),
        evidence=proof_of(error, reason, diagnosis.attempt),
        record=error.record,
        time=error.time,
    )


def _lost_peer(error: Evidence, reason: Evidence) -> FailureText:
    what = _WAITED.get(reason.cause, "A process was ended")
    return FailureText(
        kind="followed",
        summary=f"{what}: {reason.line[:200].rstrip('.')}. {_UNDECIDED}",
        message=reason.line,
        advice=reason.signature.advice,
        evidence=[reason.line, reason.message, error.line, *exception_lines(error.record)[-1:]],
        record=error.record,
        time=reason.time or error.time,
    )


def _aborted(diagnosis: Diagnosis, ending: RankEnding) -> FailureText:
    ranks = ranks_of(diagnosis.endings.of_ranks(How.ABORTED))
    who = ranks_text(ranks).capitalize() if ranks else "A process"
    lines = [evidence.line for evidence in ending.evidence[:2]] or [
        f"its parent saw it end with {describe_exit(ending.code or 0)}"
    ]
    guess = next((_guess(line, ranks) for line in ending.evidence if line.errors_before), "")
    where = (
        "The console gives no known reason."
        if diagnosis.attempt.consoles or not diagnosis.attempt.has_files
        else "The reason is on the console."
    )
    return FailureText(
        kind="aborted",
        summary=f"{who} aborted in native code. {where}",
        message="aborted in native code",
        advice="NCCL's watchdog aborts a rank for a timeout, a GPU's error and a network error alike, so "
        "drain no node yet. Give `report` the console too. "
        "DISTLOG_PROFILE=live,all-json files those lines.",
        evidence=[guess and f"a guess, the first unusual error: {guess}", *lines],
        record=ending.record,
        time=ending.time or None,
    )


# Endings from outside.


def _from_outside(diagnosis: Diagnosis, failure: Failure, ending: RankEnding) -> FailureText:
    endings, first = diagnosis.endings, next(iter(ending.evidence), None)
    same_cause = [
        other for other in endings.all if other.cause is ending.cause and other.subject is ending.subject
    ]
    lines = [other.evidence[0].line for other in same_cause[:2] if other.evidence] or [
        _line_of_stop(same_cause or [ending])
    ]
    summary = _FROM_OUTSIDE[failure.cause].format(
        scheduler="Slurm" if first and first.record["logger"] == "slurm" else "The scheduler",
        job=f"job {first.found['job']}" if first and "job" in first.found else "the job",
        signal=describe_exit(ending.code or -15),
    )
    raised = (
        line for line in diagnosis.attempt.evidence if line.kind is Kind.CRASH or line.fate == "uncaught"
    )
    errors = [error.message for error in raised if error.role is Role.CAUSE]
    return FailureText(
        kind="ended",
        summary=summary + (f" It was rank {failure.suspects[0]}." if failure.suspects else ""),
        message=lines[0],
        advice=_advice_on_stop(diagnosis, failure, ending),
        evidence=[*lines, *(f"a rank said: {message}" for message in errors[:1])],
        time=first.time if first else ending.time or None,
    )


def _line_of_stop(same_cause: list[RankEnding]) -> str:
    """A line of evidence for stops that are recorded, and so have no line on a console."""
    first, ranks = same_cause[0], ranks_of(same_cause)
    if not ranks and first.witness is Witness.PARENT:
        return f"distlogcfg run was sent {describe_exit(first.code or -15)}"
    who = ranks_text(ranks) if ranks else "the script that started the ranks"
    if first.cause is Cause.INTERRUPTED:
        return f"Ctrl-C or SIGINT reached {who}"
    return f"{who} ended with {describe_exit(first.code or -15)}"


def _advice_on_stop(diagnosis: Diagnosis, failure: Failure, ending: RankEnding) -> str:
    line = next((stop for stop in ending.evidence if stop.role is Role.OUTSIDE), None)
    if line is None:
        by_signal = HANG_UP if ending.code == -1 else OTHER_SIGNAL
        return CTRL_C.advice if failure.cause is Cause.INTERRUPTED else by_signal.advice
    stopped, end_began = ranks_of(diagnosis.endings.of_ranks(How.STOPPED)), diagnosis.endings.end_began
    was_silent = seconds_of_work_after(line) < -_LONG_SILENCE or diagnosis.attempt.had_fallen_silent(
        stopped, end_began
    )
    if failure.cause is Cause.TIME_LIMIT and (was_silent or failure.rule is not Rule.SCHEDULER):
        return _HUNG
    return line.signature.advice


# Ranks that went with no error.


def _never_started(diagnosis: Diagnosis, failure: Failure, ending: RankEnding) -> FailureText:
    attempt, advice = diagnosis.attempt, "Look at the launcher's output on that node."
    no_file = f"no file for rank {format_ranks(failure.suspects)} of {attempt.world_size}"
    return FailureText(
        kind="never started",
        summary=f"{_who(failure)} never started.",
        message="never started",
        advice=f"{advice} If it logs to a local disk, collect its files." if attempt.has_files else advice,
        evidence=[ending.evidence[0].line if ending.evidence else no_file],
    )


def _vanished(failure: Failure, ending: RankEnding) -> FailureText:
    message = "vanished with no exit record or error: it was killed, or its node was lost"
    return FailureText(
        kind="vanished",
        summary=f"{_who(failure)} {message}.",
        message=message,
        advice="Check the host's memory in dmesg or sacct, and whether the node is up.",
        evidence=[f"its last record: {ending.record['message']}"] if ending.record else [],
        record=ending.record,
        time=ending.time or None,
    )


def _killed(diagnosis: Diagnosis, failure: Failure, ending: RankEnding) -> FailureText:
    """Describes the kill of a rank that has a file."""
    signal, who = (
        describe_exit(ending.code or 0),
        _who(failure, diagnosis) if failure.suspects else "Every rank",
    )
    line = (
        ending.evidence[0].line if ending.evidence else f"its parent saw rank {ending.rank} end with {signal}"
    )
    if ending.code in ASKED_FOR:
        kind, message = "ended", f"ended with {signal}, which its launcher did not ask for"
        advice = "Find out what sent it: a person, the program itself, or a daemon such as earlyoom."
    else:
        kind, message = "vanished", f"was killed by {signal}"
        advice = _BY_SIGNAL.get(ending.code or 0, LOOK_ABOVE)
    last = ending.record if ending.record and ending.record["logger"] not in ("stack", "distlogcfg") else None
    # Its last record may be hours old, and its parent saw it end.
    process = diagnosis.attempt.ranks.get(-1 if ending.rank is None else ending.rank)
    exit = diagnosis.attempt.exits.get(process) if process else None
    return FailureText(
        kind=kind,
        summary=f"{who} {message.replace('was', 'were', 1) if failure.is_widespread else message}.",
        message=message,
        advice=advice,
        evidence=[f"its last record: {last['message']}" if last else "", line],
        record=ending.record,
        time=exit.record["time"] if exit else ending.time or None,
    )


def _exited(diagnosis: Diagnosis, failure: Failure, ending: RankEnding) -> FailureText:
    """Describes an exit that the rank or its parent recorded."""
    process = diagnosis.attempt.ranks.get(-1 if ending.rank is None else ending.rank)
    end, last_record = (process.end or {}, process.last_record) if process else ({}, None)
    if ending.code and not _is_just_before(last_record, ending.time):
        last_record = None
    reason, caller = event_of(end).get("reason"), end.get("caller")
    last, place = (
        reason or (last_record and last_record["message"]),
        caller if caller and not caller.endswith(":0") else None,
    )

    has_left_others = bool(diagnosis.endings.of_ranks(How.LOST_PEER, How.STOPPED, How.VANISHED))
    message = "exited while other ranks were still at work" if has_left_others else "exited"
    if ending.code:
        message += f"{',' if has_left_others else ''} with {describe_exit(ending.code)}"
    if place:
        message += f" at {place}"
    if reason or (ending.code and last):
        message += f": {reason}" if reason else f", after: {last}"

    if not ending.code:
        advice = "Every rank must run the same collectives. Look for an early return, or uneven data."
    else:
        advice = "Look at that call of sys.exit." if place else "Its last lines should say why."
    return FailureText(
        kind="exited",
        summary=f"{_who(failure, diagnosis)} {message}.",
        message=message,
        advice=advice,
        evidence=[
            f"it called sys.exit at {place}" if place else "",
            f"its last record: {last}" if last else "",
        ],
        record=last_record,
        time=ending.time or None,
    )


def _is_just_before(last_record: Record | None, ended: str) -> bool:
    """Whether a rank's last line may be why it exited. A Python warning does not count."""
    if last_record is None or last_record["logger"] == "py.warnings" or not (last_record["time"] and ended):
        return False
    return seconds_of(ended) - seconds_of(last_record["time"]) <= _JUST_BEFORE


def _reported_exit(failure: Failure, ending: RankEnding) -> FailureText:
    """Describes an exit that only a launcher's line tells of."""
    line, code = ending.evidence[0], ending.code
    message = f"ended with {describe_exit(code)}, says the launcher" if code else f"ended: {line.line}"
    guess = _guess(line, failure.suspects)
    if guess and code != SIGKILL and not line.signature.names_worker:
        message += f", after: {guess.rstrip('.')} (a guess)"
    if guess:
        before = f"a guess, the first unusual error: {guess}"
    else:
        own = (record for record in reversed(line.lines_before) if _may_be_of(record, failure.suspects))
        before = next(
            (f"its last line: {record['message'].strip()}" for record in own if (code or 0) > 0), ""
        )
    return FailureText(
        kind="exited",
        summary=f"{_who(failure)}{' all' if failure.is_widespread else ''} {message.rstrip('.')}.",
        message=message,
        advice=_BY_SIGNAL.get(code or 0, line.signature.advice),
        evidence=[before, *(evidence.line for evidence in ending.evidence[:3])],
        time=line.time,
    )


def _guess(line: Evidence, ranks: Sequence[int]) -> str:
    """The earliest unusual error of those ranks before a launcher's line."""
    return next(
        (str(record["message"]).strip() for record in line.errors_before if _may_be_of(record, ranks)), ""
    )


def _may_be_of(record: Record, ranks: Sequence[int]) -> bool:
    return not ranks or record["rank"] is None or record["rank"] in ranks


def _script(diagnosis: Diagnosis, ending: RankEnding) -> FailureText:
    command = event_of(ending.record or {}).get("command")
    if ending.how is How.VANISHED:
        kind, message = "vanished", "was killed, though the ranks ended well"
        summary = f"The script that started the ranks, or one after them, {message}."
        advice = "Look at the scheduler's record of the job."
    else:
        who = "The command" if ending.witness is Witness.PARENT else "A script beside the ranks"
        kind, message = "exited", f"{who} ended with {describe_exit(ending.code or 0)}"
        why = "no rank shows why" if diagnosis.attempt.ranks else "no rank wrote a file here"
        summary, advice = (
            f"{message}, and {why}.",
            "Look at the console, for what the command itself printed.",
        )
    evidence = [f"the command: {command}"] if command and kind == "exited" else []
    return FailureText(
        kind=kind,
        summary=summary,
        message=message,
        advice=advice,
        evidence=evidence,
        time=ending.time or None,
    )


def _undecided(diagnosis: Diagnosis, ending: RankEnding) -> FailureText:
    advice = "Look at the scheduler's record of the job, or give its console too."
    if ending.how is not How.VANISHED:
        message = "the job was ended from outside, and its stacks cannot tell whether a rank held it up"
        advice = "Give the job's console too, which may say who ended it."
        advice += " If it hung, DISTLOG_PROFILE=live records who waits for whom."
    elif late := [other.late_by for other in diagnosis.endings.all if other.late_by]:
        message = f"no rank has had a heartbeat for {duration(min(late))}, and none has an exit record"
        advice += " A job that is suspended looks the same."
    else:
        message = "every rank stopped without a word, as when a whole job is killed or calls os._exit"
    last_records = (
        (rank, process.last_record)
        for rank, process in diagnosis.attempt.ranks.items()
        if process.last_record
    )
    return FailureText(
        kind="ended",
        summary=f"The run failed: {message}. {_UNDECIDED}",
        message=message,
        advice=advice,
        evidence=[f"rank {rank} last said: {record['message']}" for rank, record in islice(last_records, 2)],
        time=diagnosis.attempt.last or None,
    )


def _nothing_known() -> FailureText:
    return FailureText(kind="ended", summary=f"The run failed. {_UNDECIDED}", message="failed", advice="")


def _with_memory(
    text: FailureText, diagnosis: Diagnosis, failure: Failure, ending: RankEnding
) -> FailureText:
    if not (figures := memory_figures(diagnosis.attempt, failure.suspects)):
        return text
    text = replace(text, evidence=[*text.evidence, figures])
    if failure.cause is not Cause.HOST_OOM:
        return text
    if ending.subject is Subject.JOB or (ending.reason and ending.reason.cause is Cause.HOST_OOM):
        return replace(text, summary=f"{text.summary.rstrip('.')}: {figures}.")  # no doubt is left
    who = f"Rank {failure.suspects[0]}" if failure.suspects else "The job"
    if ending.how is How.CRASHED:
        who = f"A DataLoader worker of {who.lower()}"
    return replace(
        text,
        summary=f"{who} was killed, probably out of memory: {figures}.",
        advice=_GROWS,
    )


# Hangs.


def hang_sentence(diagnosis: Diagnosis, hang: Hang) -> str:
    if hang.conclusion.case is not Case.AT_WORK:
        return hang_text.sentence(hang.conclusion)
    return hang_text.sentence(hang.conclusion, _seconds_stalled(diagnosis, hang))


def _seconds_stalled(diagnosis: Diagnosis, hang: Hang) -> float:
    until = seconds_of(diagnosis.attempt.last) if diagnosis.status is Status.FAILED else diagnosis.now
    return until - min(map(began, hang.snapshots.values()), default=until)


def _hang(diagnosis: Diagnosis, hang: Hang) -> FailureText:
    sentence, first = hang_sentence(diagnosis, hang), min(hang.snapshots.values(), key=began, default=None)
    is_at_work, advice = hang.conclusion.case is Case.AT_WORK, hang_text.advice(hang.conclusion)
    if is_at_work:
        opening, first = "A collective timed out", None
        advice = "Raise the process group's timeout, or share that work among the ranks."
    elif first is None:
        opening = "A collective timed out" if hang.timeouts else "The job hung"
    elif diagnosis.status is Status.STALLED:
        opening = f"The job has been stalled for {duration(_seconds_stalled(diagnosis, hang))}"
        advice += " `distlogcfg stacks` shows where the ranks stand now."
    else:
        opening = f"The job had stalled for {duration(_seconds_stalled(diagnosis, hang))} or more"

    record, endings = first, diagnosis.endings
    for rank in hang.suspects[:1]:
        record = hang.snapshots.get(rank) or (
            endings.by_rank[rank].record if rank in endings.by_rank else None
        )
    others = (
        line for ending in [*endings.stops, *endings.of_ranks(How.LOST_PEER)] for line in ending.evidence
    )
    how_it_ended = [
        evidence.line for evidence in [*hang.timeouts, *others] if evidence.kind is not Kind.STACK
    ]
    return FailureText(
        kind="waiting" if is_at_work else "stuck",
        summary=f"{opening}: {sentence}.",
        message=sentence,
        advice=advice,
        evidence=[*hang_text.evidence(hang.conclusion)[:5], *how_it_ended[:1]],
        record=record,
        time=first["time"] if first else next((line.time for line in hang.timeouts), None),
    )
