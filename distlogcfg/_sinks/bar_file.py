"""Keeps where the lead's progress bars stand in a small file, so that a report can say how far a job came.

A record for each move would flood the rank's file, and a rank that is killed cannot write a last one. So
this file has one line, which is written over.
"""

from __future__ import annotations

import os

from .._common.file_names import BARS
from .._identity.identity import file_stem
from .._plan.plan import Plan
from .._records.redaction.redactor import Redactor
from .._system.descriptors import OVERWRITING, is_ours, open_high
from .._system.signals import quietly

_SIZE, _MAX_BARS = 300, 3


class BarFile:
    def __init__(self) -> None:
        self._bars: dict[object, str] = {}
        self._path, self._descriptor, self._is_over = "", 0, False

    def note(self, plan: Plan, bar: object, position: str | None, is_open: bool = True) -> None:
        """Writes a bar's position.

        That is None for a complete bar. A bar that is closed early stays until another moves.
        """
        if self._is_over or not plan.run_dir or plan.identity.role != "main":
            return
        bars = {key: text for key, text in {**self._bars, bar: position}.items() if text}
        bars = dict(list(bars.items())[-_MAX_BARS:])
        self._bars = {key: text for key, text in bars.items() if is_open or key != bar}
        line = ", ".join(bars.values())
        line = line if plan.redact is None else Redactor(plan.redact).text(line)
        with quietly(OSError):
            descriptor = self._open(f"{plan.run_dir}/{file_stem(plan.identity)}.{plan.identity.pid}{BARS}")
            os.pwrite(descriptor, line.encode(errors="replace")[:_SIZE].ljust(_SIZE) + b"\n", 0)

    def _open(self, path: str) -> int:
        if path != self._path or not is_ours(self._descriptor, OVERWRITING):
            self._close()
            self._descriptor, self._path = open_high(path, OVERWRITING | os.O_CREAT, 0o666), path
        return self._descriptor

    def _close(self) -> None:
        descriptor, self._descriptor, self._path = self._descriptor, 0, ""
        if descriptor and is_ours(descriptor, OVERWRITING):
            os.close(descriptor)

    def finish(self, has_failed: bool) -> None:
        """Closes the file, and removes it unless the process has failed."""
        path, self._is_over = self._path, True
        with quietly(OSError):
            self._close()
            if path.endswith(f".{os.getpid()}{BARS}") and not has_failed:
                os.unlink(path)
