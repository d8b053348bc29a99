"""Says whether a scheduler should run a job again, and on which hosts it should not.

A script acts on this with nobody watching, so each answer claims only what is known.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .causes import Cause, Status
from .diagnose import Diagnosis
from .endings import How
from .line_classes import template_of
from .root_cause import Failure, Rule, has_stopped_cleanly
from .signatures import Blame


class NextStep(NamedTuple):
    retry: bool | None
    """None if the log does not decide."""
    exclude_hosts: list[str]
    why: str


_BUG = "A bug in the program fails the same way again."
_UNDECIDED = "The log does not show whether another attempt would do better."
_BY_BLAME = {
    Blame.PROGRAM: (False, _BUG),
    Blame.HARDWARE: (True, "A GPU or its link is faulty. The job should do better on other hosts."),
    Blame.CHANCE: (True, "This fault passes with a restart."),
}
_WHY = {
    Cause.COLLECTIVE_MISMATCH: _BUG,
    Cause.GPU_OOM: "The job needs more GPU memory than it has.",
    Cause.HOST_OOM: "The job needs more host memory than it has.",
    Cause.INTERRUPTED: "Someone interrupted it.",
    Cause.CANCELLED: "Someone cancelled it.",
    Cause.NETWORK: "A network fault often passes.",
    Cause.PREEMPTED: "It was preempted, through no fault of its own.",
    Cause.NODE_FAILURE: "A node failed, through no fault of the job.",
    Cause.TIME_LIMIT: "Another attempt helps only if the job resumes from a checkpoint.",
}


def next_step(diagnoses: Sequence[Diagnosis]) -> NextStep:
    """Whether to run the job again, after the last of these attempts."""
    *earlier, last = diagnoses
    failure = last.failure
    if failure is None:
        if has_stopped_cleanly(last.endings):
            return NextStep(None, [], "It stopped when it was asked to, and may have work left.")
        if last.status is Status.FINISHED:
            return NextStep(False, [], "It finished.")
        return NextStep(None, [], "No failure shows.")
    hosts, step = _host_to_exclude(last, failure), _step_of(last)
    steps_before = [
        _step_of(diagnosis) for diagnosis in earlier if is_same_failure(diagnosis.failure, failure)
    ]
    if step is not None and step in steps_before and not (failure.is_from_outside or hosts):
        return NextStep(False, hosts, f"Two attempts failed alike at step {step}.")
    if failure.blame in _BY_BLAME:
        retry, why = _BY_BLAME[failure.blame]
        return NextStep(retry, hosts, why)
    if failure.rule is Rule.LOST_PEER and _has_unseen_ranks(last):
        return NextStep(
            None, [], "These ranks only lost or awaited a peer, whose own ending is not known here."
        )
    return NextStep(failure.cause.retry, hosts, _WHY.get(failure.cause, _UNDECIDED))


def is_same_failure(one: Failure | None, other: Failure) -> bool:
    """Whether two attempts failed in the same way."""

    def fingerprint(failure: Failure) -> object:
        error = failure.main_error
        return failure.rule, failure.cause, template_of(error.message) if error else None

    return one is not None and fingerprint(one) == fingerprint(other)


def _host_to_exclude(diagnosis: Diagnosis, failure: Failure) -> list[str]:
    """The host that alone shows a hardware fault, if there is one.

    Some such errors are raised on every rank.
    """
    if failure.blame is not Blame.HARDWARE:
        return []
    endings = diagnosis.endings.by_rank
    proofs = [evidence for evidence in diagnosis.attempt.evidence if evidence.blame is Blame.HARDWARE]
    ranks = {proof.rank for proof in proofs if proof.rank is not None} or set(failure.suspects)
    hosts = {endings[rank].host if rank in endings else None for rank in ranks}
    hosts = hosts or {proof.record["host"] for proof in proofs}
    if len(hosts) != 1 or (host := hosts.pop()) is None:
        return []
    # If all of a host's ranks have it, the ranks that we cannot see may have it too.
    on_host = {rank for rank, ending in endings.items() if ending.host == host}
    return [] if on_host <= ranks and _has_unseen_ranks(diagnosis) else [_name_for_scheduler(host, diagnosis)]


def _name_for_scheduler(host: str, diagnosis: Diagnosis) -> str:
    """Slurm's name for the node, unless a launcher has copied that variable to other hosts."""
    processes = diagnosis.attempt.ranks.values()
    node = next((process.start_fact("node") for process in processes if process.host == host), None)
    is_copied = any(process.start_fact("node") == node and process.host != host for process in processes)
    return host if is_copied or not node else str(node)


def _has_unseen_ranks(diagnosis: Diagnosis) -> bool:
    """Whether some ranks' endings are not known, because their files are missing or they still run."""
    endings = diagnosis.endings
    ended = [ending for ending in endings.seen if ending.how not in (How.RUNNING, How.UNKNOWN)]
    return diagnosis.attempt.has_files and len(ended) < (endings.world_size or len(endings.seen))


def _step_of(diagnosis: Diagnosis) -> object:
    """The last step of the first suspect, or else of any rank. On a console it is not known by attempt."""
    ranks = diagnosis.attempt.ranks
    suspects = diagnosis.failure.suspects if diagnosis.failure else []
    processes = (ranks[rank] for rank in (*suspects, *ranks) if rank in ranks and ranks[rank].start)
    return next((process.step for process in processes if process.step is not None), None)
