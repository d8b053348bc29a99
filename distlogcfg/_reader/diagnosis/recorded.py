"""The endings that a run folder records: in each rank's own records, its parent's, and its heartbeats."""

from __future__ import annotations

import logging
import signal
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ..._common.collectives import MAX_WORLD
from ..._common.parsed_record import Kind, Record, event_of
from ..._common.times import seconds_of, stamp
from .attempts import Attempt
from .causes import Cause
from .endings import (
    ASKED_FOR,
    INTERRUPTED,
    NEVER,
    SIGABRT,
    How,
    RankEnding,
    Subject,
    Witness,
    how_by_role,
    ranks_of,
)
from .machine import RECENT, Machine, Presence, longest_silence, period_of
from .match import Evidence
from .parents import RecordedExit
from .processes import Process
from .reasons import Reasons
from .signatures import FATAL_SIGNAL, NATIVE_ABORT, UNKNOWN, Role

_SIGNALS = frozenset(signal.valid_signals())
_SIGNAL_DELAY = 0.2
"""Seconds that a parent may take to record a signal which reached its children at the same moment."""
_START_DELAY = 60.0
"""Seconds by which one rank may start later than another, with nothing wrong."""


def recorded_endings(attempt: Attempt, machine: Machine) -> list[RankEnding]:
    """The attempt's recorded endings, the earliest first. A rank that only a console shows has none."""
    if not attempt.has_files:
        return []
    context = _Context(attempt, machine, Reasons(attempt.evidence), _signals_to_parents(attempt))
    filed = {rank: process for rank, process in attempt.ranks.items() if process.start or process.end}
    ranks = {rank: _ending_of(process, context) for rank, process in filed.items()}
    ranks.update(_of_silent_ranks(attempt, machine, ranks))
    ranks.update(_of_ranks_without_file(attempt, machine, list(ranks.values())))
    endings = [*ranks.values(), *_of_scripts(context), *_of_commands(attempt)]
    return sorted(_as_the_command_ended(attempt, endings), key=lambda ending: ending.time or NEVER)


class _Context(NamedTuple):
    attempt: Attempt
    machine: Machine
    reasons: Reasons
    signals: dict[str | None, str]
    """By host: when a signal from outside first reached the ranks' parent there."""


def _signals_to_parents(attempt: Attempt) -> dict[str | None, str]:
    """For each host, when a signal from outside reached the ranks' parent.

    That is torchrun's agent, or the script that called `mp.spawn`.
    """
    scripts = _parents_of_ranks(attempt) - {(process.host, process.pid) for process in attempt.ranks.values()}
    return {
        evidence.record["host"]: evidence.time
        for evidence in reversed(attempt.evidence)
        if evidence.role is Role.OUTSIDE and evidence.time
        if evidence.record["role"] == "launcher"
        or (evidence.record["host"], evidence.record["pid"]) in scripts
    }


def _parents_of_ranks(attempt: Attempt) -> set[tuple[str | None, int | None]]:
    """The host and the pid of each script that started a rank."""
    return {(process.host, process.start_fact("parent")) for process in attempt.ranks.values()}


# One process, from its own records and its parent's.


