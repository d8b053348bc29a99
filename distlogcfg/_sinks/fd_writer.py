"""Writes lines to a descriptor, unbuffered, and keeps count of those that it cannot."""

import os
import select
from collections.abc import Callable
from time import monotonic

from .._system.signals import unless_from_signal

_WAIT_FOR_ROOM = 1.0
"""Seconds to wait, once, for a non-blocking descriptor that is full."""
_NOTICE_INTERVAL = 60.0


class Outage:
    """Counts the records that a sink has dropped, and reports when it fails and when it works again."""

    def __init__(self) -> None:
        self.dropped = 0
        self.report: Callable[[str, Exception | None, int], None] = lambda state, error, dropped: None
        self._reported_at = -_NOTICE_INTERVAL
        self._is_ending = False

    def failed(self, error: Exception) -> None:
        if self._is_ending:
            self._is_ending = False  # the notice itself failed, so the outage goes on
            return
        self.dropped += 1
        if self.dropped == 1 and monotonic() - self._reported_at >= _NOTICE_INTERVAL:
            self._reported_at = monotonic()
            self.report("failed", error, 1)

    def ended(self) -> None:
        """Call after a write that worked, if `dropped` is not 0."""
        if self._is_ending:
            return
        self._is_ending = True
        self.report("resumed", None, self.dropped)
        if self._is_ending:
            self.dropped, self._is_ending = 0, False


class Writer:
    def __init__(self) -> None:
        self.rest = b""
        """The end of a line that was cut short. It goes out first, so that the line is whole."""
        self._is_full = False

    def write(self, descriptor: int, line: bytes) -> None:
        """Writes a line, after the rest of any earlier one.

        Raises `OSError` if none of this line was written.
        """
        if self.rest:
            rest, self.rest = self.rest, b""
            try:
                self._drain(descriptor, rest, 0)
            except unless_from_signal(OSError):
                self.rest = self.rest or rest
                raise
            if self.rest:
                raise OSError("the line before is not yet whole")
        try:
            done = os.write(descriptor, line)
        except BlockingIOError:
            done = 0
        if done < len(line):
            self._drain(descriptor, line, done)

    def _drain(self, descriptor: int, data: bytes, done: int) -> None:
        try:
            while done < len(data):
                try:
                    done += os.write(descriptor, data[done:])
                    self._is_full = False
                except BlockingIOError:
                    self._is_full = not has_room(descriptor, 0 if self._is_full else _WAIT_FOR_ROOM)
                    if self._is_full:
                        raise
        except unless_from_signal(OSError):
            if not done:
                raise
        finally:
            if done:
                self.rest = data[done:]


def has_room(descriptor: int, seconds: float) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return bool(poll.poll(seconds * 1000))
