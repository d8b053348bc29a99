"""The handler that writes the file of one rank and its workers."""

import json
import logging
import os
import threading
from collections.abc import Callable

from .._common.tracebacks import HEADER
from .._records.content import (
    EVENT,
    RESERVED,
    STANDARD,
    copy_of,
    event_name,
    exception_of,
    is_vital,
    message_of,
)
from .._records.text import contains_lines, readable
from .._system import paths
from .._system.descriptors import is_open_on, is_ours, open_for_append
from .._system.signals import quietly, unless_from_signal
from . import rotation
from .fd_writer import Writer
from .sink import Sink

_CHECK_INTERVAL = 1.0
"""Seconds between checks that the file is still there."""


class RankFileHandler(Sink):
    """Appends each record to the rank's file with one `write`.

    So a record whose call has returned survives SIGKILL, and the processes of a rank share the file without a
    lock. It opens the file at the first record, and again if the file is deleted or rotated away. With
    `max_size`, in bytes, a file that is full becomes the older of two parts.
    """

    def __init__(
        self, *, filename: str, max_size: int = 0, base_formatter: logging.Formatter | None = None
    ) -> None:
        super().__init__(filename, base_formatter)
        self.on_new_file: Callable[[], object] = lambda: None
        self.on_check: Callable[[], object] = lambda: None
        """Called about once a second while records come."""
        self._path, self._max_size = filename, max_size
        self._open: dict[str, int] = {}
        """Holds the descriptor.

        It is a dict so that, if two threads open the file at once, `setdefault` picks one.
        """
        self._writer = Writer()
        self._rotating = threading.RLock()
        """Keeps a thread from closing a full file under another's write."""
        self._checked_at, self._size = 0.0, 0
        self._is_released = False

    def _at_fork_reinit(self) -> None:
        """Makes new locks in a forked child, where those that another thread held would stay taken.

        logging calls this.
        """
        super()._at_fork_reinit()  # type: ignore[misc]
        self._rotating = threading.RLock()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except unless_from_signal(Exception) as error:
            self.outage.failed(error)
        else:
            is_start = event_name(record) == "start"
            self.append(f"{line}\n".encode(), record.created, is_vital(record), is_start)

    def append(self, line: bytes, now: float, must_check: bool = False, is_start: bool = False) -> None:
        try:
            if must_check or not 0.0 <= now - self._checked_at < _CHECK_INTERVAL:
                self._check(now)
            if self._max_size:
                self._write_within_size(line, is_start)
            else:
                descriptor = self._open.get("file")
                self._writer.write(descriptor if descriptor and is_ours(descriptor) else self._reopen(), line)
        except unless_from_signal(Exception) as error:
            if is_start:
                self._writer.rest += line  # readers need it, so it waits for the next write that works
            else:
                self.outage.failed(error)
        else:
            if self.outage.dropped:
                self.outage.ended()
        if self._is_released:
            self.release_file()

    def _write_within_size(self, line: bytes, is_start: bool) -> None:
        with self._rotating:
            descriptor = self._open.get("file")
            descriptor = descriptor if descriptor and is_ours(descriptor) else self._reopen()
            if self._is_full(descriptor):
                with quietly(OSError):  # then it goes on growing
                    rotation.rotate(self._path, descriptor)
                self._size = 0
                self._close()
                descriptor = self._reopen()
            if is_start:
                rotation.keep_start(self._path, line)
            self._writer.write(descriptor, line)

    def _is_full(self, descriptor: int) -> bool:
        return bool(self._max_size) and os.lseek(descriptor, 0, os.SEEK_END) >= self._max_size

    def _format_their_way(self, record: logging.LogRecord, base: logging.Formatter) -> str:
        """Formats a record with the profile's own formatter, and keeps the line JSON.

        That formatter's text becomes the message. If its text is JSON, the keys become the fields.
        """
        without_traceback = copy_of(record, exc_info=None, exc_text=None, stack_info=None)
        line, copy = self._format_with_their_formatter(without_traceback), copy_of(record)
        if exception := exception_of(record):
            shown = self._format_with_their_formatter(
                copy_of(without_traceback, msg=exception["traceback"], args=())
            )
            if not contains_lines(readable(shown), exception["traceback"]) and HEADER in shown:
                copy.exc_info, copy.exc_text = None, (plain := readable(shown))[plain.index(HEADER) :]
        data = json.loads(line) if line.startswith("{") and line != readable(line) else {}
        copy.__dict__.update({key: value for key, value in data.items() if key not in STANDARD | RESERVED})
        is_masked = not contains_lines(readable(line), message_of(record))
        if not isinstance(record.msg, dict) and (is_masked or not (data or EVENT in record.__dict__)):
            copy.msg, copy.args = data.get("message") or data.get("msg") or line, ()
        return base.format(copy)

    def check_shared(self) -> None:
        """Raises `OneWriterOnly` if the file is open here, and the rank's children could not open it too."""
        if self._open:
            paths.check_shared(self._path)

    def release_file(self) -> None:
        """Closes the file. `close` does not, because anyone's dictConfig calls that."""
        self._is_released = True
        self._close()

    def _check(self, now: float) -> None:
        self._checked_at, descriptor = now, self._open.get("file")
        self.on_check()
        if descriptor and is_ours(descriptor) and not self._is_full(descriptor):
            size = self._size
            self._size = os.fstat(descriptor).st_size if is_open_on(descriptor, self._path) else -1
            if self._size < size:  # it is gone, or logrotate's copytruncate has emptied it
                self._size = 0
                self._close()
                self.on_new_file()

    def _reopen(self) -> int:
        if (known := self._open.get("file")) and not is_ours(known):
            self._open.pop("file", None)
        opened = open_for_append(self._path)
        descriptor = self._open.setdefault("file", opened)
        if descriptor != opened:
            os.close(opened)
        return descriptor

    def _close(self) -> None:
        descriptor = self._open.pop("file", None)
        if descriptor and is_ours(descriptor):
            os.close(descriptor)

    def __del__(self) -> None:
        try:
            self._close()
        except Exception:
            pass  # Python is shutting down
