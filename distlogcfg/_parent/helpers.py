"""Waits for the helper processes of `native: log`, which outlive their ranks by a moment."""

from __future__ import annotations

import glob
import socket
from time import monotonic, sleep

from .._identity.run_id import safe_name
from .._sinks import spool

_STUCK = 1.0
"""Seconds without progress after which a helper is dead, or follows a process that the job left behind."""


def wait_for_helpers(folder: str, deadline: float) -> None:
    """Returns when this host's spools are gone, which is a helper's last act, or have stopped moving."""
    pattern = f"{glob.escape(folder)}/rank*.{safe_name(socket.gethostname())}.*{spool.SUFFIX}"
    progress: dict[str, int] = {}
    moved_at = monotonic()
    while (paths := glob.glob(pattern)) and monotonic() < min(deadline, moved_at + _STUCK):
        if (now := {path: spool.filed_of(path) for path in paths}) != progress:
            progress, moved_at = now, monotonic()
        sleep(0.01)
