"""The endings that a run folder records: in each rank's own records, its parent's, and its heartbeats."""

from __future__ import annotations

import logging
import signal
from collections.abc import Iterator
from dataclasses import replace

from ..._lines.record import Kind, event_of
from ..._lines.times import seconds_of, stamp
from ..._waits.calls import MAX_WORLD
from .attempts import Attempt
from .causes import Cause
from .endings import (
    ASKED_FOR,
    INTERRUPTED,
    NEVER,
    SIGABRT,
    SIGKILL,
    How,
    RankEnding,
    Subject,
    Witness,
    how_by_role,
    ranks_of,
)
from .machine import RECENT, Machine, Presence, patience_for, period_of
from .match import Evidence
from .processes import Process
from .reasons import Reasons
from .signatures import FATAL_SIGNAL, NATIVE_ABORT, UNKNOWN, Role

_TO_NOTICE = 0.2
"""Seconds that a parent may take to record a signal which reached its children at the same moment."""
_TO_START = 60.0
"""Seconds by which one rank may start later than another, with nothing wrong."""


def recorded_endings(attempt: Attempt, machine: Machine) -> list[RankEnding]:
    """The earliest first. A rank that only a console shows has none."""
    if not attempt.has_files:
        return []
    records = _Records(attempt, machine)
    filed = {rank: process for rank, process in attempt.ranks.items() if process.start or process.end}
    ranks = {rank: records.ending_of(process) for rank, process in filed.items()}
    ranks.update(_of_silent_ranks(attempt, machine, ranks))
    ranks.update(_of_ranks_without_file(attempt, machine, list(ranks.values())))
    endings = [*ranks.values(), *_of_scripts(attempt, records), *_of_commands(attempt)]
    return sorted(_as_the_command_ended(attempt, endings), key=lambda ending: ending.time or NEVER)


# One process, from its own records and its parent's.


