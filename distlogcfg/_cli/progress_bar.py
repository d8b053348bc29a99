"""Shows the progress of a long read on a terminal."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Sequence
from typing import Any

from .._reader.logs.source import Source
from .target import warn

_DELAY, _REDRAW = 0.5, 0.2
"""Seconds before a bar appears, and between its redraws."""


class Bar:
    def __init__(self, total: int, is_wanted: bool = True) -> None:
        self._total = total
        self._due = time.monotonic() + _DELAY if is_wanted and sys.stderr.isatty() else math.inf
        self._progress: Any = None

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._progress:
            self._progress.stop()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def show(self, done: int) -> None:
        if not self.is_due:
            return
        self._due = time.monotonic() + _REDRAW
        if self._progress is None:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            self._progress = Progress(
                console=console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._progress.add_task("reading", total=self._total or None)
            self._progress.start()
        self._progress.update(0, completed=done, refresh=True)


class Meter(Bar):
    """A bar for the bytes of some sources. At the end it warns of those that were damaged."""

    def __init__(self, sources: Sequence[Source], is_wanted: bool = True) -> None:
        is_shown = is_wanted and sys.stderr.isatty()
        super().__init__(sum(source.size() for source in sources) if is_shown else 0, is_shown)
        self._sources = sources

    def __exit__(self, *exception: object) -> None:
        super().__exit__()
        warn([f"{source.path}: {source.damage}" for source in self._sources if source.damage])

    def tick(self) -> None:
        if self.is_due:
            self.show(sum(source.offset for source in self._sources))
