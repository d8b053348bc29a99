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
from itertools import pairwise, takewhile, zip_longest

from ..._lines.crashes import CUT_OFF
from ..._lines.record import Kind
from ..._lines.times import seconds_of
from ..._waits.calls import MAX_WORLD
from .attempts import Attempt
from .causes import Cause
from .endings import ASKED_FOR, SIGABRT, SIGKILL, How, RankEnding, Subject, Witness, how_by_role
from .inputs import NEAR, Input
from .line_classes import is_work, template_of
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
_JOINED = re.compile(
    r"world_size=(?P<size>\d{1,7}), worker_count=(?P<came>\d+)"
    r"|(?P<came_>\d+)/(?P<size_>\d{1,7}) clients joined"
)
_LOST = (Cause.HOST_OOM, Cause.NODE_FAILURE)
_BY_SCHEDULER = (*_LOST, Cause.TIME_LIMIT, Cause.PREEMPTED)


# Which lines were fatal.


def _fatal(evidence: Sequence[Evidence]) -> list[Evidence]:
    """Those that show that a process or the job ended badly, in order."""
    outlived, survived = _outlived(evidence), _survived_before(evidence)
    return [each for each in evidence if each not in outlived and _is_fatal(each, each in survived)]


def _is_fatal(evidence: Evidence, was_survived_before: bool) -> bool:
    kind, work_after = evidence.kind, _work_after(evidence)
    if evidence.is_helpers_crash or evidence.signature is UNKNOWN:
        return False
    if kind is Kind.LAUNCHER:
        return evidence.role in (Role.EXIT, Role.OUTSIDE)
    if kind is Kind.TRACEBACK:
        return _is_fatal_traceback(evidence, was_survived_before)
    if kind is Kind.NCCL:
        return evidence.ends and work_after < _WORK_OF_DYING_JOB
    if kind in (Kind.C10, Kind.TEXT):
        # torch tries a connection again, and a program may catch Ctrl-C.
        is_last_word = (evidence.level >= logging.ERROR or evidence.role is Role.OUTSIDE) and work_after < 1
        says_so = (evidence.ends and evidence.level != logging.WARNING) or evidence.level >= logging.CRITICAL
        return is_last_word or says_so
    if evidence.signature.may_be_harmless:
        return work_after < _WORK_AFTER_HARMLESS_ABORT
    return kind in (Kind.CRASH, Kind.ABORT, Kind.STACK)


def _is_fatal_traceback(evidence: Evidence, was_survived_before: bool) -> bool:
    fate = evidence.fate
    if fate == "uncaught" or (fate == "unknown" and evidence.role is Role.EXIT):
        return True
    room = _WORK_OF_DYING_JOB if evidence.role is Role.SYMPTOM else 1
    if _work_after(evidence) >= room or was_survived_before:
        return False
    if fate == "announced":  # as by a server, whose scheduler logs the exception that ends it
        return True
    if evidence.signature is not EXCEPTION:
        return fate in ("child", "unknown", "caught")
    # Ray puts a worker's pid before its lines, and its driver raises again what really ended a task.
    return fate in ("child", "unknown") and evidence.record["pid"] is None


def _work_after(evidence: Evidence) -> float:
    return evidence.place.input.work - evidence.place.work


def seconds_of_work_after(evidence: Evidence) -> float:
    """From it to its input's last line of work. Negative if that came earlier, and 0 if nothing says."""
    worked_at, time = evidence.place.input.worked_at, evidence.place.time
    return seconds_of(worked_at) - seconds_of(time) if worked_at and time else 0


def _outlived(evidence: Sequence[Evidence]) -> set[Evidence]:
    """What a later line shows that the rank lived through.

    That is all before a launcher's last word that the job ended well, and an abort after which the rank says
    that it has lost a worker.
    """
    outlived = set()
    last_word: dict[Input, Role] = {}
    lost_worker: dict[Input, Evidence] = {}
    for each in reversed(evidence):
        input = each.place.input
        if each.role in (Role.EXIT, Role.OUTSIDE) or (each.role is Role.FINISH and input not in last_word):
            last_word[input] = each.role
        loss = lost_worker.get(input)
        is_workers = each.kind is Kind.ABORT and loss is not None and loss.place.work - each.place.work < 1
        if is_workers or last_word.get(input) is Role.FINISH:
            outlived.add(each)
        if each.signature.reports_lost_worker:
            lost_worker[input] = each
    return outlived


