"""Gets each print out when its line ends. In Python's buffer it is late in a batch log, and lost in a kill.

Line buffering alone is not safe. A signal handler can run while the binary buffer is being flushed, and if it
prints too, the program gets "RuntimeError: reentrant call". So that buffer is bypassed, as under `python -u`.
"""

from __future__ import annotations

import io
import os
import sys
from typing import Any

from .._signals import quietly


class LineBuffering:
    def __init__(self) -> None:
        self._changed: tuple[Any, Any] | None = None
        """The text stream and its buffer."""

    def turn_on(self) -> None:
        stream: Any = sys.__stdout__
        with quietly(AttributeError, OSError, ValueError, RuntimeError):
            if self._changed or stream.line_buffering or stream.write_through:
                return
            buffer = stream.buffer
            stream.reconfigure(line_buffering=True)
            self._changed = stream, buffer
            if type(buffer) is io.BufferedWriter:
                vars(buffer).setdefault("write", _Unbuffered(buffer))

    def turn_off(self) -> None:
        changed, self._changed = self._changed, None
        if changed:
            stream, buffer = changed
            if isinstance(vars(buffer).get("write"), _Unbuffered):
                del buffer.write
            with quietly(OSError, ValueError, RuntimeError):
                stream.reconfigure(line_buffering=False)


class _Unbuffered:
    """Stands in for the `write` of stdout's buffer."""

    def __init__(self, buffer: io.BufferedWriter) -> None:
        self._buffer = buffer
        self._write = os.write  # it is still called while Python clears its modules

    def __call__(self, data: Any, /) -> int:
        view = memoryview(data)
        whole = view.cast("B") if view.nbytes else b""
        number, done = self._buffer.fileno(), 0
        while done < len(whole):
            done += self._write(number, whole[done:])
        return done