def _ending_of(process: Process, context: _Context) -> RankEnding:
    """How one process ended.

    Its own fatal error decides, if that came before it was asked to stop. Otherwise its exit does.
    """
    exit, asked_at = context.attempt.exits.get(process), _stop_requested_at(process, context)
    code, witness = _exit_code(process, exit)
    all_evidence = context.attempt.evidence_of(process)
    evidence = [line for line in all_evidence if line.place.time < asked_at]
    own_crashes, child_crashes = _crashes(process, evidence, code, witness, context.machine)
    last_error, reason = _last_error(process, evidence), None

    cause: Cause | None
    record: Record | None
    if fatal_error := _fatal_error(process, own_crashes, last_error, code):
        reason = context.reasons.reason_for(fatal_error) if fatal_error.role else fatal_error
        how = How.CRASHED if fatal_error.signature is UNKNOWN else how_by_role(fatal_error)
        cause, witness = reason.cause, Witness.ITSELF
        record, time = fatal_error.record, fatal_error.place.time
    else:
        last_stack = _last_stack(all_evidence)
        how, cause = _by_exit(process, exit, code, asked_at, has_stacks=last_stack is not None)
        record = last_stack or process.end or (exit.record if exit else None)
        time = (record or {}).get("time") or ""
        if how in (How.KILLED, How.ABORTED, How.VANISHED):  # no record of its own marks the end
            record, time = last_stack or process.last_record or process.start, process.last
    ending = RankEnding(
        process.rank,
        how,
        Witness.SILENCE if how is How.VANISHED else witness,
        cause,
        code,
        process.host,
        time,
        record=record,
        evidence=(fatal_error,) if fatal_error else (),
        reason=reason,
        last_error=last_error if how in (How.EXITED, How.VANISHED) else None,
        child_crash=next(reversed(child_crashes), None),
    )
    is_out_of_memory = ending.may_be_kill and process.heartbeats.had_run_out_of_memory
    return replace(ending, cause=Cause.HOST_OOM) if is_out_of_memory else ending


def _stop_requested_at(process: Process, context: _Context) -> str:
    """When its parent asked it to stop, or a signal from outside reached it. `NEVER` if neither did."""
    exit = context.attempt.exits.get(process)
    if exit and not exit.asked_at:
        return NEVER  # its parent saw it end by itself
    signals = [end.signalled_at for end in context.attempt.commands if end.started(process)]
    signals.append(context.signals.get(process.host, ""))
    if exit is None:  # srun and mpirun record nothing, but a rank knows if its SIGTERM handler has ended it
        last = [*(line.record for line in process.evidence if line.kind is Kind.CRASH), process.end or {}]
        signals += [record["time"] for record in last if event_of(record).get("on_sigterm")]
    times = [stamp(seconds_of(time) - _SIGNAL_DELAY) for time in signals if time]
    return min([*times, exit.asked_at if exit else NEVER])


def _exit_code(process: Process, exit: RecordedExit | None) -> tuple[int | None, Witness]:
    """The exit code and who recorded it, or None.

    The parent's code wins, since a process can still die as it shuts down.
    """
    end = event_of(process.end or {})
    if end.get("stopped"):  # it shut down well, and then raised SIGTERM again
        return 0, Witness.ITSELF
    if exit and exit.code is not None:
        is_signal_from_shell = not process.end and exit.code - 128 in _SIGNALS
        was_cut_short_by_parent = process.end is not None and bool(exit.asked_at) and exit.code < 0
        if not was_cut_short_by_parent:
            return 128 - exit.code if is_signal_from_shell else exit.code, Witness.PARENT
    if end.get("event") == "exit" and not end.get("code_unknown"):
        return end.get("code") or 0, Witness.ITSELF
    return None, Witness.ITSELF


def _by_exit(
    process: Process, exit: RecordedExit | None, code: int | None, asked_at: str, has_stacks: bool
) -> tuple[How, Cause | None]:
    """How a process ended that had no fatal error. If it left stacks all the same, SIGTERM made them."""
    is_left_alone_by_agent = exit is not None and exit.rank is not None and not exit.asked_at
    if event_of(process.end or {}).get("interrupted") or (code in INTERRUPTED and not is_left_alone_by_agent):
        return How.STOPPED, Cause.INTERRUPTED
    if event_of(process.end or {}).get("stopped"):
        return How.STOPPED, Cause.SIGNAL
    if code is None and not process.end:
        return (
            (How.STOPPED, None) if has_stacks or (exit and exit.asked_at) else (How.VANISHED, Cause.VANISHED)
        )
    if asked_at < (process.end["time"] if process.end else NEVER) or (code in ASKED_FOR and not exit):
        return How.STOPPED, None
    if code is not None and (code < 0 or code in ASKED_FOR):
        return How.ABORTED if code == SIGABRT else How.KILLED, Cause.SIGNAL
    return How.EXITED, Cause.EXIT


