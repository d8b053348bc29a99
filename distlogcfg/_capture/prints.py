"""Makes a record of each line that Python code writes to the job's console.

Its logger is `stdout` or `stderr`.

The record replaces the line in three cases: on stdout under `prints: log`, on both streams under `native:
log`, and for a rank's traceback on a text console. Otherwise the line stays as it is, and the record goes
only to the rank's file.
"""

from __future__ import annotations

import logging
import os
import sys
import threading
from time import monotonic, time
from typing import Any

from .._common.levels import lookup
from .._common.print_levels import PrintLevels
from .._common.spools import is_spool
from .._common.tracebacks import HEADER, is_last_line
from .._plan.plan import Plan
from .._records.content import own_record
from .._records.redaction.redactor import Redactor
from .._records.text import strip_escapes
from .._records.values import MAX_TEXT
from .._sinks.console_fd import descriptor, original_consoles
from .._sinks.emitter import Emitter
from .._sinks.job_console import StreamHook, job_console, observer
from .stock import Function

_DEBUGGERS = {"bdb", "pdb", "ipdb", "pudb", "code", "IPython.core.debugger"}
_HELPERS = {"write", "writelines", "write_with_callbacks"}
_PRINTERS = {"pprint", "traceback"}
_REDRAW_INTERVAL = 30.0
"""Seconds between the records of a line that is redrawn with `\\r`."""
Caller = tuple[str, int]


_MASK_CONTEXT = 200


class _Pending:
    """What one thread has printed that is not yet a record."""

    __slots__ = ("call", "caller", "filed", "is_shown", "line", "redraw_due", "traceback")

    def __init__(self, caller: Caller, is_shown: bool) -> None:
        self.caller, self.is_shown = caller, is_shown
        self.call = 0, 0
        """The frame and the instruction that wrote last. They show that two writes belong to one `print`."""
        self.line = ""
        self.traceback: list[str] = []
        self.filed = 0
        """How much of `line` is in the file already."""
        self.redraw_due = 0.0


