"""The endings that can be inferred from lines of text, such as a console's.

A console does not say whether an error ended its process. This is the only file that guesses, and it goes by
whether work went on. It asks three things in turn: which lines were fatal, whether the job then began again,
and how each rank ended.
"""

from __future__ import annotations

import logging
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

from ..._common.collectives import MAX_WORLD
from ..._common.line_formats.crash_lines import CUT_OFF
from ..._common.parsed_record import Kind
from ..._common.times import seconds_of
from .attempts import Attempt
from .causes import Cause
from .endings import ASKED_FOR, SIGABRT, SIGKILL, How, RankEnding, Subject, Witness, how_by_role, ranks_of
from .inputs import NEAR, Input
from .launcher_signatures import SPAWNED
from .line_classes import template_of
from .match import Evidence, exception_lines
from .reasons import Reasons
from .signatures import EXCEPTION, UNKNOWN, Role

_WORK_AFTER_HARMLESS_ABORT = 2
_WORK_OF_DYING_JOB = 3
"""Lines of work that other ranks may still write after a process group has broken."""
_RAN_AGAIN = 200
"""Lines of work after a job's end that are another run. A batch script may go on to run something short."""
_LONG_WORK = (20, 600), (3, 3600)
"""So many lines of work are another run too, if they go on for so many seconds after the end."""
_ANOTHER_DAY = 3600
"""Seconds after a job's end from which the next failure in the same file is another run's."""
_JOINED = re.compile(r"world_size=(?P<size>\d{1,7}), worker_count=(?P<came>\d+)")
_LOST = (Cause.HOST_OOM, Cause.NODE_FAILURE)
_BY_SCHEDULER = (*_LOST, Cause.TIME_LIMIT, Cause.PREEMPTED)


# Which lines were fatal.


def _fatal(evidence: Sequence[Evidence]) -> list[Evidence]:
    """The lines that show that a process or the job ended badly, in order.

    If a launcher's last line says that the job ended well, the errors since the last bad ending were not
    fatal.
    """
    last_verdict: dict[Input, Role] = {}
    fatal = []
    for line in reversed(evidence):
        input = line.place.input
        if line.role in (Role.EXIT, Role.OUTSIDE) or (line.role is Role.FINISH and input not in last_verdict):
            last_verdict[input] = line.role
        if last_verdict.get(input) is not Role.FINISH and _is_fatal(line):
            fatal.append(line)
    return fatal[::-1]


def _is_fatal(evidence: Evidence) -> bool:
    kind, work_after = evidence.kind, _work_after(evidence)
    if evidence.is_child_crash or evidence.signature is UNKNOWN:
        return False
    if kind is Kind.LAUNCHER:
        return evidence.role in (Role.EXIT, Role.OUTSIDE)
    if kind is Kind.TRACEBACK:
        return evidence.fate == "uncaught" or (work_after < 1 and _may_have_ended_it(evidence))
    if kind is Kind.NCCL:
        return evidence.ends and work_after < _WORK_OF_DYING_JOB
    if kind in (Kind.C10, Kind.TEXT):
        # torch tries a connection again, and a program may catch Ctrl-C.
        is_last_line = (evidence.level >= logging.ERROR or evidence.role is Role.OUTSIDE) and work_after < 1
        return is_last_line or evidence.ends
    if evidence.signature.may_be_harmless:
        return work_after < _WORK_AFTER_HARMLESS_ABORT
    return kind in (Kind.CRASH, Kind.ABORT, Kind.STACK)


def _may_have_ended_it(traceback: Evidence) -> bool:
    """Whether a traceback that does not reach the script's top level may still have ended its process."""
    if traceback.fate == "announced":  # as by a server, whose scheduler logs the exception that ends it
        return True
    if traceback.fate == "caught":
        return traceback.signature is not EXCEPTION
    return traceback.fate in ("child", "unknown")


def _work_after(evidence: Evidence) -> float:
    return evidence.place.input.work - evidence.place.work


