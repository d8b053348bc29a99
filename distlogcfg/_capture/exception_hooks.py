"""Takes what another exception hook prints, such as torch's or Sentry's. What it masks stays masked."""

from __future__ import annotations

import re
from collections.abc import Callable
from logging import LogRecord

from .._common.tracebacks import HEADER, exception_from_text, is_last_line, without_rank_prefix
from .._records.content import copy_of, exception_of
from .._records.text import contains_lines, strip_escapes
from .._sinks.emitter import Emitter
from .._sinks.job_console import StreamHook, job_console, observed_by, observer
from .comparison import shows_record
from .observation import Observation

_BANNER = re.compile(r"Exception in thread .*:\n|Exception ignored ")
"""What Python's own hooks for threads and finalizers print before the traceback."""


class ObservedCrash(Observation):
    """Takes the traceback that a hook prints on stderr, and reports the crash in its place.

    What the hook prints before and after the traceback is left alone, since it may ask a question or end the
    process. The record is compared with all of that, which the emitter keeps in `output_since_crash`.
    """

    def __init__(self, crash: LogRecord, emitter: Emitter, report: Callable[[LogRecord], bool]) -> None:
        """`report` gives the profile the crash's record, and returns whether a console showed it."""
        super().__init__(_traceback_of(crash))
        self._crash, self._output_since_crash, self._report = crash, emitter.output_since_crash, report
        self._traceback = self.record.exc_text or ""
        self._stderr: StreamHook | None = None
        self._output_since_crash.clear()

    def take(self, hook: StreamHook, text: str) -> bool:
        if hook.number != 2 or not job_console.is_console_fd(2):
            return False
        if self.is_emitted:  # this is the first write after the traceback, and the last that we look at
            observer.set(None)
            return text == "\n"  # from `print(traceback)`, it would be an empty line on the console
        self._stderr, self.text = hook, self.text + text
        if text.endswith("\n") and not self._has_begun():
            self._output_since_crash.append(self.text)
            hook.write_past_hook(self.text)
            self.text = ""
        return True

    def _has_begun(self) -> bool:
        """Whether the text has reached the traceback.

        That has no header if its first exception was never raised.
        """
        first_line = self._traceback.partition("\n")[0]
        return f"{HEADER}:" in self.text or first_line in self.text or bool(_BANNER.match(self.text))

    def is_complete(self, is_from_logging: bool) -> bool:
        """Whether the text has reached the traceback's last line, or a masked line in that one's place."""
        text, traceback = without_rank_prefix(strip_escapes(self.text)).rstrip(), self._traceback
        last_line, real_last_line = text.rpartition("\n")[2], traceback.rpartition("\n")[2]
        if last_line == real_last_line and text.count(last_line) >= traceback.count(last_line):
            return True
        is_in_last_exception = text.count(HEADER) >= traceback.count(HEADER)
        return is_in_last_exception and is_last_line(last_line) and last_line not in traceback

    def emit(self) -> None:
        crash = crash_as_shown(self._crash, "".join([*self._output_since_crash, self.text]))
        if not observed_by(None, self._report, crash) and self._stderr:
            self._stderr.write_past_hook(self.text)


def crash_as_shown(crash: LogRecord, text: str) -> LogRecord:
    """Returns as much of a crash's record as the hook's text shows.

    If the hook printed nothing, that is all of it.
    """
    exception, text = exception_of(crash), without_rank_prefix(strip_escapes(text)).strip()
    if not (exception and text) or shows_record(text, _traceback_of(crash)):
        return crash
    message, reason = crash.getMessage(), exception["message"].partition("\n")[0]
    shown = exception_from_text(text)
    if not contains_lines(text, reason):
        message = message.replace(reason, shown["message"].partition("\n")[0], 1)
    if HEADER not in text and shown["type"] != exception["type"]:
        text = f"{exception['type']}: {text}"
    return copy_of(crash, msg=message, exc_info=None, exc_text=text)


def _traceback_of(crash: LogRecord) -> LogRecord:
    """The part of a crash's record that a hook could show. Its message is our own wording."""
    exception = exception_of(crash) or {"traceback": None}
    return copy_of(crash, msg="", exc_info=None, exc_text=exception["traceback"])