def _survived_before(evidence: Sequence[Evidence]) -> set[Evidence]:
    """The tracebacks that a rank had had before, and had gone on working after."""
    survived = set()
    occasions: dict[object, list[float]] = defaultdict(list)
    for each in evidence:
        if each.kind is Kind.TRACEBACK:
            works = occasions[each.place.input, each.rank, template_of(each.message)]
            if not works or each.place.work - works[-1] > NEAR:
                works.append(each.place.work)
            # Where all work is prints, one crash may show twice, with prints from a buffer between.
            has_only_prints = each.place.input.last_logged < 0
            if len(works) > (2 if has_only_prints else 1):
                survived.add(each)
    return survived


# Whether the job began again. A report covers the last attempt, so a restart that never happened would hide a
# failure. In doubt, there is none.


def split_at_restarts(attempt: Attempt) -> list[Attempt]:
    """For a console that has no start records of ours."""
    bounds = [-1, *_restart_positions(attempt.evidence), float("inf")]
    return [
        replace(attempt, evidence=[each for each in attempt.evidence if after < each.place.position <= until])
        for after, until in pairwise(bounds)
    ]


def _restart_positions(evidence: Sequence[Evidence]) -> Iterator[int]:
    """The position of each failed attempt's last fatal line."""
    failures, retried = _fatal(evidence), _retried_by_agent(evidence)
    starts = [each for each in evidence if each.role is Role.START]
    positions = [start.place.position for start in starts]
    own_ends = (each for each in failures if each.role in (Role.CAUSE, Role.OUTSIDE) or each.code == SIGKILL)
    last_own_end = max((each.place.position for each in own_ends), default=-1)
    has_job_ended = False
    for failure, following in zip_longest(failures, failures[1:]):
        has_job_ended |= _ends_the_job(failure)
        until = bisect(positions, following.place.position) if following else None
        between = starts[bisect(positions, failure.place.position) : until]
        started = [start for start in between if start.place.input is failure.place.input]
        if failure in retried or any(start.signature.is_restart for start in started):
            is_over = True
        elif following is None:
            is_over = _work_went_on(failure, has_job_ended, bool(started))
        elif following.place.input is not failure.place.input or failure.place.position >= last_own_end:
            is_over = False  # what is left only waited: other nodes go on for a while, and then time out
        else:
            is_over = bool(started) or _ran_between(failure, following, has_job_ended)
        if is_over:
            yield failure.place.position
            has_job_ended = False


def _ends_the_job(evidence: Evidence) -> bool:
    """Whether no launcher would try again after it."""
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


def _retried_by_agent(evidence: Sequence[Evidence]) -> set[Evidence]:
    """The failures after which the same agent reported another. It prints its table only after the last."""

    def agent_of(line: Evidence) -> tuple[object, object] | None:
        is_known = line.signature.ends_one_attempt and line.record["pid"] is not None
        return (line.record["host"], line.record["pid"]) if is_known else None

    lines = [each for each in evidence if each.signature.ends_one_attempt or each.signature.has_table]
    return {line for line, later in pairwise(lines) if agent_of(line) and agent_of(line) == agent_of(later)}


# How each rank ended.