def seconds_of_work_after(evidence: Evidence) -> float:
    """Seconds from this line to its input's last line of work.

    Negative if that came earlier, and 0 if it is not known.
    """
    worked_at, time = evidence.place.input.worked_at, evidence.place.time
    return seconds_of(worked_at) - seconds_of(time) if worked_at and time else 0


# Whether the job began again. A report covers the last attempt, so a restart that never happened would hide a
# failure. In doubt, there is none.


def split_at_restarts(attempt: Attempt) -> list[Attempt]:
    """Splits a console that has no start records of ours where the job seems to have begun again."""
    bounds = [-1, *_restart_positions(attempt.evidence), float("inf")]
    return [
        replace(attempt, evidence=[line for line in attempt.evidence if after < line.place.position <= until])
        for after, until in pairwise(bounds)
    ]


def _restart_positions(evidence: Sequence[Evidence]) -> Iterator[int]:
    """The position of each failed attempt's last fatal line."""
    failures = _fatal(evidence)
    starts = [line for line in evidence if line.role is Role.START]
    positions = [start.place.position for start in starts]
    own_ends = (line for line in failures if line.role in (Role.CAUSE, Role.OUTSIDE) or line.code == SIGKILL)
    last_own_end = max((line.place.position for line in own_ends), default=-1)
    has_job_ended = False
    for failure, following in zip_longest(failures, failures[1:]):
        has_job_ended |= _ends_the_job(failure)
        until = bisect(positions, following.place.position) if following else None
        between = starts[bisect(positions, failure.place.position) : until]
        has_started_again = any(start.place.input is failure.place.input for start in between)
        if following is None:
            is_over = _work_went_on(failure, has_job_ended, has_started_again)
        elif following.place.input is not failure.place.input:
            is_over = False
        elif failure.place.position >= last_own_end:
            # What is left may only have waited: other nodes start late or work on, and then time out.
            is_over = has_started_again and following.place.work - between[-1].place.work >= 1
        else:
            is_over = has_started_again or _ran_between(failure, following, has_job_ended)
        if is_over:
            yield failure.place.position
            has_job_ended = False


def _ends_the_job(evidence: Evidence) -> bool:
    """Whether no launcher would try again after this line."""
    if evidence.signature.ends_one_attempt:
        return False
    return evidence.role in (Role.EXIT, Role.OUTSIDE) or evidence.signature.precedes_all_work


def _work_went_on(last_failure: Evidence, has_job_ended: bool, has_started_again: bool) -> bool:
    work, seconds = _work_after(last_failure), seconds_of_work_after(last_failure)
    if (has_started_again and work >= 1) or any(
        work >= lines and seconds > long for lines, long in _LONG_WORK
    ):
        return True
    # A process that dies flushes the prints that it made before.
    only_prints_follow = last_failure.place.input.last_logged < last_failure.place.position
    if has_job_ended or (only_prints_follow and last_failure.fate == "uncaught"):
        return work > _RAN_AGAIN
    return work > (0 if last_failure.signature.ends_one_attempt else NEAR)


def _ran_between(failure: Evidence, following: Evidence, has_job_ended: bool) -> bool:
    work, times = following.place.work - failure.place.work, (following.place.time, failure.place.time)
    is_much_later = all(times) and seconds_of(times[0]) - seconds_of(times[1]) > _ANOTHER_DAY
    if has_job_ended and work >= 1 and (failure.signature.precedes_all_work or is_much_later):
        return True
    # When one rank has crashed and no launcher has said so, the others may work on until they need it.
    may_be_awaited = failure.rank is not None and failure.kind is not Kind.LAUNCHER and not has_job_ended
    return work > NEAR and not may_be_awaited


# How each rank ended.


def inferred_endings(attempt: Attempt) -> list[RankEnding]:
    """The attempt's inferred endings, the earliest first.

    A line of no known rank gives an ending of its own.
    """
    evidence = _without_local_ranks(attempt, _usable(attempt))
    fatal, reasons = _fatal(evidence), Reasons(evidence)
    tasks_are_ranks = _tasks_are_ranks(attempt, evidence)
    exits = _reported_exits(evidence, fatal, tasks_are_ranks)
    errors = _without_results(_of_errors(fatal, exits, reasons), exits, evidence, fatal)
    ended = [*_one_for_each_rank(errors, exits), *_from_outside(fatal, exits, tasks_are_ranks)]
    order = {line: index for index, line in enumerate(evidence)}
    ended.sort(key=lambda ending: order[ending.evidence[0]])
    if not attempt.has_files:
        ended += _never_joined(fatal, ended)
    return _with_survived_errors(ended, evidence, fatal, reasons)