def _crashes(
    process: Process, evidence: list[Evidence], code: int | None, witness: Witness, machine: Machine
) -> tuple[list[Evidence], list[Evidence]]:
    """The process's own crashes, and those of its threads and children."""
    dumps = [line for line in evidence if line.signature in (FATAL_SIGNAL, NATIVE_ABORT)]
    # A child that dies in native code leaves its stacks in its rank's file. At most the last are the rank's.
    own_dumps = [dump for dump in dumps[-1:] if _ended_it(dump, process, code, witness, machine)]
    own = [line for line in evidence if line.kind is Kind.CRASH and not line.is_child_crash]
    helpers = [line for line in evidence if line.is_child_crash or (line in dumps and line not in own_dumps)]
    return own + own_dumps, [crash for crash in helpers if crash.role in (Role.CAUSE, None)]


def _ended_it(dump: Evidence, process: Process, code: int | None, witness: Witness, machine: Machine) -> bool:
    if witness is Witness.PARENT:
        return dump.code == code
    if process.end:
        return bool(dump.place.time >= process.end["time"])
    return not machine.presence_of(process.host, process.pid, process.first).is_here


def _fatal_error(
    process: Process, own_crashes: list[Evidence], last_error: Evidence | None, code: int | None
) -> Evidence | None:
    """The error that ended a process: its crash, or an error that it caught and then gave up over."""
    # A launcher's table and `mp.spawn`'s exception speak of other processes.
    if crash := next((error for error in own_crashes if error.role is not Role.EXIT), None):
        return crash
    if last_error is None or code == 0:
        return None
    gave_up = process.end is not None and last_error.level >= logging.CRITICAL
    has_lost_peer = last_error.role is Role.SYMPTOM  # a process group does not recover from that
    return last_error if gave_up or has_lost_peer else None


def _last_stack(evidence: list[Evidence]) -> Record | None:
    """Where it was when it was asked to stop: what it then raised, or the stacks that SIGTERM left."""
    crashes = [line for line in evidence if line.kind is Kind.CRASH and not line.is_child_crash]
    dumps = [line for line in evidence if line.kind is Kind.STACK and line.signature is UNKNOWN]
    return next((line.record for line in [*crashes, *reversed(dumps)]), None)


def _last_error(process: Process, evidence: list[Evidence]) -> Evidence | None:
    """The program's last record if that is an error, or the exception over which it called `sys.exit`."""
    end = event_of(process.end or {})
    handled = None if "reason" in end else end.get("handling")  # a reason given to `sys.exit` says more

    def is_last(error: Evidence) -> bool:
        exception = error.record.get("exception")
        name = str(exception.get("type")).rpartition(".")[2] if isinstance(exception, dict) else ""
        return error.record is process.last_record or (name == handled and error.record["pid"] == process.pid)

    errors = (line for line in reversed(evidence) if line.level >= logging.ERROR and is_last(line))
    return next((error for error in errors if error.role in (Role.CAUSE, Role.SYMPTOM, None)), None)


# Ranks whose files just stop, and ranks that have none.


def _of_silent_ranks(
    attempt: Attempt, machine: Machine, ranks: dict[int, RankEnding]
) -> dict[int, RankEnding]:
    """Better endings for ranks that so far count as `VANISHED`: they may still run, or have been stopped with
    the rest."""
    found: dict[int, RankEnding] = {}
    elsewhere: dict[int, RankEnding] = {}
    for rank, ending in ranks.items():
        process = attempt.ranks[rank]
        if ending.how is not How.VANISHED or process in attempt.exits:
            continue
        presence = machine.presence_of(process.host, process.pid, process.first)
        if presence.is_here:
            found[rank] = replace(_running(ending), witness=Witness.ITSELF)
        elif presence is Presence.ELSEWHERE and not any(end.started(process) for end in attempt.commands):
            silence = machine.silence_of(process, machine.now) if period_of(process.live) else 0
            elsewhere[rank] = replace(
                ending, late_by=silence if silence > longest_silence(process.live) else None
            )
    rest = [ending for rank, ending in (ranks | found).items() if rank not in elsewhere]
    found.update(_on_other_hosts(attempt, machine, elsewhere, rest))
    return found | _stopped_with_the_rest(attempt, ranks | found)


def _running(ending: RankEnding) -> RankEnding:
    return replace(ending, how=How.RUNNING, cause=None, record=None, time="", last_error=None)


