"""The handler that writes records to the job's console."""

import logging
import sys
from typing import NamedTuple

from .._records.content import REPEATED, copy_of, is_vital
from .._records.text_formatter import StockFormatter, TextFormatter
from .._system.signals import unless_from_signal
from .console_fd import descriptor
from .dedup.failure_dedup import FailureDedup
from .dedup.line_dedup import LineDedup
from .job_console import job_console
from .sink import Sink

_NAMES = {1: "stdout", 2: "stderr"}


class Dedup(NamedTuple):
    lines: LineDedup
    failures: FailureDedup


class ConsoleHandler(Sink):
    """Writes each record to stderr or stdout, in one piece.

    Under a profile it bypasses any tee that the program has put in the stream's place. The tee sees what the
    program's own handlers write.
    """

    is_console = True

    def __init__(
        self, *, stream: str = "stderr", collapse: float = 0, base_formatter: logging.Formatter | None = None
    ) -> None:
        super().__init__(stream, base_formatter)
        self.formatter = StockFormatter()
        self._number = {"stdout": 1, "stderr": 2}[stream]
        self.dedup: Dedup | None = None
        if collapse:
            self.dedup = Dedup(LineDedup(collapse, self._show), FailureDedup(collapse, self._show))

    @property
    def is_text(self) -> bool:
        """Whether a person reads it."""
        return isinstance(self.formatter, TextFormatter)

    def number(self) -> int | None:
        """The descriptor to write to.

        If stdout is somebody's data it is stderr, and if that is data too it is None.
        """
        if job_console.is_console_fd(self._number, True):
            return self._number
        return 2 if self._number == 1 and job_console.is_console_fd(2) else None

    def take(self, record: logging.LogRecord) -> bool:
        return self.number() is not None and super().take(record)

    def emit(self, record: logging.LogRecord) -> None:
        if self.dedup and self.is_text and self.dedup.failures.take(record):
            return
        repeated = self.dedup.lines.admit(record) if self.dedup and not is_vital(record) else 0
        if repeated is not None:
            self._show(record, repeated)

    def _show(self, record: logging.LogRecord, repeated: int) -> None:
        try:
            line = self.format(copy_of(record, **{REPEATED: repeated}) if repeated else record) + "\n"
            if (number := self.number()) is not None:
                self._write(number, line)
        except unless_from_signal(Exception) as error:
            self.outage.failed(error)
        else:
            if self.outage.dropped:
                self.outage.ended()

    def is_unwrapped(self) -> bool:
        """Whether a line can go straight to stderr."""
        return self._number == 2 and job_console.is_unwrapped(sys.stderr)

    def append(self, line: bytes) -> None:
        """Writes a finished line, for the fast path. Call it only while `is_unwrapped` holds."""
        try:
            descriptor(2).write(line)
        except unless_from_signal(Exception) as error:
            self.outage.failed(error)
        else:
            if self.outage.dropped:
                self.outage.ended()

    def _write(self, number: int, line: str) -> None:
        stream, original = getattr(sys, _NAMES[number]), getattr(sys, f"__{_NAMES[number]}__")
        if stream is None and original is None:
            return  # the process started without it, so the number may now be someone's file
        if not job_console.hooks and job_console.is_wrapper(stream):
            stream.write(line)  # with no profile applied, this is a handler of the program's
            stream.flush()
            return
        end = job_console.hooks.get(id(stream)) or job_console.hooks.get(id(original))
        if end and not end.is_direct:
            end.write_past_hook(line)
            end.stream.flush()
        else:
            if number == 1 and end and not end.stream.closed:
                end.stream.flush()  # earlier prints come first
            descriptor(number).write(line.encode("utf-8", "backslashreplace"))

    def flush(self) -> None:
        """Writes the counts of repeats that are still held back."""
        if self.dedup:
            self.dedup.lines.flush()
            self.dedup.failures.flush()
