"""Flushes stdout after each line. In Python's buffer a print is late in a batch log, and lost in a kill.

Python's own line buffering would harm the program in two ways, so this does the flushing itself:

- A signal handler can run while the binary buffer is being flushed. If it prints too, the program gets
  "RuntimeError: reentrant call". So that buffer is bypassed, as under `python -u`.
- A full disk or a closed pipe would raise at the first print. So what cannot be written goes back into the
  buffer, and from then on Python buffers as ever. The error comes no earlier than it would without us.
"""

from __future__ import annotations

import io
import os
from collections.abc import Callable
from typing import Any

from .._system.signals import quietly, unless_from_signal

Write = Callable[[str], Any]


def buffer_by_lines(stream: Any, write: Write) -> LineBuffering | None:
    """Turns line buffering on. None if the stream is not Python's usual one, or does not hold lines back."""
    with quietly(AttributeError, OSError, ValueError, RuntimeError):
        is_usual = type(stream.buffer) is io.BufferedWriter and "write" not in vars(stream.buffer)
        if is_usual and not (stream.line_buffering or stream.write_through):
            stream.flush()  # or later lines would pass what is in the buffer
            return LineBuffering(stream, write)
    return None


class LineBuffering:
    """Its `write` is to be called in the place of the stream's own."""

    def __init__(self, stream: Any, write: Write) -> None:
        self._stream, self._buffer, self.stream_write, self._is_on = stream, stream.buffer, write, True
        self._os_write = os.write  # it is still called while Python clears its modules
        self._flush = io.TextIOWrapper.flush  # not the stream's, which takes a flush to be the program's
        self._buffer.write = self._write_unbuffered

    def turn_off(self) -> None:
        self._is_on = False
        if vars(self._buffer).get("write") == self._write_unbuffered:
            del self._buffer.write

    def write(self, text: str, /) -> Any:
        count = self.stream_write(text)
        if self._is_on and ("\n" in text or "\r" in text):
            try:
                self._flush(self._stream)
            except unless_from_signal(OSError):
                pass  # the program did not ask for this flush
        return count

    def _write_unbuffered(self, data: Any, /) -> int:
        """The patch for the `write` of the stream's binary buffer."""
        view = memoryview(data)
        whole = view.cast("B") if view.nbytes else b""
        number, done = self._buffer.fileno(), 0
        try:
            while done < len(whole):
                done += self._os_write(number, whole[done:])
            return done
        except unless_from_signal(OSError):
            self.turn_off()
        return done + io.BufferedWriter.write(self._buffer, whole[done:])