def inferred_endings(attempt: Attempt) -> list[RankEnding]:
    """The earliest first. A line of no known rank gives an ending of its own."""
    evidence = _usable(attempt)
    fatal, reasons = _fatal(evidence), Reasons(evidence)
    exits = _reported_exits(attempt, evidence, fatal)
    outside = [_from_outside(line, attempt, exits) for line in fatal if line.role is Role.OUTSIDE]
    errors = _of_errors(fatal, exits, reasons)
    errors = _without_results(errors, exits, evidence, [line for line in fatal if line.role is Role.OUTSIDE])

    ranks = {ending.rank: ending for ending in errors if ending.rank is not None}
    for exit in exits:
        if exit.rank is not None:
            ranks[exit.rank] = _with_exit(ranks[exit.rank], exit) if exit.rank in ranks else exit
    # Where a launcher names ranks, a line that names none says the same of a node or of the job.
    names_ranks = any(exit.rank is not None for exit in exits)
    unranked = [
        exit for exit in exits if exit.rank is None and (not names_ranks or exit.cause is Cause.WORKER_DIED)
    ]
    unranked += [ending for ending in errors if ending.rank is None]
    order = {line: index for index, line in enumerate(evidence)}
    ended = sorted(
        [*ranks.values(), *unranked, *filter(None, outside)], key=lambda ending: order[ending.evidence[0]]
    )
    endings = _with_other_errors(attempt, ended, evidence, fatal, reasons)
    absent = {} if attempt.has_files else _never_joined(fatal)
    return [*(ending for ending in endings if ending.rank not in absent), *absent.values()]


def _usable(attempt: Attempt) -> list[Evidence]:
    has_starts = any(process.start for process in attempt.processes)
    scripts = [process for process in attempt.others if process.start and attempt.has_files]
    recorded = {each for script in scripts for each in script.evidence if each.role is not Role.EXIT}
    # torchrun says that a worker failed of every attempt, and does not say of which. The ranks say more.
    return [
        each
        for each in attempt.evidence
        if each not in recorded and not (has_starts and each.signature.ends_one_attempt)
    ]


def _ending(how: How, rank: int | None, *evidence: Evidence) -> RankEnding:
    first = evidence[0]
    host = first.found.get("host") if first.role in (Role.EXIT, Role.OUTSIDE) else first.record["host"]
    return RankEnding(
        rank, how, Witness.CONSOLE, first.cause, first.code, host, first.place.time, evidence=evidence
    )


def _of_errors(fatal: list[Evidence], exits: list[RankEnding], reasons: Reasons) -> list[RankEnding]:
    """What processes said themselves. A rank's first fatal line decides: it may abort as it shuts down."""
    alike: dict[object, list[Evidence]] = defaultdict(list)
    has_own_exits = any(exit.how is not How.STOPPED for exit in exits)
    for line in fatal:
        # A launcher says more than a traceback that lacks its end.
        is_cut_off = line.message == CUT_OFF and has_own_exits and not exception_lines(line.record)
        if line.role in (Role.CAUSE, Role.SYMPTOM, None) and not is_cut_off:
            alike[line if line.rank is None else line.rank].append(line)
    first_symptom = next((line for line in fatal if line.role is Role.SYMPTOM), None)
    endings = []
    for lines in alike.values():
        lines.sort(key=lambda line: (line.cause is Cause.SIGNAL, line.signature.only_announces))
        how, whole = how_by_role(lines[0]), reasons.whole_copy(lines[0])
        if how is How.ABORTED and first_symptom and first_symptom.place.precedes(lines[0].place):
            how = How.LOST_PEER
        reason = reasons.reason_for(whole) if whole.role else whole
        ending = _ending(how, lines[0].rank, whole, *lines[1:])
        endings.append(replace(ending, cause=reason.cause, reason=reason, record=whole.record))
    return endings