class Prints:
    """Makes the records of one stream, stdout or stderr."""

    def __init__(self, emitter: Emitter, number: int) -> None:
        self._emitter, self._number, self._logger = emitter, number, ("stdout", "stderr")[number - 1]
        self._replaces_lines = self._replaces_tracebacks = self._copies_to_file = self._may_debug = (
            self._is_spooled
        ) = False
        self.forget()

    def reconfigure(self, plan: Plan) -> None:
        self._is_spooled = plan.logs_native and is_spool(self._number)
        # What the workers of a lone program print to a file may be its result, whatever else goes there.
        may_be_result = plan.identity.launcher is None and plan.identity.role != "main" and not os.isatty(1)
        self._replaces_lines = self._is_spooled or (
            plan.logs_prints and self._number == 1 and not may_be_result
        )
        console = self._emitter.outputs.console
        says_once = bool(console and console.is_text and plan.collapse and plan.identity.world_size != 1)
        shows_errors = lookup(plan.console, self._logger).value <= logging.ERROR
        self._replaces_tracebacks = (
            self._number == 2 and plan.identity.role != "launcher" and says_once and shows_errors
        )
        self._copies_to_file = bool(plan.run_dir) and plan.identity.role != "launcher"
        self._levels = PrintLevels(plan.trouble)
        self._redactor = None if plan.redact is None else Redactor(plan.redact)

    def forget(self) -> None:
        """Drops the unfinished lines. After a fork they are the parent's."""
        self._pending: dict[int, _Pending] = {}
        self._passing: dict[int, bool] = {}
        """The threads whose writes are left alone for now, each with whether it is inside `input()`."""

    def flush(self) -> None:
        while self._pending:
            pending = self._pending.popitem()[1]
            self._add(pending, "\n")
            self._log_traceback(pending)

    def receive(self, hook: StreamHook, text: str) -> bool:
        """Takes one write. Returns whether a record replaces it, so that the text must not be written."""
        if not (
            self._replaces_lines
            or self._replaces_tracebacks
            or self._copies_to_file
            or self._emitter.is_stale
        ):
            return False
        thread = threading.get_ident()
        if thread in self._passing:
            return self._passing[thread] and self._show_at_once(text)
        frame, pending = _caller(sys._getframe(2)), self._pending.get(thread)
        call = id(frame), frame.f_lasti
        try:
            self._passing[thread] = False  # a handler that prints must not come back here
            # `print` writes the end of its line apart, and all has been decided for its text.
            if text == "\n" and pending and pending.call == call:
                self._pending.pop(thread, None)
                self._end_line(pending, pending.line)
                pending.line, takes = "", not pending.is_shown
            elif self._is_in_debugger(frame):
                return self._show_at_once(text)
            elif (decided := self._replaces_now(text, pending)) is None:
                return False
            else:
                takes = decided
                pending = self._pending.pop(thread, None)
                pending = pending or _Pending((frame.f_code.co_filename, frame.f_lineno), not takes)
                pending.call = call
                self._add(pending, text)
                if (
                    self._is_spooled
                    and pending.line
                    and _would_be_out(hook, text, frame, sys._getframe(2).f_back)
                ):
                    self._log_part(pending)
            if pending.traceback:
                self._end_traceback(pending)
            if pending.line or pending.traceback:
                self._pending[thread] = pending
            return takes
        finally:
            self._passing.pop(thread, None)

    def _show_at_once(self, text: str) -> bool:
        """Writes a prompt or a debugger's text straight to the console, past the spool, for a person who is
        typing."""
        _, console = original_consoles.get(self._number, (0, None))
        if not (console and os.isatty(0) and job_console.is_console_fd(self._number)):
            return False
        descriptor(self._number).write(text.encode(errors="backslashreplace"))
        return True

    def _replaces_now(self, text: str, pending: _Pending | None) -> bool | None:
        """True if a record replaces this text, False if it only copies it, and None if no record is made."""
        self._emitter.current()
        if (self._replaces_lines or self._is_traceback(text, pending)) and job_console.may_take_prints(
            self._number
        ):
            return True
        if not (self._copies_to_file and observer.get() is None and job_console.is_console_fd(self._number)):
            return None
        if self._number == 1:
            self._emitter.begin(time())  # now, so that the start record does not land inside this line
        return False

    def _is_traceback(self, text: str, pending: _Pending | None) -> bool:
        """Whether the text begins or continues a printed traceback, such as Hydra's, that a record should
        replace."""
        if pending:
            return bool(pending.traceback) and not pending.is_shown
        is_start = text.startswith(f"{HEADER}:\n") and text.endswith("\n")
        return self._replaces_tracebacks and is_start and observer.get() is None

    def _is_in_debugger(self, frame: Any) -> bool:
        """Whether a debugger is on the stack.

        That search is slow, so it is made only after some sign of one.
        """
        self._may_debug = self._may_debug or frame.f_globals.get("__name__") in _DEBUGGERS
        if self._may_debug or sys.gettrace() or "pudb" in sys.modules:
            while frame is not None:
                if frame.f_globals.get("__name__") in _DEBUGGERS:
                    return True
                frame = frame.f_back
        return False

    def _add(self, pending: _Pending, text: str) -> None:
        if self._redactor and "PRIVATE KEY" in text:
            text = self._redactor.text(text)  # now, since it spans lines
        pending.line += text
        if "\n" in text or len(pending.line) > MAX_TEXT:
            *lines, pending.line = pending.line.split("\n")
            if len(pending.line) > MAX_TEXT:
                lines, pending.line = [*lines, pending.line], ""
            for line in lines:
                self._end_line(pending, line)

    def _end_line(self, pending: _Pending, line: str) -> None:
        is_out = self._is_spooled and 0 < len(line) == pending.filed
        pending.filed, plain = 0, strip_escapes(line)
        if pending.traceback or (HEADER in plain and "\\n" not in plain):
            pending.traceback.append(plain)
        elif line and not line.isspace():
            level = self._levels.of(plain)
            if not (is_out and level == logging.INFO):  # then its part was all of it
                self._log(pending, level, line.rstrip("\r"))

    def _end_traceback(self, pending: _Pending) -> None:
        """Logs a printed traceback if it is complete.

        It is called after a whole write, so that the rest of that write joins it.
        """
        has_exception = any(is_last_line(line) for line in pending.traceback[1:] if line)
        if has_exception or len(pending.traceback) > 2000:
            self._log_traceback(pending)

    def _log_traceback(self, pending: _Pending) -> None:
        text, pending.traceback = "\n".join(pending.traceback).rstrip(), []
        if text:
            self._log(pending, logging.ERROR, text)

    def _log(self, pending: _Pending, level: int, message: str) -> None:
        if pending.is_shown:
            self._emitter.write_to_file(own_record(self._logger, level, message, pending.caller))
        elif observer.get() or not self._emitter.emit_call(
            self._logger, level, message, (), None, pending.caller
        ):
            self._emitter.emit(own_record(self._logger, level, message, pending.caller))

    def flush_stream(self, original: Function) -> None:
        """The patch for the stream's `flush`. It records an unfinished line, in case the rest never comes."""
        original()
        pending = self._pending.get(threading.get_ident()) if self._copies_to_file else None
        # A tee flushes from its `write`, after each piece of each print.
        if pending and sys._getframe(2).f_code.co_name != "write":
            self._log_part(pending)

    def _log_part(self, pending: _Pending) -> None:
        before, part = pending.line[: pending.filed], pending.line[pending.filed :]
        is_redrawn = "\r" in pending.line or not any(map(str.isalnum, part))
        if not part.strip() or (is_redrawn and monotonic() < pending.redraw_due):
            return
        pending.filed, pending.redraw_due = len(pending.line), monotonic() + _REDRAW_INTERVAL
        part = self._redactor.continued(before[-200:], part) if self._redactor else part
        visible = part.rstrip("\r").rpartition("\r")[2]
        record = own_record(self._logger, logging.INFO, visible, pending.caller, partial=True)
        (self._emitter.emit if self._is_spooled else self._emitter.write_to_file)(record)

    def prompt(self, original: Function, *prompt: object) -> Any:
        """The patch for `input()`.

        The question shows on any rank, with whatever was printed to begin its line.
        """
        thread, self._may_debug = threading.get_ident(), True
        try:
            self._passing[thread] = True
            if (pending := self._pending.get(thread)) and pending.line and not pending.is_shown:
                sys.stdout.write(pending.line)
                pending.line = ""
            return original(*prompt)
        finally:
            self._passing.pop(thread, None)


