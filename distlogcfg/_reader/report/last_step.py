"""Says how far a job came."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from ..._common.file_names import BARS
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.processes import Process
from .shortening import cut


def progress_of(diagnosis: Diagnosis) -> str | None:
    """Where the lead's bars stood, and the last step that the suspect or else another rank logged."""
    ranks = diagnosis.attempt.ranks
    bars = next(filter(None, map(_bars_of, ranks.values())), "")
    parts = [f"the last progress bar stood at {cut(bars, 100)}"] if bars else []
    suspects = diagnosis.failure.suspects[:1] if diagnosis.failure else []
    steps = ((rank, ranks[rank].step) for rank in [*suspects, *sorted(ranks)] if rank in ranks)
    rank, step = next(((rank, step) for rank, step in steps if step is not None), (None, None))
    if step is not None and not _is_within(step, bars):
        parts.append(f"the last step that rank {rank} logged was {cut(step, 20)}")
    return "; ".join(parts) or None


def _is_within(step: object, bars: str) -> bool:
    """Whether a bar has come as far as the step. One that has not may be an old one, that was left early."""
    return type(step) is int and any(step <= int(count) for count in re.findall(r"(\d{1,12})/", bars))


def _bars_of(process: Process) -> str:
    path = f"{process.path.rpartition('.jsonl')[0]}.{process.pid}{BARS}"
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(1000).strip()
    return ""