def _reported_exits(attempt: Attempt, evidence: list[Evidence], fatal: list[Evidence]) -> list[RankEnding]:
    """What launchers say of their processes. Their "root cause" is only the first exit that they saw."""
    asked = {line.found["pid"] for line in evidence if line.role is Role.ASKS}
    waiting = {line.rank for line in fatal if line.role is Role.SYMPTOM} - {None}
    tasks_are_ranks = _tasks_are_ranks(attempt, evidence)
    exits = []
    # The inputs in which, so far, the job was told to stop, a process failed by itself, or one has waited.
    stopped: set[Input] = set()
    failed: set[Input] = set()
    has_waited = False
    for line in fatal:
        input, code = line.place.input, line.code
        has_waited |= line.role is Role.SYMPTOM
        if line.role is Role.OUTSIDE and line.cause is not Cause.HOST_OOM:
            stopped.add(input)
        if line.role is not Role.EXIT:
            continue
        rank = int(line.found["task"]) if tasks_are_ranks and "task" in line.found else line.rank
        is_cleared_away = code == SIGKILL and (input in failed or (rank is None and has_waited))
        if rank in waiting or (code == SIGABRT and has_waited):  # a watchdog ends its rank with SIGABRT
            how = How.LOST_PEER
        elif code in ASKED_FOR or input in stopped or line.found.get("pid") in asked or is_cleared_away:
            how = How.STOPPED
        else:
            how = How.KILLED if code and code < 0 else How.EXITED
        if how in (How.KILLED, How.EXITED) and code != SIGKILL and rank is not None and not has_waited:
            failed.add(input)
        cause = {How.KILLED: Cause.SIGNAL, How.EXITED: line.cause}.get(how)
        exits.append(replace(_ending(how, rank, line), cause=cause))
    return exits


def _tasks_are_ranks(attempt: Attempt, evidence: Sequence[Evidence]) -> bool:
    """srun's tasks are ranks, unless each of them is a launcher for its node."""
    hosts = {int(line.found["task"]): line.found.get("host") for line in evidence if "task" in line.found}
    has_inner_launcher = attempt.has_torchrun or any(
        line.role is Role.EXIT and not line.signature.is_outermost for line in evidence
    )
    if not hosts or has_inner_launcher:
        return False
    is_one_for_each_host = {0, 1} <= hosts.keys() and hosts[0] != hosts[1]
    if is_one_for_each_host and max(attempt.ranks, default=0) > 2 * max(hosts):
        return False
    return all(process.start_fact("launcher") in ("slurm", None) for process in attempt.processes)


def _with_exit(ending: RankEnding, exit: RankEnding) -> RankEnding:
    """Adds what a launcher says of a rank to what the rank or an earlier line said."""
    code = exit.code if ending.code is None else ending.code
    return replace(
        ending, code=code, host=ending.host or exit.host, evidence=(*ending.evidence, *exit.evidence)
    )


def _from_outside(line: Evidence, attempt: Attempt, exits: list[RankEnding]) -> RankEnding | None:
    """None if it is only a launcher's doing: srun cancels the step once one task has failed."""
    own_exits = (exit.evidence[0] for exit in exits if exit.how in (How.KILLED, How.EXITED))
    if line.cause not in _BY_SCHEDULER and any(exit.place.precedes(line.place) for exit in own_exits):
        return None
    if _is_mpi_abort(line, attempt, exits):
        return replace(_ending(How.EXITED, None, line), cause=Cause.EXIT)
    is_rank = "task" in line.found and _tasks_are_ranks(attempt, attempt.evidence)
    ending = _ending(
        How.KILLED if line.cause in _LOST else How.STOPPED, int(line.found["task"]) if is_rank else None, line
    )
    return replace(ending, subject=Subject.JOB)


def _is_mpi_abort(line: Evidence, attempt: Attempt, exits: list[RankEnding]) -> bool:
    """Whether a rank had its own step cancelled.

    That follows its error at once, leaves the batch job alone, and kills the tasks without the SIGTERM that
    scancel would send first.
    """
    if line.cause is not Cause.CANCELLED or not line.errors_before:
        return False
    since_error = takewhile(lambda record: record is not line.errors_before[-1], reversed(line.lines_before))
    return (
        not any(is_work(record["message"]) for record in since_error)
        and not any(each.cause is Cause.CANCELLED and "*** JOB" in each.line for each in attempt.evidence)
        and any(exit.code == SIGKILL and line.place.precedes(exit.evidence[0].place) for exit in exits)
    )