def _usable(attempt: Attempt) -> list[Evidence]:
    """The evidence without the crashes and the stack dumps in the rank files, which `recorded.py` reads."""
    has_starts = any(process.start for process in attempt.processes)
    filed = [process for process in attempt.processes if process.start and attempt.has_files]
    crashes = (
        line for process in filed for line in process.evidence if line.kind in (Kind.CRASH, Kind.STACK)
    )
    recorded = {crash for crash in crashes if crash.role is not Role.EXIT}
    # torchrun says that a worker failed of every attempt, and does not say of which. The ranks say more.
    return [
        line
        for line in attempt.evidence
        if line not in recorded and not (has_starts and line.signature.ends_one_attempt)
    ]


def _without_local_ranks(attempt: Attempt, evidence: list[Evidence]) -> list[Evidence]:
    """Removes `mp.spawn`'s process numbers if the job has several nodes.

    They count within a node, and so are no ranks.
    """
    spawned = [line for line in evidence if line.signature is SPAWNED]
    hosts = {process.host for process in attempt.ranks.values()} - {None}
    has_second_task = any(int(line.found.get("task", 0)) for line in evidence)
    if len(spawned) < 2 and len(hosts) < 2 and not has_second_task:
        return evidence
    records = {id(line.record) for line in spawned}  # the child's exception came in the same record
    return [replace(line, rank=None) if id(line.record) in records else line for line in evidence]


def _ending(how: How, rank: int | None, cause: Cause | None, *evidence: Evidence) -> RankEnding:
    first = evidence[0]
    host = first.found.get("host") if first.role in (Role.EXIT, Role.OUTSIDE) else first.record["host"]
    return RankEnding(
        rank, how, Witness.CONSOLE, cause, first.code, host, first.place.time, evidence=evidence
    )


def _of_errors(fatal: list[Evidence], exits: list[RankEnding], reasons: Reasons) -> list[RankEnding]:
    """The endings that processes' own errors show.

    A rank's first fatal line decides, since it may also abort as it shuts down.
    """
    by_rank: dict[object, list[Evidence]] = defaultdict(list)
    has_own_exits = any(exit.how is not How.STOPPED for exit in exits)
    for line in fatal:
        # A launcher says more than a traceback that lacks its end.
        is_cut_off = line.message == CUT_OFF and has_own_exits and not exception_lines(line.record)
        if line.role in (Role.CAUSE, Role.SYMPTOM, None) and not is_cut_off:
            by_rank[line if line.rank is None else line.rank].append(line)
    first_symptom = next((line for line in fatal if line.role is Role.SYMPTOM), None)
    endings = []
    for lines in by_rank.values():
        lines.sort(key=lambda line: (line.cause is Cause.SIGNAL, line.signature.only_announces))
        how, whole = how_by_role(lines[0]), reasons.whole_copy(lines[0])
        if how is How.ABORTED and first_symptom and first_symptom.place.precedes(lines[0].place):
            how = How.LOST_PEER
        reason = reasons.reason_for(whole) if whole.role else whole
        ending = _ending(how, lines[0].rank, reason.cause, whole, *lines[1:])
        endings.append(replace(ending, reason=reason, record=whole.record))
    return endings


