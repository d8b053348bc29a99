"""Decides why an attempt failed, from its endings alone.

`merge` makes one ending for each rank from what is recorded and what is inferred. The rules that follow are
those of `docs/reading.md`, in that order, and the first that fits wins. A rank that was asked to stop, or
that lost a peer, can be a suspect only in a hang.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from ..._common.parsed_record import Kind
from .causes import Cause, Status
from .endings import ASKED_FOR, SIGKILL, Endings, How, RankEnding, Subject, Witness, ranks_of
from .hangs.hang import Hang
from .line_classes import template_of
from .match import Evidence
from .signatures import EXCEPTION, Blame


class Rule(Enum):
    OWN_FAULT = auto()
    LOST_OR_KILLED = auto()
    NEVER_STARTED = auto()
    SCHEDULER = auto()
    LEFT = auto()
    SURVIVED_ERROR = auto()
    HANG = auto()
    ABORT = auto()
    LOST_PEER = auto()
    STOPPED = auto()
    UNEXPLAINED = auto()


@dataclass(frozen=True)
class Failure:
    """What a rule found."""

    rule: Rule
    cause: Cause
    ending: RankEnding | None
    """The ending that shows the failure. A hang has none."""
    suspects: Sequence[int] = ()
    """The ranks to blame, starting with the one that failed first."""
    is_widespread: bool = False
    """Whether most of the job failed in this same way, so that no suspect stands out."""
    error: Evidence | None = None
    """An error that the rank survived, and that explains its ending all the same."""

    @property
    def main_error(self) -> Evidence | None:
        """The error that the failure comes down to: `error`, or else the one that ended the rank."""
        return self.error or (self.ending.reason if self.ending else None)

    @property
    def blame(self) -> Blame:
        """What the main error proves.

        A bug in a thread or a child proves nothing, since it may not have ended the job.
        """
        if self.main_error is None or (
            self.main_error.is_child_crash and self.main_error.blame is Blame.PROGRAM
        ):
            return Blame.UNKNOWN
        return self.main_error.blame

    @property
    def is_from_outside(self) -> bool:
        return self.ending is not None and (
            self.ending.subject is Subject.JOB or self.ending.how is How.STOPPED
        )


# One ending for each rank.


def merge(
    recorded: Sequence[RankEnding],
    inferred: Sequence[RankEnding],
    world_size: int | None,
    ranks_in_log: Iterable[int] = (),
) -> Endings:
    """Makes one ending for each rank.

    `ranks_in_log` are the ranks that wrote anything, which get `UNKNOWN` if no more is known.
    """
    ranks = [ending for ending in recorded if ending.subject is Subject.RANK]
    filed = set(ranks_of(ranks))
    missed = _only_one_missed(ranks)
    guesses: dict[int | None, RankEnding] = {}
    rest = []
    for ending in inferred:
        is_of_rank = ending.subject is Subject.RANK
        if is_of_rank and ending.rank in filed:
            guesses[ending.rank] = ending
        elif is_of_rank and ending.rank is None and ending.how is How.KILLED and missed is not None:
            guesses.setdefault(missed, ending)
        elif not _is_overruled(ending, ranks):
            rest.append(ending)
    has_own_failure = any(_failed_by_itself(ending) and ending.how is not How.ABORTED for ending in ranks)
    merged = [
        _merged(ending, guesses[ending.rank], has_own_failure) if ending.rank in guesses else ending
        for ending in recorded
    ]
    # C++ says why it aborts without saying which rank it is.
    if any(ending.rank is None and ending.how is How.LOST_PEER and _is_native(ending) for ending in rest):
        merged = [
            replace(ending, how=How.LOST_PEER) if ending.how is How.ABORTED else ending for ending in merged
        ]
    known = {ending.rank for ending in [*merged, *rest] if ending.subject is Subject.RANK}
    unknown = [RankEnding(rank, How.UNKNOWN, Witness.CONSOLE) for rank in ranks_in_log if rank not in known]
    return Endings([*merged, *rest, *unknown], world_size)


def _only_one_missed(recorded: Sequence[RankEnding]) -> int | None:
    """The rank that vanished, if all others lost a peer or were asked to stop.

    A kill of no known rank is then that one's.
    """
    left = [ending for ending in recorded if ending.how not in (How.LOST_PEER, How.STOPPED)]
    return left[0].rank if len(left) == 1 and left[0].how is How.VANISHED else None


def _is_overruled(inferred: RankEnding, recorded: Sequence[RankEnding]) -> bool:
    """Whether the ranks' own records rule out an inferred ending of no known rank."""
    if inferred.subject is not Subject.RANK or not recorded:
        return False
    if inferred.how in (How.EXITED, How.KILLED):  # a launcher's line about an exit that is recorded better
        return inferred.rank is None and any(map(_failed_by_itself, recorded))
    is_traceback = inferred.how is How.CRASHED and inferred.evidence[0].kind is Kind.TRACEBACK
    return is_traceback and all(ending.how is How.EXITED and not ending.code for ending in recorded)