def _without_results(
    errors: list[RankEnding], exits: list[RankEnding], evidence: list[Evidence], outside: list[Evidence]
) -> list[RankEnding]:
    """An error that comes after its process was told to stop is a result of that, and no cause.

    torchrun's request counts only if a rank died with no error of its own. The traceback of one that exits
    with 1 may reach the console later than the request does.
    """
    requests = {line.place.input: line for line in reversed(outside)}
    with_errors = {ending.rank for ending in errors}
    died = [exit for exit in exits if exit.how in (How.KILLED, How.EXITED) and exit.rank is not None]
    if any(exit.rank not in with_errors and exit.code not in (1, SIGABRT) for exit in died):
        requests |= {line.place.input: line for line in reversed(evidence) if line.role is Role.ASKS}
    died_ranks = {exit.rank for exit in died}

    def is_result(ending: RankEnding) -> bool:
        line = ending.evidence[0]
        request = requests.get(line.place.input)
        if request is None or ending.rank in died_ranks or not request.place.precedes(line.place):
            return False
        # The ranks outlive a shell that is terminated, and may then really time out.
        return not (line.cause is Cause.COLLECTIVE_TIMEOUT and request.record["logger"] == "shell")

    return [
        replace(ending, how=How.STOPPED, cause=None) if is_result(ending) else ending for ending in errors
    ]


def _with_other_errors(
    attempt: Attempt,
    ended: list[RankEnding],
    evidence: list[Evidence],
    fatal: list[Evidence],
    reasons: Reasons,
) -> list[RankEnding]:
    """Adds the errors that did not end a process, and an `UNKNOWN` ending for each rank that has none."""
    caught: dict[int | None, Evidence] = {}
    crashes: dict[int | None, Evidence] = {}
    for line in evidence:
        if line.role is Role.CAUSE and line.is_helpers_crash:
            crashes.setdefault(line.rank, line)
        elif fatal and _is_caught_shortly_before(line, fatal[0]) and line.rank not in caught:
            caught[line.rank] = reasons.reason_for(reasons.whole_copy(line))
    exited = {ending.rank for ending in ended if ending.how is How.EXITED} - {None}
    for rank, process in attempt.ranks.items() if not attempt.has_files else ():
        last_words = (line for line in attempt.evidence_of(process) if line.record is process.last_words)
        last = next((line for line in last_words if line.level >= logging.ERROR), None)
        if last and last.role in (Role.CAUSE, None) and (rank in exited or not exited):
            caught[rank] = last

    def with_errors(ending: RankEnding) -> RankEnding:
        return replace(ending, last_error=caught.get(ending.rank), helpers_crash=crashes.get(ending.rank))

    seen = {ending.rank for ending in ended if ending.subject is Subject.RANK} - {None}
    unseen = [rank for rank in dict.fromkeys([*caught, *crashes, *attempt.ranks]) if rank not in seen]
    return [
        *(with_errors(ending) if ending.rank in seen else ending for ending in ended),
        *(with_errors(RankEnding(rank, How.UNKNOWN, Witness.CONSOLE)) for rank in unseen),
    ]


def _is_caught_shortly_before(line: Evidence, first_fatal: Evidence) -> bool:
    was_signalled = first_fatal.role is Role.SYMPTOM and first_fatal.cause is Cause.SIGNAL
    is_telling = line.role is Role.CAUSE and line.fate != "ignored" and not was_signalled
    return is_telling and line.place.precedes(first_fatal.place) and line.place.is_near(first_fatal.place)


def _never_joined(fatal: list[Evidence]) -> dict[int | None, RankEnding]:
    """On a console silence proves nothing, unless as many ranks say that they came as the store counted."""
    said = {
        line: match for line in fatal if line.role is Role.SYMPTOM and (match := _JOINED.search(line.line))
    }
    came = {line.rank for line in said} - {None}
    for line, match in list(said.items())[:1]:
        if int(match["came"] or match["came_"]) == len(came):
            ending = RankEnding(
                None, How.NEVER_STARTED, Witness.CONSOLE, Cause.NEVER_STARTED, evidence=(line,)
            )
            size = min(int(match["size"] or match["size_"]), MAX_WORLD)
            return {rank: replace(ending, rank=rank) for rank in range(size) if rank not in came}
    return {}
