"""`prints: log`: each printed line becomes a record of logger `stdout`."""

from __future__ import annotations

import builtins
import logging
import re
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any

from .._levels import parse_level
from .._records.content import own_record
from .._records.values import MAX_TEXT
from .job_console import FileId, file_id
from .patches import Patches

_DEBUGGERS = {"bdb", "pdb", "ipdb", "pudb", "code"}
_TRACEBACK = "Traceback (most recent call last)"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LEVEL = re.compile(r"(?:^|\[|\| | - )(WARNING|ERROR|CRITICAL|FATAL) *(?:[:\]|]| - )")
"""As a logger that prints for itself writes it, such as loguru."""
_GROUP_END = "    +------------------------------------"
Caller = tuple[str, int]


class _Pending:
    """What one thread has printed that is not yet a record."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        self.line = ""
        self.traceback: list[str] = []


class PrintLog:
    """Stands in for sys.stdout. All but writing text is the real stream's."""

    def __init__(self, stream: Any) -> None:
        self._distlog_stream = stream
        self._console: FileId | None = None
        self._deliver: Callable[[logging.LogRecord], object] | None = None
        self._pending: dict[int, _Pending] = {}
        self._passing: set[int] = set()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._distlog_stream, name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Programs check for a TextIOWrapper before they call `reconfigure`."""
        return type(self._distlog_stream)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        """dill and cloudpickle can pickle the real one, and datasets relies on that."""
        return _stdout, ()

    def __enter__(self) -> PrintLog:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def write(self, text: str) -> int:
        thread, frame = threading.get_ident(), sys._getframe().f_back
        if (
            self._deliver is None
            or not isinstance(text, str)
            or thread in self._passing
            or file_id(1) != self._console  # redirected since, with dup2
            or _in_debugger(frame)
        ):
            return self._distlog_stream.write(text)  # type: ignore[no-any-return]
        self._passing.add(thread)  # a handler that prints must not come back here
        try:
            pending = self._pending.pop(thread, None)
            self._take(pending or _Pending(_caller(frame)), text, thread)
        finally:
            self._passing.discard(thread)
        return len(text)

    def _take(self, pending: _Pending, text: str, thread: int) -> None:
        *lines, pending.line = (pending.line + text).split("\n")
        if len(pending.line) > MAX_TEXT:
            lines, pending.line = [*lines, pending.line], ""
        for line in lines:
            plain = _COLOUR.sub("", line) if "\x1b" in line else line
            if pending.traceback or (_TRACEBACK in plain and "\\n" not in plain):
                pending.traceback.append(plain)
            elif line.strip():
                self._log(_level_of(plain), line.rstrip("\r"), pending.caller)
        # A traceback ends with a line that is not indented. All that came in the same write is its too.
        last = next((line for line in reversed(pending.traceback[1:]) if line), " ")
        ends = last == _GROUP_END or not (last.startswith(" ") or _TRACEBACK in last)
        if ends or len(pending.traceback) > 2000:
            self._log_traceback(pending)
        if pending.line or pending.traceback:
            self._pending[thread] = pending

    def _log_traceback(self, pending: _Pending) -> None:
        text, pending.traceback = "\n".join(pending.traceback).rstrip(), []
        self._log(logging.ERROR, text, pending.caller)

    def _log(self, level: int, message: str, caller: Caller) -> None:
        if self._deliver:
            self._deliver(own_record("stdout", level, message, caller))

    def _finish_lines(self) -> None:
        while self._pending:
            pending = self._pending.popitem()[1]
            self._take(pending, "\n", 0)
            if self._pending.pop(0, None):
                self._log_traceback(pending)

    def _prompt(self, original: Callable[..., str], *prompt: object) -> str:
        """A question must be seen, on any rank, with whatever was printed to begin its line."""
        thread = threading.get_ident()
        self._passing.add(thread)
        try:
            if (pending := self._pending.get(thread)) and pending.line:
                self._distlog_stream.write(pending.line)
                pending.line = ""
            return original(*prompt)
        finally:
            self._passing.discard(thread)


class Prints:
    """Puts the stand-in in place, and takes it out again."""

    def __init__(self) -> None:
        self._log: PrintLog | None = None
        self._patches = Patches()

    def start(self, console: FileId, deliver: Callable[[logging.LogRecord], object]) -> None:
        if self._log is None:
            if sys.stdout is None or sys.stdout is not sys.__stdout__:
                return  # the program's own stream
            sys.stdout = self._log = PrintLog(sys.stdout)
        self._log._console, self._log._deliver = console, deliver
        self._patches.undo()
        self._patches.wrap(builtins, "input", self._log._prompt)

    def finish_lines(self) -> None:
        if self._log:
            self._log._finish_lines()

    def forget_lines(self) -> None:
        """In a forked child, the unfinished lines are the parent's."""
        if self._log:
            self._log._pending, self._log._passing = {}, set()

    def stop(self) -> None:
        """Someone may have wrapped the stand-in or kept a reference, so it turns transparent too."""
        self.finish_lines()
        self._patches.undo()
        if self._log:
            self._log._deliver = None
            if sys.stdout is self._log and "write" not in vars(self._log):
                sys.stdout, self._log = self._log._distlog_stream, None


def _level_of(line: str) -> int:
    if _TRACEBACK in line:
        return logging.ERROR  # a whole one, inside a repr
    stated = _LEVEL.search(line, 0, 100)
    return parse_level(stated[1]) if stated else logging.INFO


def _stdout() -> object:
    return sys.stdout


def _in_debugger(frame: Any) -> bool:
    while frame is not None:
        if frame.f_globals.get("__name__") in _DEBUGGERS:
            return True
        frame = frame.f_back
    return False


def _caller(frame: Any) -> Caller:
    """Whoever called `print`, past the `write` methods and print helpers in between."""
    while (
        frame
        and frame.f_back
        and (
            frame.f_code.co_name in ("write", "writelines", "write_with_callbacks")
            or frame.f_globals.get("__name__") in ("pprint", "traceback")
        )
    ):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("stdout", 0)