def _failed_by_itself(ending: RankEnding) -> bool:
    return ending.is_failure and ending.how in (How.CRASHED, How.ABORTED, How.KILLED, How.EXITED)


def _merged(recorded: RankEnding, inferred: RankEnding, has_own_failure: bool) -> RankEnding:
    """Merges one rank's two endings.

    What is recorded wins, and lines of text only fill in what it leaves open.
    """
    both = replace(
        recorded,
        code=inferred.code if recorded.code is None else recorded.code,
        evidence=tuple(dict.fromkeys([*recorded.evidence, *inferred.evidence])),
        last_error=recorded.last_error or inferred.last_error,
    )
    if not _says_more(inferred, recorded, has_own_failure):
        return both if inferred.how is not How.STOPPED else replace(both, code=recorded.code)
    is_out_of_memory = recorded.cause is Cause.HOST_OOM and inferred.may_be_kill
    return replace(
        both,
        how=inferred.how,
        witness=inferred.witness,
        cause=Cause.HOST_OOM if is_out_of_memory else inferred.cause,
        code=inferred.code or recorded.code,
        evidence=tuple(dict.fromkeys([*inferred.evidence, *recorded.evidence])),
        reason=inferred.reason,
        record=recorded.record if recorded.evidence else inferred.record or recorded.record,
    )


def _says_more(inferred: RankEnding, recorded: RankEnding, has_own_failure: bool) -> bool:
    """Whether the inferred ending says more than the recorded one.

    `has_own_failure` says that some rank is recorded to have failed by itself.
    """
    if inferred.how is How.UNKNOWN:
        return False
    if recorded.witness is Witness.SILENCE:
        return True
    if recorded.how is How.EXITED and not recorded.code:  # it may still have died as it shut down
        return recorded.witness is Witness.ITSELF and bool(inferred.code) and inferred.how is not How.STOPPED
    if recorded.how is How.STOPPED or (recorded.code == SIGKILL and recorded.how is How.KILLED):
        # A watchdog waits a while between its error and its abort, and its rank may be ended meanwhile.
        is_broken = inferred.reason is not None and inferred.reason.blame is Blame.HARDWARE
        return inferred.how is How.LOST_PEER or (is_broken and not has_own_failure)
    lacks_reason = recorded.cause in (Cause.SIGNAL, Cause.EXIT) and recorded.how is not How.LOST_PEER
    return (
        lacks_reason and inferred.how in (How.CRASHED, How.LOST_PEER) and inferred.cause is not Cause.SIGNAL
    )


def _is_native(ending: RankEnding) -> bool:
    return ending.evidence[0].kind in (Kind.ABORT, Kind.C10)


# The rules.


