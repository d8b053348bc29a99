"""Keeps a profile's own handler, such as syslog, from hurting the job."""

import logging
import sys

from .._records.content import EVENT, SHARED_COPY, public_copy
from .._system.signals import quietly, unless_from_signal
from .job_console import StreamHook, job_console, observed_by
from .sink import Sink

_FROM_STDERR = frozenset({"py.warnings", "py.unraisable", "stderr", "progress", "distlogcfg"})
"""The loggers of what Python would write to stderr: warnings, crashes and bars."""


class ConsoleGuard:
    """Keeps what a profile's own handler writes out of a stdout that is somebody's data.

    The text then goes to the console's stderr, or nowhere.
    """

    def __init__(self, is_silenced: bool, is_logged: bool = True) -> None:
        """`is_logged` is false for what Python would write to stderr.

        That never goes to a stdout which may be a result.
        """
        self._is_silenced, self._is_logged, self.has_written = is_silenced, is_logged, False

    def __call__(self, hook: StreamHook, text: str) -> bool:
        hooks = (hook, job_console.hooks.get(id(sys.__stderr__)))
        end = next((end for end in hooks if end and self._may_write_to(end.number)), None)
        if end and not self._is_silenced:
            self.has_written = True
            end.write_past_hook(text)
        return True

    def _may_write_to(self, number: int) -> bool:
        if number == 1 and self._is_logged and job_console.is_own_stdout():
            return True
        return job_console.is_console_fd(number, self._is_logged)


class GuardedHandler(Sink):
    """Runs the handler, and turns its failures into one notice. logging would print a traceback for each."""

    def __init__(self, name: str, handler: logging.Handler, is_console: bool, keeps_events: bool) -> None:
        super().__init__(f"handler {name!r}")
        self._handler, self._keeps_events = handler, keeps_events
        self.is_console, self.is_silenced = is_console, False
        self._error: Exception | None = None
        handler.handleError = self._note_error  # type: ignore[method-assign]

    def _note_error(self, record: logging.LogRecord) -> None:
        error = sys.exc_info()[1]
        if error and not unless_from_signal(Exception):
            raise error
        self._error = error if isinstance(error, Exception) else OSError("unknown error")

    def take(self, record: logging.LogRecord) -> bool:
        if record.levelno < self._handler.level and EVENT not in record.__dict__:
            return False  # the program has found the handler by its name, and raised its level
        guard = ConsoleGuard(self.is_silenced, is_logged=record.name not in _FROM_STDERR)
        passed, copy = False, public_copy(record, self._keeps_events)
        if not self._keeps_events:
            # As in stock logging, what one handler's filter masks stays so for the next.
            copy = record.__dict__.setdefault(SHARED_COPY, copy)
        try:
            passed = observed_by(guard, self._handler.handle, copy)
        except unless_from_signal(Exception) as raised:
            self._error = raised
        error, self._error = self._error, None
        if error:
            self.outage.failed(error)
        elif self.outage.dropped:
            self.outage.ended()
        is_written = self.is_console and not (error or self.is_silenced) and passed is not False
        return (is_written and job_console.is_console_fd(2)) or guard.has_written

    def flush(self) -> None:
        with quietly(Exception):
            self._handler.flush()
