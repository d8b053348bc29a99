"""Runs an exception hook that is not ours, such as torch's or Sentry's, as a writer like any other."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from logging import LogRecord
from typing import Any

from .._records.content import WRITTEN, copy_of, exception_of
from .._records.text import holds, strip_escapes
from .._records.tracebacks import HEADER, exception_from_text, without_rank_prefix
from .._sinks.job_console import StreamHook, job_console, observed_by
from .lines import holds_traceback

Report = Callable[[LogRecord], bool]
"""Gives the profile the record of a crash. Returns whether a console showed it."""


def crash_as_shown(record: LogRecord, said: str) -> LogRecord:
    """The record of a crash, saying no more than a hook did. If the hook said nothing, the record stands."""
    exception, said = exception_of(record), without_rank_prefix(strip_escapes(said)).strip()
    if not (exception and said) or holds_traceback(said, exception["traceback"]):
        return record
    message, reason = record.getMessage(), exception["message"].partition("\n")[0]
    shown = exception_from_text(said)
    if not holds(said, reason):
        message = message.replace(reason, shown["message"].partition("\n")[0], 1)
    if HEADER not in said and shown["type"] != exception["type"]:
        said = f"{exception['type']}: {said}"
    return copy_of(record, msg=message, exc_info=None, exc_text=said)


class HookRun:
    """Takes the traceback that a hook prints on the console, and reports the crash in its place.

    Anything else that the hook prints stays as it is. The crash is reported as soon as the traceback is
    complete, since the hook may go on to end the process.
    """

    def __init__(self, record: LogRecord, report: Report, said: deque[str]) -> None:
        """`said` also receives the errors that the hook logs."""
        self._record, self._report, self._said = record, report, said
        exception = exception_of(record) or {"traceback": "", "type": ""}
        self._name = exception["type"].rpartition(".")[2]
        self._traceback = exception["traceback"]
        self._line = ""
        self._taken: list[str] = []
        self._stream_hook: StreamHook | None = None
        self._is_reported = False
        said.clear()

    def run(self, hook: Callable[..., Any], *arguments: Any) -> None:
        try:
            observed_by(self.receive, hook, *arguments)
        finally:
            self.finish()

    def receive(self, hook: StreamHook, text: str) -> bool:
        self._said.append(text)
        if self._is_reported or hook.number != 2 or not job_console.is_console_fd(2):
            return False
        self._stream_hook, self._line = hook, self._line + text
        if not text.endswith("\n"):
            return True
        lines, self._line = self._line, ""
        if self._taken or self._begins_traceback(lines):
            self._taken.append(lines)
            if self._is_complete("".join(self._taken)):
                self.finish()
        else:
            hook.beneath(lines)
        return True

    def finish(self) -> None:
        if self._is_reported:
            return
        self._is_reported = True
        record = copy_of(crash_as_shown(self._record, "".join(self._said)))
        if self._taken:
            record.__dict__[WRITTEN] = True
        is_shown = observed_by(None, self._report, record)
        if self._stream_hook:
            self._stream_hook.beneath(self._line if is_shown else "".join([*self._taken, self._line]))

    def _begins_traceback(self, lines: str) -> bool:
        """One whose first exception was never raised has no header."""
        first = self._traceback.partition("\n")[0]
        return f"{HEADER}:" in lines or lines.startswith(_BEFORE_TRACEBACK) or first in lines

    def _is_complete(self, taken: str) -> bool:
        """Whether the text has got as far as the last line of the traceback, whatever it has masked."""
        (names, lines), (all_names, all_lines) = self._ending(taken), self._ending(self._traceback)
        return names >= all_names and lines >= all_lines

    def _ending(self, traceback: str) -> tuple[int, int]:
        """How many lines name the exception's type, as several may in a chain, and how many end the text."""
        lines = without_rank_prefix(strip_escapes(traceback)).splitlines()
        kinds = [line.lstrip(" |").partition(":")[0].rpartition(".")[2] for line in lines]
        named = [number for number, kind in enumerate(kinds) if kind == self._name]
        return len(named), len(lines) - max(named, default=0)


_BEFORE_TRACEBACK = ("Exception in thread ", "Exception ignored ")
"""How Python's own hooks for threads and finalizers begin."""