def _on_other_hosts(
    attempt: Attempt, machine: Machine, silent: dict[int, RankEnding], rest: list[RankEnding]
) -> dict[int, RankEnding]:
    """The endings of silent ranks on other hosts, where a running process and a killed one both lack an exit
    record."""
    processes = [attempt.ranks[rank] for rank in silent]
    has_stalled = any(process.stall and not process.resumed for process in attempt.ranks.values())
    if any(period_of(process.live) for process in processes):
        # While others live, a rank with a late heartbeat may be stopped, or hold the GIL.
        is_live = any(ending.late_by is None for ending in silent.values())
        is_live |= any(ending.how is How.RUNNING for ending in rest)
    else:
        is_live = has_stalled or (bool(attempt.last) and machine.now - seconds_of(attempt.last) < RECENT)
    if is_live and not any(ending.is_failure for ending in rest):
        return {rank: _running(ending) for rank, ending in silent.items()}

    # A job that is suspended falls silent as a whole, just as one that is killed does.
    is_out_of_memory = any(ending.cause is Cause.HOST_OOM for ending in silent.values())
    may_be_suspended = not (rest or has_stalled or is_out_of_memory)
    return {
        rank: replace(ending, how=How.UNKNOWN, cause=None)
        if may_be_suspended or (machine.is_job_ending and ending.late_by is None)
        else ending
        for rank, ending in silent.items()
    }


def _stopped_with_the_rest(attempt: Attempt, ranks: dict[int, RankEnding]) -> dict[int, RankEnding]:
    """Counts vanished ranks as stopped if the others were stopped, and none had missed them.

    A signal can end a rank before it has written its stacks.
    """
    stopped = [ending for ending in ranks.values() if ending.how is How.STOPPED and ending.time]
    hows = {ending.how for ending in ranks.values()}
    if not stopped or How.VANISHED not in hows or How.LOST_PEER in hows:
        return {}
    time = min(ending.time for ending in stopped)
    if attempt.had_fallen_silent(ranks_of(stopped), time):
        return {}

    def was_gone_before(rank: int) -> bool:
        process = attempt.ranks[rank]
        has_missed_heartbeats = seconds_of(time) - seconds_of(process.last or time) > longest_silence(
            process.live
        )
        return ranks[rank].cause is Cause.HOST_OOM or (
            bool(period_of(process.live)) and has_missed_heartbeats
        )

    return {
        rank: replace(ending, how=How.STOPPED, cause=None, record=None, time="", last_error=None)
        for rank, ending in ranks.items()
        if ending.how is How.VANISHED and not was_gone_before(rank)
    }


def _of_ranks_without_file(
    attempt: Attempt, machine: Machine, rest: list[RankEnding]
) -> dict[int, RankEnding]:
    """The endings of ranks that have no file.

    One counts as never started only if the job lasted long enough for it to start.
    """
    if any(process.start_fact("some_ranks") for process in attempt.ranks.values()):
        return {}
    hows, exits = {ending.how for ending in rest}, attempt.exits_without_file
    was_short = (
        not attempt.first
        or seconds_of(_last_ending(attempt, rest)) - seconds_of(attempt.first) < _START_DELAY
    )
    was_cut_short = was_short and How.LOST_PEER not in hows and any(ending.is_failure for ending in rest)
    found = {}
    for rank in {*range(min(attempt.world_size or 0, MAX_WORLD)), *exits}.difference(attempt.ranks):
        exit = exits.get(rank)
        if exit and exit.code and not exit.asked_at:
            how, cause = (How.EXITED, Cause.EXIT) if exit.code > 0 else (How.KILLED, Cause.SIGNAL)
            host, time = exit.record["host"], exit.record["time"]
            found[rank] = RankEnding(rank, how, Witness.PARENT, cause, exit.code, host, time)
        elif rank not in machine.unread and attempt.ranks and not was_cut_short:
            found[rank] = RankEnding(rank, How.NEVER_STARTED, Witness.SILENCE, Cause.NEVER_STARTED)
    return dict(sorted(found.items()))


