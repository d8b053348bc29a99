"""What the heartbeats say about the memory of a rank that was killed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .beats import Beat
from .findings import Finding
from .run_state import RunState

_ADVICE = (
    "Look for what grows from step to step, or ask for more memory. dmesg or sacct can confirm the kill."
)
_LIMITS = {"host": "the host had", "cgroup": "its cgroup's limit was"}


def with_memory(finding: Finding, state: RunState) -> Finding:
    """Adds the figures to a finding about a process that vanished or was killed."""
    is_killed = finding.exit_code == -9 or "signal: Killed" in finding.message
    if not (is_killed or finding.kind == "vanished" or finding.cause in ("vanished", "host-oom")):
        return finding
    ranks = [
        candidate
        for candidate in finding.ranks[:1] or state.attempt.ranks
        if candidate in state.attempt.ranks
    ]
    known = {
        candidate: own
        for candidate in ranks
        if (own := [b for b in state.attempt.ranks[candidate].beats.all if b.memory])
    }
    if not known:
        return finding
    rank = max(
        known,
        key=lambda candidate: (
            state.attempt.ranks[candidate].beats.had_run_out_of_memory,
            known[candidate][-1].memory,
        ),
    )
    whose = "its" if finding.ranks else f"rank {rank}'s"
    figures = f"{whose} memory {_trend(known[rank])}"
    finding = replace(finding, evidence=[*finding.evidence, figures])
    if finding.cause == "host-oom":
        return replace(finding, summary=f"{finding.summary.rstrip('.')}: {figures}.")
    if not state.attempt.ranks[rank].beats.had_run_out_of_memory:
        return finding
    what = f"Rank {rank} was killed" if finding.ranks else "The job was killed"
    what = f"A DataLoader worker of rank {rank} was killed" if finding.cause == "worker-died" else what
    return replace(
        finding, cause="host-oom", advice=_ADVICE, summary=f"{what}, probably out of memory: {figures}."
    )


def _trend(beats: Sequence[Beat]) -> str:
    last, lowest = beats[-1], min(reversed(beats), key=lambda beat: beat.memory or 0)
    now, then, seconds = last.memory or 0, lowest.memory or 0, last.time - lowest.time
    if now > 1.2 * then:
        span = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
        text = f"grew from {_gigabytes(then)} to {_gigabytes(now)} GB in {span}"
    else:
        text = f"was {'steady at ' if len(beats) > 1 else ''}{_gigabytes(now)} GB"
    if last.limit:
        text += f"; {_LIMITS.get(last.limit_of, 'the limit was')} {_gigabytes(last.limit)} GB"
        if last.used and last.used > now + last.limit / 10:
            text += f", with {_gigabytes(last.used)} GB in use"
    return text


def _gigabytes(megabytes: float) -> str:
    return f"{megabytes / 1000:.0f}" if megabytes >= 9950 else f"{megabytes / 1000:.2g}"