def own_fault(endings: Endings, hang: Hang | None) -> Failure | None:
    """1. A rank crashed by a fault of its own."""
    crashed = _crashed(endings)
    if not crashed or _may_only_miss_something(crashed[0], endings):
        return None
    return _failure(Rule.OWN_FAULT, crashed, endings)


def lost_or_killed(endings: Endings, hang: Hang | None) -> Failure | None:
    """2. A node failed, memory ran out, a rank lost a worker or a link, or a rank was killed."""
    killed = [ending for ending in endings.of_ranks(How.KILLED) if ending.code not in ASKED_FOR]
    if losses := _losses(endings):
        loss = min(losses, key=lambda ending: (ending.cause is Cause.HOST_OOM, ending.host is None))
        suspects = _out_of_memory(endings, [*losses, *killed]) if loss.cause is Cause.HOST_OOM else []
        return Failure(Rule.LOST_OR_KILLED, loss.cause or Cause.SIGNAL, loss, suspects)
    if crashed := _crashed(endings):
        return _failure(Rule.LOST_OR_KILLED, crashed, endings)
    return _failure(Rule.LOST_OR_KILLED, _with_first_code(killed), endings) if killed else None


def never_started(endings: Endings, hang: Hang | None) -> Failure | None:
    """3. A rank never started, and no other rank failed by itself.

    If another did fail, the missing rank may only have been slower to start.
    """
    absent = endings.of_ranks(How.NEVER_STARTED)
    died = [ending for ending in endings.of_ranks(How.EXITED, How.ABORTED) if ending.is_failure]
    if not absent or ranks_of(died):
        return None
    return Failure(Rule.NEVER_STARTED, Cause.NEVER_STARTED, absent[0], ranks_of(absent))


def scheduler(endings: Endings, hang: Hang | None) -> Failure | None:
    """4. The scheduler ended a job that was at work."""
    stop = _stop_for(endings, Cause.TIME_LIMIT, Cause.PREEMPTED)
    if stop is None or _had_hung(endings, hang):
        return None
    return Failure(Rule.SCHEDULER, stop.cause or Cause.SIGNAL, stop)


def left(endings: Endings, hang: Hang | None) -> Failure | None:
    """5. A rank left while others were at work: it vanished, exited, or alone was sent a signal."""
    candidates = (choose(endings) for choose in (_exited_badly, _vanished, _exited_early, _signalled_alone))
    gone = next(filter(None, candidates), None)
    if gone is None:
        return None
    failure = _failure(Rule.LEFT, gone, endings)
    return _with_error(failure, endings) if gone[0].how is How.EXITED else failure


def survived_error(endings: Endings, hang: Hang | None) -> Failure | None:
    """6. Just before the end, a rank caught an error. Or a rank's thread or child crashed, and the others
    waited for that rank.
    """
    has_hung = _had_hung(endings, hang)
    if (endings.stops and not has_hung) or endings.of_ranks(How.ABORTED):
        return None

    def may_explain_it(ending: RankEnding) -> bool:
        if ending.code == 0 or _error_of(ending) is None:
            return False
        if ending.last_error:
            return True
        # The crash of a helper explains a hang only if its rank is the one that the others waited for.
        return has_hung and ending.how is not How.LOST_PEER and (hang is None or ending.rank in hang.suspects)

    erring = list(filter(may_explain_it, endings.of_ranks(*How)))
    if not erring:
        return None
    error = _error_of(erring[0])
    assert error is not None
    return replace(_failure(Rule.SURVIVED_ERROR, erring, endings), cause=error.cause, error=error)


def hung(endings: Endings, hang: Hang | None) -> Failure | None:
    """7. The job hung. A rank that aborted is no sign of that, unless it had stalled before."""
    if hang is None or not hang.is_fault:
        return None
    if any(ending.rank not in hang.snapshots for ending in endings.of_ranks(How.ABORTED)):
        return None
    return Failure(Rule.HANG, hang.cause, None, hang.suspects)


