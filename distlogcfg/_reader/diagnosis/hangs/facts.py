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
    """Whether its stack or its timeout shows that it waits for another rank, even if no call does."""
    still: float = math.inf
    """Seconds without progress. 0 for a rank that is moving."""
    stack: tuple[Frame, ...] = ()
    exception: str = ""
    """An exception of its own that it is handling, or that is on its way out."""
    workers: tuple[WorkerStack, ...] = ()
    is_calling: bool = False
    """Whether it goes on making collective calls."""
    is_working: bool = False
    """Whether it logs, reads or writes a good deal, or is seen in changing places."""
    is_busy: bool = False
    """Whether it uses a core. A rank that is busy and not working is spinning."""
    waits_outside: str = ""
    """What it waits for outside the process groups, such as a file lock."""
    step: int | None = None
    """The last step that it logged."""
    absence: Literal["", "exited", "is stopped", "is gone", "did not answer", "reported no timeout"] = ""
    has_gpus: bool = False
    """Whether its host has GPUs. It is set only for a rank that did not answer."""