def _reported_exits(
    evidence: list[Evidence], fatal: list[Evidence], tasks_are_ranks: bool
) -> list[RankEnding]:
    """The exits that launchers report. Their own "root cause" is only the first exit that they saw.

    An exit code means different things after different events, so this goes through the lines in order.
    """
    pids_asked_to_stop = {line.found.get("pid") for line in evidence if line.role is Role.ASKS} - {None}
    ranks_that_lost_peer = {line.rank for line in fatal if line.role is Role.SYMPTOM} - {None}
    inputs_with_stop: set[Input] = set()
    inputs_with_failure: set[Input] = set()
    has_any_lost_peer = False
    may_any_rank_have_lost_peer = False  # a watchdog said so, or a line with no rank
    exits = []
    for line in fatal:
        input, code = line.place.input, line.code
        if line.role is Role.SYMPTOM:
            has_any_lost_peer = True
            may_any_rank_have_lost_peer |= line.rank is None or line.kind is not Kind.TRACEBACK
        if line.role is Role.OUTSIDE and line.cause is not Cause.HOST_OOM:
            inputs_with_stop.add(input)
        if line.role is not Role.EXIT:
            continue
        rank, pid = _rank_in(line, tasks_are_ranks), line.found.get("pid")
        was_asked_to_stop = code in ASKED_FOR or input in inputs_with_stop or pid in pids_asked_to_stop
        is_watchdogs_abort = code == SIGABRT and may_any_rank_have_lost_peer
        is_launchers_kill = code == SIGKILL and input in inputs_with_failure
        if rank in ranks_that_lost_peer or is_watchdogs_abort:
            exits.append(_ending(How.LOST_PEER, rank, None, line))
        elif code == SIGABRT and has_any_lost_peer:
            exits.append(_ending(How.ABORTED, rank, Cause.SIGNAL, line))
        elif was_asked_to_stop or is_launchers_kill:
            exits.append(_ending(How.STOPPED, rank, None, line))
        else:
            how, cause = (How.KILLED, Cause.SIGNAL) if code and code < 0 else (How.EXITED, line.cause)
            exits.append(_ending(how, rank, cause, line))
            if code != SIGKILL and rank is not None and not has_any_lost_peer:
                inputs_with_failure.add(input)
    return exits


def _rank_in(line: Evidence, tasks_are_ranks: bool) -> int | None:
    return int(line.found["task"]) if tasks_are_ranks and "task" in line.found else line.rank


def _tasks_are_ranks(attempt: Attempt, evidence: Sequence[Evidence]) -> bool:
    """Whether srun's task numbers are ranks. They are not if each task is a launcher for its node."""
    are_from_launcher = (line.role is Role.EXIT and not line.signature.is_outermost for line in evidence)
    if attempt.has_torch_launcher or any(are_from_launcher):
        return False
    return all(process.start_fact("launcher") in ("slurm", None) for process in attempt.processes)


def _one_for_each_rank(errors: list[RankEnding], exits: list[RankEnding]) -> list[RankEnding]:
    """Merges errors and reported exits by rank.

    The error decides, and the launcher's line adds the exit code and the host.
    """
    ranks = {ending.rank: ending for ending in errors if ending.rank is not None}
    for exit in exits:
        if exit.rank is not None and (known := ranks.setdefault(exit.rank, exit)) is not exit:
            code, host = known.code or exit.code, known.host or exit.host
            ranks[exit.rank] = replace(
                known, code=code, host=host, evidence=(*known.evidence, *exit.evidence)
            )
    # Where a launcher names ranks, a line that names none only says the same of a node or of the job.
    unranked_exits = [] if ranks_of(exits) else exits
    return [*ranks.values(), *(ending for ending in [*errors, *unranked_exits] if ending.rank is None)]


def _from_outside(
    fatal: list[Evidence], exits: list[RankEnding], tasks_are_ranks: bool
) -> Iterator[RankEnding]:
    """The endings that came from outside the job.

    A signal after a failure does not count: srun then cancels the step itself.
    """
    failures = [exit.evidence[0] for exit in exits if exit.how in (How.KILLED, How.EXITED)][:1]
    for line in fatal:
        follows_failure = any(failure.place.precedes(line.place) for failure in failures)
        if line.role is Role.OUTSIDE and (line.cause in _BY_SCHEDULER or not follows_failure):
            how = How.KILLED if line.cause in _LOST else How.STOPPED
            yield replace(
                _ending(how, _rank_in(line, tasks_are_ranks), line.cause, line), subject=Subject.JOB
            )