class _Records:
    def __init__(self, attempt: Attempt, machine: Machine) -> None:
        self._attempt, self._machine = attempt, machine
        self._reasons = Reasons(attempt.evidence)
        self._agents_signals: dict[str | None, str] = {}
        """By host: when a signal from outside first reached torchrun's agent there."""
        for evidence in reversed(attempt.evidence):
            if evidence.role is Role.OUTSIDE and evidence.record["role"] == "launcher" and evidence.time:
                self._agents_signals[evidence.record["host"]] = evidence.time

    def ending_of(self, process: Process) -> RankEnding:
        """What goes wrong in a process after it was told to stop is not its fault, and is left out."""
        told_at, all_its = self._told_to_stop_at(process), self._attempt.evidence_of(process)
        evidence = [each for each in all_its if each.place.time < told_at]
        crashes = [each for each in evidence if each.kind is Kind.CRASH or _is_fatal_dump(each)]
        own = [each for each in crashes if self._is_own_crash(each, process)]
        helpers = (
            each for each in evidence if each.is_helpers_crash or (each in crashes and each not in own)
        )
        code, witness = self._exit_code(process)
        ending = RankEnding(
            process.rank,
            How.VANISHED,
            witness,
            code=code,
            host=process.host,
            helpers_crash=next((each for each in helpers if each.role is Role.CAUSE), None),
        )
        # A launcher's table and `mp.spawn`'s exception speak of other processes.
        last_word = next((each for each in own if each.role is not Role.EXIT), None)
        last_error = _last_error(process, evidence)
        if last_word is None and last_error and _was_final(last_error, process, code):
            last_word = last_error
        if last_word:
            return _with_memory(self._ended_by(last_word, ending), process)
        return _with_memory(self._without_last_word(process, ending, told_at, all_its, last_error), process)

    def _ended_by(self, last_word: Evidence, ending: RankEnding) -> RankEnding:
        reason = self._reasons.reason_for(last_word) if last_word.role else last_word
        is_logged = last_word.signature is UNKNOWN
        return replace(
            ending,
            how=How.CRASHED if is_logged else how_by_role(last_word),
            witness=Witness.ITSELF,
            cause=reason.cause,
            time=last_word.place.time,
            record=last_word.record,
            evidence=(last_word,),
            reason=reason,
        )

    def _without_last_word(
        self,
        process: Process,
        ending: RankEnding,
        told_at: str,
        evidence: list[Evidence],
        last_error: Evidence | None,
    ) -> RankEnding:
        exit, code = self._attempt.exits.get(process), ending.code
        end = process.end or (exit.record if exit else None)
        dumps = [each for each in evidence if each.kind is Kind.STACK and each.signature is UNKNOWN]
        crashes = [each for each in evidence if each.kind is Kind.CRASH and not each.is_helpers_crash]
        shown = next(iter([*crashes, *reversed(dumps)]), None)
        record = shown.record if shown else end
        ending = replace(ending, record=record, time=(record or {}).get("time") or "")

        was_told = told_at < (process.end["time"] if process.end else NEVER)
        if code in INTERRUPTED:
            return replace(ending, how=How.STOPPED, cause=Cause.INTERRUPTED)
        if was_told and (end or shown):
            return replace(ending, how=How.STOPPED, evidence=tuple(crashes))
        if event_of(process.end or {}).get("stopped"):  # it shut down, and then raised SIGTERM again
            return replace(ending, how=How.STOPPED, cause=Cause.SIGNAL)
        if code in ASKED_FOR and not exit:
            return replace(ending, how=How.STOPPED)
        if code is not None and (code < 0 or code in ASKED_FOR):
            how = How.ABORTED if code == SIGABRT else How.KILLED
            last = record if shown else process.last_words or process.start
            return replace(ending, how=how, cause=Cause.SIGNAL, record=last, time=process.last)
        if end and (process.end or code is not None):
            return replace(ending, how=How.EXITED, cause=Cause.EXIT, last_error=last_error)
        if dumps:  # only SIGTERM leaves those
            return replace(ending, how=How.STOPPED)
        last = process.last_words or process.start
        ending = replace(ending, cause=Cause.VANISHED, record=last, time=process.last, last_error=last_error)
        return replace(ending, witness=Witness.SILENCE)

    def _told_to_stop_at(self, process: Process) -> str:
        """When its parent asked it to stop, or a signal from outside reached it. `NEVER` if neither did."""
        exit = self._attempt.exits.get(process)
        signals = [end.signalled_at for end in self._attempt.commands if end.started(process)]
        if not exit or exit.asked_at:  # otherwise it had ended by the time that the agent saw a signal
            signals.append(self._agents_signals.get(process.host, ""))
        times = [stamp(seconds_of(time) - _TO_NOTICE) for time in signals if time]
        return min([*times, (exit and exit.asked_at) or NEVER])

    def _exit_code(self, process: Process) -> tuple[int | None, Witness]:
        """None if nobody recorded it. The parent knows better: a process can still die as it shuts down."""
        end, exit = event_of(process.end or {}), self._attempt.exits.get(process)
        if end.get("stopped"):
            return 0, Witness.ITSELF
        if exit and exit.code is not None and not (process.end and exit.asked_at and exit.code < 0):
            is_from_shell = not process.end and exit.code - 128 in signal.valid_signals()
            return (128 - exit.code if is_from_shell else exit.code), Witness.PARENT
        is_known = end.get("event") == "exit" and not end.get("code_unknown")
        return (end.get("code") or 0) if is_known else None, Witness.ITSELF

    def _is_own_crash(self, crash: Evidence, process: Process) -> bool:
        """A child that dies in native code leaves its stacks in its rank's file, but the rank outlives it."""
        if crash.kind is Kind.CRASH:
            return not crash.is_helpers_crash
        code, witness = self._exit_code(process)
        if witness is Witness.PARENT:
            return code is not None and code < 0 and code != SIGKILL and code not in ASKED_FOR
        if process.end:
            return bool(crash.place.time >= process.end["time"])
        return not self._presence_of(process).is_here

    def may_be_running(self, process: Process) -> bool:
        """For a process that has no heartbeat."""
        presence, silence = self._presence_of(process), self._machine.now - seconds_of(self._attempt.last)
        return presence.is_here or (presence is Presence.ELSEWHERE and silence < RECENT)

    def _presence_of(self, process: Process) -> Presence:
        return self._machine.presence_of(process.host, process.pid, process.first)


def _is_fatal_dump(evidence: Evidence) -> bool:
    return evidence.signature in (FATAL_SIGNAL, NATIVE_ABORT)


def _last_error(process: Process, evidence: list[Evidence]) -> Evidence | None:
    """The program's last record, if that is an error."""
    errors = (each for each in evidence if each.record is process.last_words and each.level >= logging.ERROR)
    return next((each for each in errors if each.role in (Role.CAUSE, Role.SYMPTOM, None)), None)


def _was_final(last_error: Evidence, process: Process, code: int | None) -> bool:
    """Whether the process ended over an error that it caught. A process group does not recover."""
    gave_up = process.end is not None and code != 0 and last_error.level >= logging.CRITICAL
    return gave_up or last_error.role is Role.SYMPTOM


