"""What is known of one rank in a hang. Every source of evidence is reduced to this."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

from ...._common.collectives import Call, Recorded
from ...._common.stack_frames import Frame


class WorkerStack(NamedTuple):
    """A DataLoader worker that is inside its dataset."""

    pid: int
    stack: tuple[Frame, ...]


class Facts(NamedTuple):
    calls: tuple[Call, ...] = ()
    recorded: Recorded = "none"
    is_blocked: bool = False
    """Something else shows that it waits for another rank: its stack, or its timeout."""
    still: float = math.inf
    """Seconds without progress. 0 for a rank that is moving."""
    stack: tuple[Frame, ...] = ()
    exception: str = ""
    """One of its own that it is handling, or that is on its way out."""
    workers: tuple[WorkerStack, ...] = ()
    is_calling: bool = False
    """It goes on making calls."""
    is_working: bool = False
    """It logs, moves a good many bytes, or is seen in changing places."""
    is_busy: bool = False
    """It uses a core. If it is not working, it spins."""
    waits_outside: str = ""
    """What it waits for outside the process groups, such as a file lock."""
    step: int | None = None
    """The last that it logged."""
    absence: Literal["", "exited", "is stopped", "is gone", "did not answer", "reported no timeout"] = ""
    has_gpus: bool = False
    """For a rank that did not answer."""