def _last_ending(attempt: Attempt, endings: list[RankEnding]) -> str:
    return max(attempt.last, *(ending.time for ending in endings), "")


# What is no rank.


def _of_scripts(context: _Context) -> Iterator[RankEnding]:
    """The scripts that failed: the parent of the ranks, one beside them, or one after them."""
    attempt, machine = context.attempt, context.machine
    parents = _parents_of_ranks(attempt)
    over = max((process.last_own for process in attempt.ranks.values()), default="")
    are_ranks_over = all(process.end for process in attempt.ranks.values())
    for process in attempt.others:
        if not process.start:
            continue
        ending = replace(_ending_of(process, context), rank=None, subject=Subject.SCRIPT)
        # A script that ran beside the ranks may be a monitor, which is meant to be killed.
        is_needed = (process.host, process.pid) in parents or process.first > over
        if ending.how in (How.CRASHED, How.EXITED):
            yield ending
        elif ending.cause is Cause.INTERRUPTED and (process.host, process.pid) in parents:
            yield replace(ending, subject=Subject.JOB)  # `mp.spawn`'s ranks exit with 0 on Ctrl-C
        elif (
            is_needed
            and are_ranks_over
            and ending.is_failure
            and not _may_be_running(process, attempt, machine)
        ):
            yield replace(ending, how=How.VANISHED, cause=Cause.VANISHED)


def _may_be_running(script: Process, attempt: Attempt, machine: Machine) -> bool:
    presence = machine.presence_of(script.host, script.pid, script.first)
    is_recent = machine.now - seconds_of(attempt.last) < RECENT
    return presence.is_here or (presence is Presence.ELSEWHERE and is_recent)


def _of_commands(attempt: Attempt) -> Iterator[RankEnding]:
    """The endings that `run` recorded.

    If its command made several runs, its exit code belongs to none of them.
    """
    for end in attempt.commands:
        ending = RankEnding(None, How.EXITED, Witness.PARENT, time=end.record["time"], record=end.record)
        were_ranks_left = not all(
            process.end and process.last < end.signalled_at for process in attempt.ranks.values()
        )
        if end.signal and (were_ranks_left or not end.later_runs):
            cause = Cause.INTERRUPTED if -end.signal in INTERRUPTED else Cause.SIGNAL
            yield replace(
                ending,
                how=How.STOPPED,
                cause=cause,
                code=-end.signal,
                time=end.signalled_at,
                subject=Subject.JOB,
            )
        if end.code and not (end.earlier_runs or end.later_runs):
            cause = Cause.EXIT if end.code > 0 else Cause.SIGNAL
            yield replace(ending, cause=cause, code=end.code, subject=Subject.SCRIPT)


def _as_the_command_ended(attempt: Attempt, endings: list[RankEnding]) -> list[RankEnding]:
    """Counts unrecorded endings as good if the command of `run` exited with 0.

    A failure that a rank is known to have had still counts, since a script may go on after it.
    """
    good = [end for end in attempt.commands if end.code == 0]
    ranks = [ending for ending in endings if ending.subject is Subject.RANK]
    if not good or any(_is_known_failure(ending, attempt) for ending in ranks):
        return endings
    finished = [ending for ending in endings if ending.subject is Subject.JOB]
    for ending in ranks:
        if ending.rank is None or ending.rank not in attempt.ranks:
            continue
        is_unrecorded = ending.code is None and ending.how is not How.RUNNING
        if is_unrecorded and any(end.started(attempt.ranks[ending.rank]) for end in good):
            ending = replace(ending, how=How.EXITED, witness=Witness.PARENT, cause=Cause.EXIT, code=0)
        finished.append(ending)
    return finished


def _is_known_failure(ending: RankEnding, attempt: Attempt) -> bool:
    if ending.witness is Witness.SILENCE:  # `os._exit(0)` leaves no record either
        return ending.cause is Cause.HOST_OOM
    # A launcher stops ranks when one has failed. A lone process, such as a monitor, is stopped by its script.
    is_lone = attempt.world_size == 1 and not any(end.signal for end in attempt.commands)
    return ending.is_failure and not (is_lone and ending.how is How.STOPPED)
