"""Writes the `ended` record, in which the parent of ranks says how each of them ended."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._common.console_marks import end_mark
from .._common.ranks import format_ranks
from .._records.content import own_record, stamped
from .._records.text import describe_exit
from .._sinks.emitter import Emitter


class ChildExit(NamedTuple):
    rank: int | None
    pid: int
    code: int | None
    """None if it is still running."""
    asked: bool
    """Whether its parent told it to end."""


def record_exits(emitter: Emitter, exits: Sequence[ChildExit], asked_at: float) -> None:
    if exits:
        ranks = [exit._asdict() for exit in exits]
        facts: dict[str, Any] = {"event": "ended", "ranks": ranks, "console_end": end_mark()}
        emitter.write_to_file(
            stamped(own_record("distlogcfg", logging.INFO, _in_words(exits), **facts), asked_at)
        )


def _in_words(exits: Sequence[ChildExit]) -> str:
    """`rank 2 ended with exit code 1; ranks 0-1 ended with signal 15 (SIGTERM) when asked to`"""
    ranks_by_ending: dict[tuple[bool, int | None], list[int]] = {}
    for exit in exits:
        if exit.rank is not None:
            ranks_by_ending.setdefault((exit.asked, exit.code), []).append(exit.rank)
    parts = []
    for (was_asked, code), ranks in ranks_by_ending.items():
        who = f"rank {ranks[0]}" if len(ranks) == 1 else f"ranks {format_ranks(ranks)}"
        what = "had not ended" if code is None else f"ended with {describe_exit(code)}"
        parts.append(f"{who} {what} when asked to" if was_asked else f"{who} {what}")
    return "; ".join(parts)
