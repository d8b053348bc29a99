"""Finds the line that says best why a process failed.

Its last error is often vague, such as NCCL's "unhandled system error", and the reason stands close by.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from ..._common.parsed_record import Kind
from ..._common.tracebacks import HEADER
from .causes import Cause
from .match import Evidence
from .signatures import EXCEPTION, WORKERS_SIGNAL, Blame, Role, vagueness

_MAX_COPIES = 64
_TORN = re.compile(rf'.(?:{re.escape(HEADER)}|File ".*", line \d|\[rank\d+\]:)|^(\w+Error)\1')


class Reasons:
    def __init__(self, evidence: Sequence[Evidence]) -> None:
        self._all = evidence
        self._by_rank: dict[int | None, list[Evidence]] = defaultdict(list)
        for each in evidence:
            self._by_rank[each.rank].append(each)
        tracebacks = (line for line in evidence if line.kind is Kind.TRACEBACK and line.role is Role.CAUSE)
        whole = {traceback.message: traceback for traceback in tracebacks if not _is_torn(traceback.message)}
        self._whole = list(whole.values())[-_MAX_COPIES:]

    def _about_same_rank(self, evidence: Evidence) -> Sequence[Evidence]:
        """The evidence that may be about the same rank. A line of no known rank may be any rank's."""
        return self._all if evidence.rank is None else [*self._by_rank[evidence.rank], *self._by_rank[None]]

    def reason_for(self, evidence: Evidence) -> Evidence:
        """The evidence itself, unless another line of its rank says more."""
        if evidence.signature is EXCEPTION and evidence.blame is not Blame.PROGRAM:
            # As in "start-up failed; see above".
            crashes = (other for other in self._by_rank[evidence.rank] if _is_crash_before(other, evidence))
            return next(crashes, evidence)
        if not evidence.signature.is_vague:
            return evidence
        others = self._about_same_rank(evidence)
        dumps = [other for other in others if other.signature is WORKERS_SIGNAL]
        if dumps and evidence.cause is Cause.WORKER_DIED:
            return dumps[0]
        causes = (other for other in others if other.role is Role.CAUSE)
        explaining = (other for other in causes if other.place.is_near(evidence.place))
        return min([evidence, *explaining], key=lambda each: vagueness(each.signature))

    def whole_copy(self, evidence: Evidence) -> Evidence:
        """Finds an intact copy of a torn traceback. Processes that fail at once tear each other's."""
        if evidence.kind is not Kind.TRACEBACK or not _is_torn(evidence.message):
            return evidence
        copies = (other for other in self._whole if _is_whole_copy(other, evidence))
        return next(copies, evidence)


def _is_crash_before(other: Evidence, evidence: Evidence) -> bool:
    is_just_before = other.place.precedes(evidence.place) and other.place.is_near(evidence.place)
    return other.is_child_crash and other.role is Role.CAUSE and is_just_before


def _is_whole_copy(other: Evidence, torn: Evidence) -> bool:
    return torn.message.startswith(other.message.partition(":")[0]) and other.place.is_near(torn.place)


def _is_torn(message: str) -> bool:
    name = message.partition(": ")[0]
    return bool(_TORN.search(message)) or message.count(f"{name.rpartition('.')[2]}: ") > 1