def _with_memory(ending: RankEnding, process: Process) -> RankEnding:
    """A kill is put down to memory if the heartbeats show that it had run out."""
    return (
        replace(ending, cause=Cause.HOST_OOM)
        if ending.may_be_kill and process.heartbeats.had_run_out_of_memory
        else ending
    )


# Ranks whose files just stop, and ranks that have none.


def _of_silent_ranks(
    attempt: Attempt, machine: Machine, ranks: dict[int, RankEnding]
) -> dict[int, RankEnding]:
    """Each of them has `VANISHED` so far. This returns those of which more is known."""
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
                ending, late_by=silence if silence > patience_for(process.live) else None
            )
    rest = [ending for rank, ending in (ranks | found).items() if rank not in elsewhere]
    found.update(_on_other_hosts(attempt, machine, elsewhere, rest))
    return found | _stopped_with_the_rest(attempt, ranks | found)


def _running(ending: RankEnding) -> RankEnding:
    return replace(ending, how=How.RUNNING, cause=None, record=None, time="", last_error=None)


def _on_other_hosts(
    attempt: Attempt, machine: Machine, silent: dict[int, RankEnding], rest: list[RankEnding]
) -> dict[int, RankEnding]:
    """A process on another host has no end record while it runs, and none after it was killed."""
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
    """A signal can end a rank before it has written its stacks. If nobody missed it, it is no suspect."""
    stopped = [ending for ending in ranks.values() if ending.how is How.STOPPED and ending.time]
    hows = {ending.how for ending in ranks.values()}
    if not stopped or How.VANISHED not in hows or How.LOST_PEER in hows:
        return {}
    time = min(ending.time for ending in stopped)
    if attempt.had_fallen_silent(ranks_of(stopped), time):
        return {}

    def was_gone_before(rank: int) -> bool:
        process = attempt.ranks[rank]
        has_missed_beats = seconds_of(time) - seconds_of(process.last or time) > patience_for(process.live)
        return ranks[rank].cause is Cause.HOST_OOM or (bool(period_of(process.live)) and has_missed_beats)

    return {
        rank: replace(ending, how=How.STOPPED, cause=None, record=None, time="", last_error=None)
        for rank, ending in ranks.items()
        if ending.how is How.VANISHED and not was_gone_before(rank)
    }


def _of_ranks_without_file(
    attempt: Attempt, machine: Machine, rest: list[RankEnding]
) -> dict[int, RankEnding]:
    """A rank counts as never started only if the job lasted long enough for it to start."""
    if any(process.start_fact("some_ranks") for process in attempt.ranks.values()):
        return {}
    hows, exits = {ending.how for ending in rest}, attempt.exits_without_file
    was_short = (
        not attempt.first or seconds_of(_last_ending(attempt, rest)) - seconds_of(attempt.first) < _TO_START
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


def _of_scripts(attempt: Attempt, records: _Records) -> Iterator[RankEnding]:
    """The scripts that failed: the parent of the ranks, one beside them, or one after them."""
    parents = {(process.host, process.start_fact("parent")) for process in attempt.ranks.values()}
    over = max((process.last_own for process in attempt.ranks.values()), default="")
    are_ranks_over = all(process.end for process in attempt.ranks.values())
    for process in attempt.others:
        if not process.start:
            continue
        ending = replace(records.ending_of(process), rank=None, subject=Subject.SCRIPT)
        # A script that ran beside the ranks may be a monitor, which is meant to be killed.
        is_needed = (process.host, process.pid) in parents or process.first > over
        if ending.how in (How.CRASHED, How.EXITED):
            yield ending
        elif is_needed and are_ranks_over and ending.is_failure and not records.may_be_running(process):
            yield replace(ending, how=How.VANISHED, cause=Cause.VANISHED)


def _of_commands(attempt: Attempt) -> Iterator[RankEnding]:
    """What `run` saw. If its command made several runs, its exit code is none of theirs."""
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
    """If the command of `run` exited with 0, the last run that it made is finished, whatever is unrecorded.

    A failure that a rank is known to have had stands, since a script may go on after it.
    """
    good = [end for end in attempt.commands if end.code == 0 and not end.later_runs]
    ranks = [ending for ending in endings if ending.subject is Subject.RANK]
    if not good or any(ending.is_failure and ending.witness is not Witness.SILENCE for ending in ranks):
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