def _would_be_out(hook: StreamHook, text: str, frame: Any, writer: Any) -> bool:
    """Whether an unfinished line would be on the console now without a profile, and no newline is about to
    follow.

    `print(..., end="")` ends with an empty write, and `tqdm.write` always goes on to write a newline.
    """
    if text and writer and writer.f_globals.get("__name__") == "tqdm.std":
        return False
    names = frame.f_code.co_names
    is_over = not text or ("write" in names and "print" not in names)
    return is_over and getattr(hook.stream, "write_through", False)


def _caller(frame: Any) -> Any:
    """The frame that called `print`, past the `write` methods and print helpers in between."""
    while frame.f_back and (frame.f_code.co_name in _HELPERS or frame.f_globals.get("__name__") in _PRINTERS):
        frame = frame.f_back
    return frame


class PrintMasks:
    """Masks secrets in the prints that stay on the console as plain text."""

    def __init__(self, redactor: Redactor | None) -> None:
        self._redactor = redactor
        self._begun = {1: "", 2: ""}
        """The end of each stream's unfinished line. `print("api_key:", key)` writes the name apart."""

    def receive(self, hook: StreamHook, text: str) -> bool:
        """If the text holds a secret, writes it masked and returns True."""
        redactor, before = self._redactor, self._begun[hook.number]
        self._begun[hook.number] = (whole := before + text)[-_MASK_CONTEXT:].rpartition("\n")[2]
        if not (redactor and redactor.finds(whole)):
            return False
        masked = redactor.continued(before, text)
        if masked == text or not job_console.is_console_fd(hook.number):
            return False
        hook.write_past_hook(masked)
        return True
