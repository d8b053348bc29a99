"""Takes what the program's code writes to the job's console while it deals with one record."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from logging import LogRecord
from typing import Any

from .._records.text import readable
from .._sinks.job_console import StreamHook, job_console, observed_by
from .._system.signals import is_in_handler
from .comparison import shows_record
from .stock import PATCHES

_LOGGING = vars(logging)


class Observation:
    """Collects what this thread writes to the console, and then calls `emit` once.

    It gets the writes while it is set as the console's `observer`. Handlers and exception hooks each have a
    subclass, which says what becomes of the text.
    """

    def __init__(self, record: LogRecord) -> None:
        self.record, self.text = record, ""
        self.is_open, self.is_emitted = True, False

    def __call__(self, hook: StreamHook, text: str) -> bool:
        """Returns whether it took the text."""
        if not self.is_open:  # a task that a handler started has inherited its observer
            return False
        writer = sys._getframe(2)
        is_from_logging = writer.f_globals is _LOGGING
        if not is_from_logging and is_in_handler(writer, up_to=PATCHES):
            return False  # a signal handler has only interrupted the record
        if not self.take(hook, text):
            return False
        # An error is not kept waiting, since its writer may go on to end the process, as absl does.
        is_urgent = self.record.levelno >= logging.ERROR and text.endswith("\n") and not self.is_emitted
        if is_urgent and self.is_complete(is_from_logging):
            self.emit_once()
        return True

    def take(self, hook: StreamHook, text: str) -> bool:
        """Adds the text, if it was written to the job's console."""
        if not (hook.is_unwrapped or job_console.is_console_fd(hook.number)):
            return False
        self.text += text
        return True

    def is_complete(self, is_from_logging: bool) -> bool:
        """Whether the text is whole, so that the record can be emitted now.

        It is asked after a write that ends a line.
        """
        return shows_record(readable(self.text), self.record)

    def run(self, function: Callable[..., Any], *arguments: Any) -> str:
        """Observes one call, and returns its text."""
        job_console.hook_standard_streams()
        try:
            observed_by(self, function, *arguments)
        finally:
            self.close()
        return self.text

    def close(self) -> None:
        self.is_open = False
        self.emit_once()

    def emit_once(self) -> None:
        if not self.is_emitted:
            self.is_emitted = True
            self.emit()

    def emit(self) -> None:
        """Gives the profile what may be said of the record."""
