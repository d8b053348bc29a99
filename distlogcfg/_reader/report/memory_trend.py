"""Puts into words what the heartbeats say about the memory of a rank that was killed."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnosis.attempts import Attempt
from ..diagnosis.heartbeats import Heartbeat

_LIMITS = {"host": "the host had", "cgroup": "its cgroup's limit was"}


def memory_figures(attempt: Attempt, suspects: Sequence[int]) -> str:
    """Describes the memory of the first suspect, or else of the rank that used most.

    Empty if no heartbeat says.
    """
    heartbeats = {
        rank: attempt.ranks[rank].heartbeats
        for rank in suspects[:1] or attempt.ranks
        if rank in attempt.ranks
    }
    known = {
        rank: with_memory
        for rank, history in heartbeats.items()
        if (with_memory := [heartbeat for heartbeat in history.all if heartbeat.memory])
    }
    if not known:
        return ""
    rank = max(known, key=lambda rank: (heartbeats[rank].had_run_out_of_memory, known[rank][-1].memory))
    whose = "its" if suspects else f"rank {rank}'s"
    return f"{whose} memory {_trend(known[rank])}"


def _trend(heartbeats: Sequence[Heartbeat]) -> str:
    last, lowest = heartbeats[-1], min(reversed(heartbeats), key=lambda heartbeat: heartbeat.memory or 0)
    now, then, seconds = last.memory or 0, lowest.memory or 0, last.time - lowest.time
    if now > 1.2 * then:
        span = f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} minutes"
        text = f"grew from {_gigabytes(then)} to {_gigabytes(now)} GB in {span}"
    else:
        text = f"was {'steady at ' if len(heartbeats) > 1 else ''}{_gigabytes(now)} GB"
    if last.limit:
        text += f"; {_LIMITS.get(last.limit_of, 'the limit was')} {_gigabytes(last.limit)} GB"
        if last.used and last.used > now + last.limit / 10:
            text += f", with {_gigabytes(last.used)} GB in use"
    return text


def _gigabytes(megabytes: float) -> str:
    return f"{megabytes / 1000:.0f}" if megabytes >= 9950 else f"{megabytes / 1000:.2g}"