def aborted(endings: Endings, hang: Hang | None) -> Failure | None:
    """8. A thread of native code, such as NCCL's watchdog, aborted a rank. That rank may have met an error or
    only timed out, so it is no suspect.
    """
    found = endings.of_ranks(How.ABORTED)
    return Failure(Rule.ABORT, Cause.SIGNAL, found[0]) if found else None


def lost_peer(endings: Endings, hang: Hang | None) -> Failure | None:
    """9. Ranks timed out or lost a peer, and the log does not say why."""
    waited = [ending for ending in _waited(endings) if ending.reason]
    if not waited:
        return None
    first = min(
        waited, key=lambda ending: (ending.cause is Cause.SIGNAL, ending.evidence[0].signature.only_announces)
    )
    return Failure(Rule.LOST_PEER, first.cause or Cause.NETWORK, first)


def stopped(endings: Endings, hang: Hang | None) -> Failure | None:
    """10. A person or a signal ended the job, or the scheduler ended one that had hung."""
    causes = Cause.TIME_LIMIT, Cause.PREEMPTED, Cause.CANCELLED, Cause.INTERRUPTED, Cause.SIGNAL
    stop = _stop_for(endings, *causes)
    return Failure(Rule.STOPPED, stop.cause or Cause.SIGNAL, stop) if stop else None


def unexplained(endings: Endings, hang: Hang | None) -> Failure:
    """11. All that is known is that something failed: a script round the ranks, an exit code, or silence."""
    scripts = [ending for ending in endings.all if ending.subject is Subject.SCRIPT and ending.is_failure]
    exits = [ending for ending in endings.of_ranks(How.EXITED, How.KILLED) if ending.is_failure]
    in_order = [
        *(ending for ending in scripts if ending.how is How.CRASHED),
        *sorted(exits, key=lambda ending: ending.code is None and ending.cause is Cause.EXIT),
        *sorted(endings.of_ranks(How.VANISHED), key=lambda ending: ending.cause is not Cause.HOST_OOM),
        *(ending for ending in endings.of_ranks(How.STOPPED, How.LOST_PEER) if ending.is_failure),
        *scripts,
    ]
    first = next(iter(in_order), None)
    return Failure(Rule.UNEXPLAINED, (first and first.cause) or Cause.SIGNAL, first)


RULES: Sequence[Callable[[Endings, Hang | None], Failure | None]] = (
    own_fault,
    lost_or_killed,
    never_started,
    scheduler,
    left,
    survived_error,
    hung,
    aborted,
    lost_peer,
    stopped,
)


def decide(endings: Endings, hang: Hang | None) -> tuple[Status, Failure | None]:
    status = _status(endings, hang)
    if status not in (Status.FAILED, Status.STALLED):
        return status, None
    found = (rule(endings, hang) for rule in RULES)
    return status, next(filter(None, found), None) or unexplained(endings, hang)


def has_stopped_cleanly(endings: Endings) -> bool:
    """Whether a signal asked the job to stop, no more is known of why, and every rank then exited with 0."""
    ranks = endings.by_rank.values()
    are_all_well = all(ending.how in (How.EXITED, How.STOPPED) and ending.code == 0 for ending in ranks)
    causes = {ending.cause for ending in [*endings.stops, *_losses(endings)]}
    return bool(ranks) and are_all_well and causes == {Cause.SIGNAL}


def _status(endings: Endings, hang: Hang | None) -> Status:
    if has_stopped_cleanly(endings):
        return Status.FINISHED
    is_running = bool(endings.of_ranks(How.RUNNING))
    lacks_ranks = bool(endings.of_ranks(How.NEVER_STARTED)) and not is_running
    if lacks_ranks or any(ending.is_failure for ending in endings.all) or (hang and hang.proves_failure):
        return Status.FAILED
    if hang and hang.has_stalls and hang.is_fault and endings.of_ranks(How.RUNNING, How.UNKNOWN):
        return Status.STALLED
    if is_running:
        return Status.RUNNING
    codes = {ending.code for ending in endings.of_ranks(How.EXITED, How.STOPPED)}
    return Status.FINISHED if codes == {0} else Status.NO_FAILURE_SEEN


