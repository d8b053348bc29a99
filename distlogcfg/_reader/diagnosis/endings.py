"""How one rank ended. All that a run folder records and all that a console suggests becomes this one type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from ..._common.parsed_record import Record
from .causes import Cause
from .match import Evidence
from .signatures import Role

SIGABRT, SIGKILL = -6, -9
INTERRUPTED = frozenset({-2, 130})
"""The exit codes after SIGINT, as Python and as a shell give them."""
ASKED_FOR = INTERRUPTED | {-1, 129, -15, 143}
"""The exit codes of a process that was asked to stop: by SIGINT, SIGHUP or SIGTERM."""
NEVER = "~"
"""Sorts after every time."""


class How(Enum):
    CRASHED = "by a fault of its own"
    ABORTED = "in native code, which it does for a timeout and for an error alike"
    KILLED = "by a signal that its parent did not send"
    EXITED = "by itself, with any code"
    LOST_PEER = "it timed out waiting for another rank, or lost its connection to one"
    STOPPED = "it was asked to stop"
    VANISHED = "its records just end"
    NEVER_STARTED = "it has no records"
    RUNNING = "it has not ended"
    UNKNOWN = "nothing says"


class Witness(Enum):
    """Where the knowledge of an ending comes from."""

    ITSELF = "its own records, or its process"
    PARENT = "the record of torchrun's agent or of `run`"
    CONSOLE = "lines of text"
    SILENCE = "nobody: it is presumed"


class Subject(Enum):
    """What ended."""

    RANK = "a rank, whose number may be unknown"
    SCRIPT = "a script round the ranks or beside them, or the command of `run`"
    JOB = "the whole job, or a node of it, from outside"


@dataclass(frozen=True, eq=False)
class RankEnding:
    rank: int | None
    how: How
    witness: Witness
    cause: Cause | None = None
    code: int | None = None
    """Its exit code, which is negative for a signal."""
    host: str | None = None
    time: str = ""
    subject: Subject = Subject.RANK

    record: Record | None = None
    """The record that shows where it was: its traceback, its stacks, its exit or its last record."""
    evidence: tuple[Evidence, ...] = ()
    """The lines that show the ending. The first one decided it."""
    reason: Evidence | None = None
    """The line that gives the cause. It is the first of `evidence`, unless another close by says more."""
    last_error: Evidence | None = None
    """The error with which its records end, although it was caught.

    The rank may have given up over that, or gone on.
    """
    child_crash: Evidence | None = None
    """The crash of one of its threads or children."""
    late_by: float | None = None
    """The seconds of its silence, if it has missed three heartbeats."""

    @property
    def is_failure(self) -> bool:
        """Whether this ending alone shows that the job failed."""
        if self.how is How.EXITED:
            return bool(self.code) or self.witness is Witness.CONSOLE  # launchers report only failures
        if self.how is How.STOPPED:
            return self.code != 0
        return self.how not in (How.RUNNING, How.UNKNOWN, How.NEVER_STARTED)

    @property
    def may_be_kill(self) -> bool:
        """Whether it or one of its workers died in a way that fits the kernel's out-of-memory killer."""
        has_lost_worker = self.reason is not None and self.reason.signature.reports_lost_worker
        is_killed = self.how is How.KILLED and self.code == SIGKILL
        return is_killed or has_lost_worker or self.how is How.VANISHED or self.cause is Cause.HOST_OOM

    def precedes(self, other: RankEnding) -> bool:
        """Whether this ending comes before the other in the same input.

        Their times are not trusted for that.
        """
        return bool(self.evidence and other.evidence) and self.evidence[0].place.precedes(
            other.evidence[0].place
        )


def how_by_role(evidence: Evidence) -> How:
    """How a process ended, if this line was its last error."""
    by_role: dict[Role | None, How] = {
        Role.CAUSE: How.CRASHED,
        Role.SYMPTOM: How.LOST_PEER,
        Role.OUTSIDE: How.STOPPED,
    }
    return by_role.get(evidence.role, How.ABORTED)


@dataclass(frozen=True)
class Endings:
    """All the endings of one attempt, the earliest first."""

    all: Sequence[RankEnding]
    world_size: int | None = None

    def of_ranks(self, *hows: How) -> list[RankEnding]:
        """The endings of the ranks that ended in one of these ways, also of those with no number."""
        return [ending for ending in self.all if ending.subject is Subject.RANK and ending.how in hows]

    @cached_property
    def by_rank(self) -> dict[int, RankEnding]:
        ranks = {ending.rank: ending for ending in self.of_ranks(*How) if ending.rank is not None}
        return dict(sorted(ranks.items()))

    @cached_property
    def seen(self) -> list[RankEnding]:
        """The endings of the ranks that the logs have anything from."""
        return [ending for ending in self.by_rank.values() if ending.how is not How.NEVER_STARTED]

    @cached_property
    def stops(self) -> list[RankEnding]:
        """The endings which say that a scheduler, a person or a signal asked the job to stop."""
        return [ending for ending in self.all if ending.how is How.STOPPED and ending.cause]

    @cached_property
    def end_began(self) -> str:
        """When the first rank crashed, timed out or was asked to stop. `NEVER` if none was."""
        endings = self.of_ranks(How.CRASHED, How.ABORTED, How.LOST_PEER, How.STOPPED)
        return min(
            (ending.time for ending in endings if ending.time and ending.rank is not None), default=NEVER
        )


def ranks_of(endings: Sequence[RankEnding]) -> list[int]:
    return list(dict.fromkeys(ending.rank for ending in endings if ending.rank is not None))
