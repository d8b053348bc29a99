"""The console."""

import logging
import sys
from typing import Any

from .._records.content import REPEATED, WRITTEN, copy_of
from .._records.text import holds, strip_escapes
from .._records.text_formatter import StockFormatter
from .._signals import unless_from_signal
from .handler import Sink
from .job_console import StreamHook, is_writing, job_console, observed_by, observer
from .repeats import Repeats
from .shared_fd import descriptor
from .streams import is_capture

_NAMES = {1: "stdout", 2: "stderr"}


class Offer:
    """Sees what becomes of a line that is given to a tee. What the tee logs meanwhile is dropped."""

    def __init__(self) -> None:
        self.arrived = ""

    def __call__(self, hook: StreamHook, text: str) -> bool:
        self.arrived += text
        return True


class ConsoleHandler(Sink):
    """Writes each record to the descriptor in one piece.

    Where the program has put a tee in the stream's place, as wandb does, the tee gets the line too, unless
    one of the program's handlers has given it the record already.
    """

    is_console = True

    def __init__(
        self, *, stream: str = "stderr", collapse: float = 0, base_formatter: logging.Formatter | None = None
    ) -> None:
        super().__init__(stream, base_formatter)
        self.formatter = StockFormatter()
        self._number = {"stdout": 1, "stderr": 2}[stream]
        self.repeats = Repeats(collapse, self._show) if collapse else None

    def number(self) -> int | None:
        """Its descriptor. Where stdout is somebody's data it is stderr, and where that is too there is
        none."""
        if job_console.is_console_fd(self._number, True):
            return self._number
        return 2 if self._number == 1 and job_console.is_console_fd(2) else None

    def take(self, record: logging.LogRecord) -> bool:
        return self.number() is not None and super().take(record)

    def emit(self, record: logging.LogRecord) -> None:
        repeated = self.repeats.admit(record) if self.repeats else 0
        if repeated is not None:
            self._show(record, repeated)

    def _show(self, record: logging.LogRecord, repeated: int) -> None:
        try:
            line = self.format(copy_of(record, **{REPEATED: repeated}) if repeated else record) + "\n"
            if (number := self.number()) is not None:
                self._write(number, line, is_for_tee=WRITTEN not in record.__dict__)
        except unless_from_signal(Exception) as error:
            self.outage.failed(error)
        else:
            if self.outage.dropped:
                self.outage.ended()

    def is_unwrapped(self) -> bool:
        """Whether a line can go straight to stderr."""
        return self._number == 2 and job_console.is_unwrapped(sys.stderr)

    def append(self, line: bytes) -> None:
        """Writes a finished line, with no record. While it `is_unwrapped`."""
        try:
            descriptor(2).write(line)
        except unless_from_signal(Exception) as error:
            self.outage.failed(error)
        else:
            if self.outage.dropped:
                self.outage.ended()

    def _write(self, number: int, line: str, is_for_tee: bool) -> None:
        stream, original = getattr(sys, _NAMES[number]), getattr(sys, f"__{_NAMES[number]}__")
        if stream is None and original is None:
            return  # the process started without it, so the number may now be someone's file
        hook = job_console.hooks.get(id(stream))
        if is_for_tee and is_wrapper(stream, number):
            arrived = offer_to(stream, line, number)
            if not job_console.hooks:
                return  # with no profile applied, nothing has stopped it on its way
            if arrived and not holds(strip_escapes(arrived), strip_escapes(line)):
                line = arrived  # the wrapper has masked something
        end = hook or job_console.hooks.get(id(original))
        if end and not end.is_direct:
            end.beneath(line)
            end.stream.flush()
        elif line:
            if number == 1 and end and not end.stream.closed:
                end.stream.flush()  # earlier prints come first
            descriptor(number).write(line.encode("utf-8", "backslashreplace"))

    def flush(self) -> None:
        """Writes the counts of repeats that are still held back."""
        if self.repeats:
            self.repeats.flush()


def is_wrapper(stream: Any, number: int) -> bool:
    """Whether the program's own code, such as a tee, stands in the place of stdout (1) or stderr (2)."""
    if hook := job_console.hooks.get(id(stream)):
        return not hook.is_on_top
    return (
        stream is not None and stream is not getattr(sys, f"__{_NAMES[number]}__") and not is_capture(stream)
    )


def offer_to(wrapper: Any, line: str, number: int) -> str:
    """Writes a line to a wrapper, and takes what it passes on to the console. Empty if that is nothing."""
    if is_writing.get() or isinstance(observer.get(), Offer):
        return ""  # the wrapper is running already, and may hold a lock
    offer = Offer()
    try:
        if descriptor(number).is_terminal:
            descriptor(number).write(b"")  # erases a progress bar, if one is up
        observed_by(offer, wrapper.write, line)
        observed_by(offer, wrapper.flush)
    except unless_from_signal(Exception):
        return ""
    return offer.arrived