# The ways in which a rank leaves. A launcher ends the rest once one has gone, so the fewer went first.


def _exited_badly(endings: Endings) -> list[RankEnding]:
    failed = [ending for ending in _exited(endings) if ending.is_failure and _is_own_exit(ending, endings)]
    return [] if _are_fewer(endings.of_ranks(How.VANISHED), failed) else _with_first_code(failed)


def _vanished(endings: Endings) -> list[RankEnding]:
    vanished = endings.of_ranks(How.VANISHED)
    if endings.of_ranks(How.ABORTED) or _are_fewer(_exited(endings), vanished):
        return []
    if len(vanished) == len(endings.seen) == 1:
        # A job of one rank may only be suspended, if all that is known is that its heartbeat is late.
        return [] if vanished[0].late_by else vanished
    return vanished if len(vanished) < len(endings.seen) else []


def _exited_early(endings: Endings) -> list[RankEnding]:
    """Ranks that exited with no failing code, and that the others then missed."""
    early = [ending for ending in _exited(endings) if not ending.is_failure]
    missing_them = [*endings.of_ranks(How.VANISHED), *_waited(endings)]
    if endings.of_ranks(How.ABORTED) or len(early) > len(missing_them):
        return []
    return list(filter(_error_of, early)) or early


def _signalled_alone(endings: Endings) -> list[RankEnding]:
    signalled = [ending for ending in endings.of_ranks(How.KILLED) if ending.rank is not None]
    return signalled if len(signalled) < len(endings.seen) and not endings.stops else []


def _exited(endings: Endings) -> list[RankEnding]:
    return [ending for ending in endings.of_ranks(How.EXITED) if ending.rank is not None]


def _are_fewer(some: Sequence[RankEnding], others: Sequence[RankEnding]) -> bool:
    return 0 < len(some) < len(others)


def _is_own_exit(exit: RankEnding, endings: Endings) -> bool:
    return exit.witness is not Witness.CONSOLE or not _has_unknown_rank_waited(endings)


# What the rules share.


def _failure(rule: Rule, chosen: Sequence[RankEnding], endings: Endings) -> Failure:
    """Makes a failure whose suspects are the ranks of `chosen`. The first of those stands for them all."""
    first, suspects = chosen[0], ranks_of(chosen)
    if not suspects and first.how in (How.CRASHED, How.UNKNOWN):
        suspects = _authors(endings)
    are_most = len(suspects) > 1 and 2 * len(suspects) > (endings.world_size or len(endings.seen))
    named = [ending for ending in chosen if ending.rank is not None] or [first]
    fingerprints = set(map(_fingerprint, named))
    is_widespread = are_most and len(fingerprints) == 1 and not fingerprints & {None, 0, *ASKED_FOR}
    return Failure(rule, first.cause or Cause.EXIT, first, suspects, is_widespread)


def _crashed(endings: Endings) -> list[RankEnding]:
    """The ranks that crashed.

    If any has a number, a plain exception of no known rank is left out, since it may be a helper's.
    """
    crashed = endings.of_ranks(How.CRASHED)
    if not ranks_of(crashed):
        return crashed
    return [ending for ending in crashed if ending.rank is not None or ending.cause is not Cause.EXCEPTION]


def _fingerprint(ending: RankEnding) -> object:
    """Equal for ranks that failed in the same way: their error, or else their exit code."""
    error = ending.evidence[0] if ending.how is How.CRASHED else _error_of(ending)
    return template_of(error.message) if error else ending.code