def _without_results(
    errors: list[RankEnding], exits: list[RankEnding], evidence: list[Evidence], fatal: list[Evidence]
) -> list[RankEnding]:
    """Marks as stopped each process whose error came after it was asked to stop.

    Such an error is a result, and no cause.

    A launcher's request to stop counts only if a rank died. That rank's error may reach the console later
    than the request, and others may have met the same error, so errors that read like it are kept.
    """
    requests = {line.place.input: line for line in reversed(fatal) if line.role is Role.OUTSIDE}
    died = [exit for exit in exits if exit.how in (How.KILLED, How.EXITED) and exit.rank is not None]
    if died:
        requests |= {line.place.input: line for line in reversed(evidence) if line.role is Role.ASKS}
    authors: set[int | None] = {exit.rank for exit in died}
    with_errors = {ending.rank for ending in errors}
    if any(exit.rank not in with_errors and exit.code in (1, SIGABRT) for exit in died):
        authors.add(None)  # an error with no rank on it may be that rank's
    their_templates = {template_of(ending.evidence[0].message) for ending in errors if ending.rank in authors}

    def is_result(ending: RankEnding) -> bool:
        line = ending.evidence[0]
        request = requests.get(line.place.input)
        if (
            request is None
            or not request.place.precedes(line.place)
            or template_of(line.message) in their_templates
        ):
            return False
        # The ranks outlive a shell that is terminated, and may then really time out.
        return not (line.cause is Cause.COLLECTIVE_TIMEOUT and request.record["logger"] == "shell")

    return [
        replace(ending, how=How.STOPPED, cause=None) if is_result(ending) else ending for ending in errors
    ]


def _with_survived_errors(
    ended: list[RankEnding], evidence: list[Evidence], fatal: list[Evidence], reasons: Reasons
) -> list[RankEnding]:
    """Adds the errors that did not end a process. A rank that has nothing else gets an `UNKNOWN` ending."""
    caught: dict[int | None, Evidence] = {}
    crashes: dict[int | None, Evidence] = {}
    for line in evidence:
        if line.role is Role.CAUSE and line.is_child_crash:
            crashes.setdefault(line.rank, line)
        elif fatal and _is_caught_shortly_before(line, fatal[0]) and line.rank not in caught:
            caught[line.rank] = reasons.reason_for(reasons.whole_copy(line))

    def with_errors(ending: RankEnding) -> RankEnding:
        return replace(ending, last_error=caught.get(ending.rank), child_crash=crashes.get(ending.rank))

    seen = {ending.rank for ending in ended if ending.subject is Subject.RANK} - {None}
    unseen = [rank for rank in {**caught, **crashes} if rank not in seen]
    return [
        *(with_errors(ending) if ending.rank in seen else ending for ending in ended),
        *(with_errors(RankEnding(rank, How.UNKNOWN, Witness.CONSOLE)) for rank in unseen),
    ]


def _is_caught_shortly_before(line: Evidence, first_fatal: Evidence) -> bool:
    was_signalled = first_fatal.role is Role.SYMPTOM and first_fatal.cause is Cause.SIGNAL
    may_explain = line.role is Role.CAUSE and line.fate != "ignored" and not was_signalled
    return may_explain and line.place.precedes(first_fatal.place) and line.place.is_near(first_fatal.place)


def _never_joined(fatal: list[Evidence], ended: list[RankEnding]) -> list[RankEnding]:
    """The ranks that never reached the rendezvous.

    Silence on a console proves nothing, unless as many ranks say that they came as the store has counted.
    """
    counts = {
        line: match for line in fatal if line.role is Role.SYMPTOM and (match := _JOINED.search(line.line))
    }
    if not counts:
        return []
    line, count = next(iter(counts.items()))
    if int(count["came"]) != len({line.rank for line in counts} - {None}):
        return []
    absent = set(range(min(int(count["size"]), MAX_WORLD))).difference(ranks_of(ended))
    return [
        RankEnding(rank, How.NEVER_STARTED, Witness.CONSOLE, Cause.NEVER_STARTED, evidence=(line,))
        for rank in sorted(absent)
    ]
