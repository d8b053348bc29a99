"""The console."""

import io
import logging
import sys
import threading
from typing import Any

from .._records.content import Said, said
from .._records.formatter import JsonFormatter
from .descriptor import descriptor
from .handler import Sink
from .repeats import Repeats
from .streams import leads_to_console

_NUMBERS = {"stdout": 1, "stderr": 2}


class ConsoleHandler(Sink):
    """Writes each record to the descriptor in one piece.

    Where the program has replaced the stream or its `write` (a notebook, a tee, wandb's capture),
    the line goes through the replacement, which would otherwise miss it.
    """

    def __init__(self, *, stream: str = "stderr", collapse: float = 0) -> None:
        super().__init__(stream)
        self._stream_name, self._number = stream, _NUMBERS[stream]
        self._original = getattr(sys, f"__{stream}__")
        self.repeats = Repeats(collapse, self._show) if collapse else None
        self.bypass: object = None
        """A replacement stream that must not be used."""
        self._passing: dict[int, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        try:
            formatter, repeats = self.formatter, self.repeats
            if repeats and isinstance(formatter, JsonFormatter):
                content = formatter._content(record)
                repeated = repeats.admit(record, content[0], content[1])
                if repeated is None:
                    return
                self._write(formatter._line(record, content, repeated) + "\n", record)
            else:
                self._write(self.format(record) + "\n", record)
        except Exception as error:
            self.outage.failed(error)
        else:
            if self.outage.dropped:
                self.outage.ended()

    def _show(self, record: logging.LogRecord, content: Said, repeated: int) -> None:
        try:
            assert isinstance(self.formatter, JsonFormatter)
            self._write(self.formatter._line(record, content, repeated) + "\n", record)
        except Exception as error:
            self.outage.failed(error)

    def _write(self, line: str, record: logging.LogRecord) -> None:
        stream = getattr(sys, self._stream_name)
        if self._number == 1:
            stream = getattr(stream, "_distlog_stream", stream)  # below the one that logs prints
        if self._original is None and stream is None:
            return  # the process started without it, so the number may now be someone's file
        if stream is not self._original or "write" in stream.__dict__:
            if stream is not self.bypass and self._pass_through(stream, line, record):
                return
        elif self._number == 1 and not stream.closed:
            stream.flush()  # earlier prints come first
        descriptor(self._number).write(line.encode())

    def _pass_through(self, stream: Any, line: str, record: logging.LogRecord) -> bool:
        """Returns whether the line is dealt with."""
        thread = threading.get_ident()
        if thread in self._passing:
            # A stream that logs what it is given would loop. Its echo is dropped, and it is not used again.
            is_echo = said(record)[0].strip() in self._passing[thread]
            if is_echo:
                self.bypass = stream
            return is_echo
        self._passing[thread] = line
        try:
            if descriptor(self._number).is_terminal:
                descriptor(self._number).write(b"")  # erases a progress bar, if one is up
            stream.write(line)
            stream.flush()
        except Exception:
            return False
        finally:
            del self._passing[thread]
        # A stream that leads to a file, to nowhere or to a hidden logger must not swallow a failure.
        is_routine = record.levelno < (logging.ERROR if isinstance(stream, io.IOBase) else logging.WARNING)
        return stream is not self.bypass and (is_routine or leads_to_console(stream))

    def flush(self) -> None:
        """Writes the counts of repeats that are still held back."""
        if self.repeats:
            self.repeats.flush()