def _authors(endings: Endings) -> list[int]:
    """Works out which ranks wrote an error that has no rank on it.

    It was those that died with no error of their own, unless one of several may only have lost a peer. If
    none is known to have died, and all but one waited, it was that one.
    """
    died = endings.of_ranks(How.EXITED, How.KILLED, How.ABORTED)
    ranks = ranks_of(
        [ending for ending in died if ending.is_failure and ending.code not in (SIGKILL, *ASKED_FOR)]
    )
    if ranks:
        return [] if len(ranks) > 1 and _has_unknown_rank_waited(endings) else ranks
    waited = set(ranks_of(endings.of_ranks(How.LOST_PEER)))
    if not waited or len(waited) + 1 != endings.world_size:
        return []
    return [rank for rank in range(len(waited) + 1) if rank not in waited][:1]


def _has_unknown_rank_waited(endings: Endings) -> bool:
    """Whether a rank of unknown number lost a peer. That may then be any of the ranks that died."""
    return any(ending.rank is None for ending in endings.of_ranks(How.LOST_PEER))


def _error_of(ending: RankEnding) -> Evidence | None:
    """An error shortly before its end that did not itself end it."""
    crash = ending.child_crash
    return ending.last_error or (crash if crash and crash.place.is_near_end else None)


def _with_error(failure: Failure, endings: Endings) -> Failure:
    """Adds the error over which a rank gave up and exited. An error of no known rank may be that one."""
    unranked = (ending for ending in endings.of_ranks(How.UNKNOWN) if ending.rank is None)
    errors = (_error_of(ending) for ending in [failure.ending, *unranked] if ending)
    error = next(filter(None, errors), None)
    return replace(failure, cause=error.cause, error=error) if error else failure


def _with_first_code(chosen: Sequence[RankEnding]) -> list[RankEnding]:
    return [ending for ending in chosen if ending.code == chosen[0].code]


def _losses(endings: Endings) -> list[RankEnding]:
    """The endings which say that a node failed, or that the kernel killed a process for its memory."""
    return [ending for ending in endings.all if ending.subject is Subject.JOB and ending.how is How.KILLED]


def _out_of_memory(endings: Endings, killed: Sequence[RankEnding]) -> list[int]:
    """The ranks that the kernel killed: those that something names, or else the few that are silent."""
    named = ranks_of([ending for ending in killed if ending.subject is Subject.JOB or ending.code == SIGKILL])
    silent = [ending for ending in endings.seen if ending.witness is Witness.SILENCE]
    return named or (ranks_of(silent) if len(silent) < len(endings.seen) else [])


def _may_only_miss_something(crash: RankEnding, endings: Endings) -> bool:
    """Whether a crash may only mean that a worker, a link or a killed process is gone.

    Libraries have words of their own for that. So after a kill, only a known error or a plain bug counts as a
    cause.
    """
    reason = crash.reason
    if reason is None:
        return False
    if reason.signature.is_vague and reason.cause in (Cause.WORKER_DIED, Cause.NETWORK):
        return True
    return bool(_losses(endings)) and reason.signature is EXCEPTION and reason.blame is not Blame.PROGRAM


def _stop_for(endings: Endings, *causes: Cause) -> RankEnding | None:
    """The stop with the first of these causes that any has."""
    return next((stop for cause in causes for stop in endings.stops if stop.cause is cause), None)


def _waited(endings: Endings) -> list[RankEnding]:
    """The ranks that lost a peer, but not because the job was being stopped.

    A stop cannot cause a timeout. It explains any lost connection that is not known to have come before it.
    """

    def is_explained(ending: RankEnding) -> bool:
        is_timeout = ending.cause in (Cause.COLLECTIVE_TIMEOUT, Cause.RENDEZVOUS)
        return not is_timeout and any(not ending.precedes(stop) for stop in endings.stops)

    return [ending for ending in endings.of_ranks(How.LOST_PEER) if not is_explained(ending)]


def _had_hung(endings: Endings, hang: Hang | None) -> bool:
    return bool(_waited(endings)) or (hang is not None and hang.is_fault)
