"""Says how far a job came."""

from __future__ import annotations

import os
from contextlib import suppress

from .._reader.diagnosis.diagnose import Diagnosis
from .._reader.diagnosis.processes import Process
from .._records.file_names import BARS
from .cutting import cut


def progress_of(diagnosis: Diagnosis) -> str | None:
    """Where the lead's bars stood, or else the last step that the suspect or another rank logged."""
    ranks = diagnosis.attempt.ranks
    for process in ranks.values():
        if bars := _bars_of(process):
            return f"the last progress bar stood at {cut(bars, 100)}"
    suspects = diagnosis.failure.suspects[:1] if diagnosis.failure else []
    for rank in [*suspects, *sorted(ranks)]:
        if rank in ranks and ranks[rank].step is not None:
            return f"the last step that rank {rank} logged was {cut(ranks[rank].step, 20)}"
    return None


def _bars_of(process: Process) -> str:
    path = f"{process.path.rpartition('.jsonl')[0]}.{process.pid}{BARS}"
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(1000).strip()
    return ""
