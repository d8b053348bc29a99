"""Counts, over many runs, how often each host was the suspect or the slow one."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..diagnosis.causes import Cause
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.signatures import Blame


class Involvement(NamedTuple):
    """The hosts of one run, over all its attempts."""

    hosts: frozenset[str]
    suspects: dict[str, str]
    """The suspect hosts, each with the cause."""
    slow: frozenset[str]


@dataclass
class _Tally:
    runs: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    slow: int = 0


def involvement(diagnoses: Iterable[Diagnosis]) -> Involvement:
    hosts, suspects, slow = set(), {}, set()
    for diagnosis in diagnoses:
        ranks = diagnosis.attempt.ranks
        hosts |= {process.host for process in ranks.values()}
        slow |= {ranks[rank].host for rank in diagnosis.stragglers.slow_ranks}
        if diagnosis.failure:
            suspects.update(dict.fromkeys(suspect_hosts(diagnosis), diagnosis.failure.cause.label))
    return Involvement(frozenset(filter(None, {*hosts, *suspects})), suspects, frozenset(filter(None, slow)))


def suspect_hosts(diagnosis: Diagnosis) -> list[str]:
    """The hosts that a failure counts against.

    There are none for a bug, or for a fault that other hosts show too.
    """
    failure, ranks = diagnosis.failure, diagnosis.attempt.ranks
    if failure is None or failure.blame is Blame.PROGRAM or not failure.cause.counts_against_host:
        return []
    if failure.cause is Cause.NODE_FAILURE:
        return [failure.ending.host] if failure.ending and failure.ending.host else []
    hosts = list(
        dict.fromkeys(filter(None, (ranks[rank].host for rank in failure.suspects if rank in ranks)))
    )
    if failure.cause is Cause.HARDWARE:
        return hosts if len(hosts) == 1 else []
    return [] if failure.is_widespread else hosts


def by_host(runs: Iterable[Involvement]) -> list[dict[str, Any]]:
    """A row for each host. Those that stand out come first."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    runs = list(runs)
    for run in runs:
        for host in run.hosts:
            tallies[host].runs += 1
        for host, cause in run.suspects.items():
            tallies[host].causes[cause] += 1
        for host in run.slow:
            tallies[host].slow += 1
    named = {host: tally.causes.total() + tally.slow for host, tally in tallies.items()}
    usual = sum(named.values()) / max(sum(tally.runs for tally in tallies.values()), 1)
    order = sorted(
        tallies, key=lambda host: (-_surprise(named[host], usual * tallies[host].runs), -named[host], host)
    )
    return [
        {
            "host": host,
            "runs": tallies[host].runs,
            "suspect": tallies[host].causes.total(),
            "slow": tallies[host].slow,
            "causes": dict(tallies[host].causes.most_common()),
        }
        for host in order
    ]


def _surprise(count: int, expected: float) -> float:
    """How badly chance explains a count: Poisson's log-likelihood ratio. It is 0 up to the expected count."""
    return count * math.log(count / expected) - (count - expected) if count > expected else 0
