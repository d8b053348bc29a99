"""Hides tqdm's bars, draws them clear of records on a terminal, or turns them into records.

A bar gets a stream of ours and otherwise runs as ever, so code that reads `bar.n` keeps working.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from .._plan.plan import Plan
from .._records.content import own_record
from .._sinks.console_fd import descriptor
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .._sinks.stream_kinds import is_notebook, is_watched, number_of
from .._system.signals import quietly
from .stock import Function

INTERVAL = 30.0
"""Seconds between the records of one bar."""
_FILE_POSITION, _DISABLE_POSITION = 4, 10
"""Where `file` and `disable` stand among tqdm's arguments."""


class Hidden:
    """A stream that takes a bar's drawing and does nothing with it."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __eq__(self, other: object) -> bool:
        """tqdm fits a bar to the terminal only if its stream is sys.stderr or sys.stdout."""
        return other is self or other is self._stream

    def __hash__(self) -> int:
        return id(self._stream)

    def write(self, text: str) -> None:
        pass

    def flush(self) -> None:
        pass

    def display(self, bar: Any, draw: Callable[[], Any]) -> Any:
        return False

    def closed_bar(self, bar: Any) -> None:
        pass


def _position(label: str, n: float, total: float | None) -> str:
    label, count = label.strip().rstrip(":"), f"{n}/{total}" if total else str(n)
    return f"{label}: {count}" if label else count


def note_position(
    emitter: Emitter, bar: object, stream: Any, label: str, n: float, total: float | None, is_open: bool
) -> None:
    """Keeps where a bar stands, in case the job fails. `bar` is any key for it."""
    if job_console.is_wrapper(stream):
        label = ""  # the wrapper might mask it
    is_complete = total is not None and n >= total
    emitter.bars.note(emitter.plan, bar, None if is_complete else _position(label, n, total), is_open)


class Reporter:
    """Makes the records of one bar."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter, self._due = emitter, monotonic() + INTERVAL
        frame: Any = sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(
            ("tqdm", "rich.", "distlogcfg")
        ):
            frame = frame.f_back
        self._caller = (frame.f_code.co_filename, frame.f_lineno)

    def is_due(self) -> bool:
        return monotonic() >= self._due

    def report(
        self, label: str, n: float, total: float | None, rate: float | None, postfix: str = ""
    ) -> None:
        self._due = monotonic() + INTERVAL
        message = ", ".join(filter(None, [_position(label, n, total), postfix]))
        fields = {"n": n, "total": total, "rate": rate and round(rate, 3)}
        self._emitter.emit(own_record("progress", logging.INFO, message, self._caller, fields))


class Logged(Hidden):
    """The stream of a bar that nobody watches. It writes a record now and then, and one at the end."""

    def __init__(self, stream: Any, emitter: Emitter) -> None:
        super().__init__(stream)
        self._reporter = Reporter(emitter)

    def display(self, bar: Any, draw: Callable[[], Any]) -> Any:
        if self._reporter.is_due() and not bar.disable:  # `close` sets `disable` first
            self.closed_bar(bar)
        return False

    def closed_bar(self, bar: Any) -> None:
        with quietly(Exception):  # a subclass that keeps other state
            state = bar.format_dict
            rate = (state["n"] - state.get("initial", 0)) / state["elapsed"] if state["elapsed"] else None
            self._reporter.report(
                str(state["prefix"] or ""), state["n"], state["total"], rate, state["postfix"]
            )


class Drawn(Hidden):
    """The stream of a bar on a terminal.

    It shares the console's lock with the job's records, which erase the bar first.
    """

    def __init__(self, stream: Any, number: int) -> None:
        super().__init__(stream)
        self._number, self._is_up = number, False
        self._frame: list[str] | None = None

    def write(self, text: str) -> None:
        if self._frame is not None:
            self._frame.append(text)
        elif not job_console.is_unwrapped(self._stream):
            self._stream.write(text)
            self._stream.flush()
        elif text:
            self._stream.flush()
            descriptor(self._number).write(text.encode(self._stream.encoding, "replace"), is_bar=True)

    def display(self, bar: Any, draw: Callable[[], Any]) -> Any:
        """Draws the bar in one write.

        A nested bar moves the cursor away and back, and no record may come in between.
        """
        descriptor(self._number).announce_bars(0 if self._is_up else 1)
        self._is_up, outer = True, self._frame
        frame = self._frame = []
        try:
            return draw()
        finally:
            self._frame = outer
            with quietly(OSError, ValueError):  # as tqdm does when its terminal is gone
                self.write("".join(frame))

    def closed_bar(self, bar: Any) -> None:
        if self._is_up:
            self._is_up = False
            descriptor(self._number).announce_bars(-1)


def is_governed(stream: Any, plan: Plan) -> bool:
    """Whether the profile decides what becomes of a bar on this stream."""
    return plan.identity.role != "launcher" and job_console.is_console_stream(stream, True)


def new_tqdm(emitter: Emitter, original: Function, bar: Any, *args: Any, **kwargs: Any) -> None:
    arguments, plan = list(args), emitter.current()
    by_position = len(arguments) > _FILE_POSITION
    stream = (arguments[_FILE_POSITION] if by_position else kwargs.get("file")) or sys.stderr
    if not is_governed(stream, plan) or kwargs.get("write_bytes"):
        pass
    elif kwargs.get("gui"):  # a widget or a rich display draws for itself
        if not plan.shows_progress and len(arguments) <= _DISABLE_POSITION:
            kwargs["disable"] = True
    elif by_position:
        arguments[_FILE_POSITION] = _stream_for(stream, plan.shows_progress, emitter)
    else:
        kwargs["file"] = _stream_for(stream, plan.shows_progress, emitter)
    original(bar, *arguments, **kwargs)


def _stream_for(stream: Any, is_shown: bool, emitter: Emitter) -> Any:
    if not is_shown:
        return Hidden(stream)
    if is_notebook(stream):
        return stream
    return Drawn(stream, number_of(stream) or 0) if is_watched(stream) else Logged(stream, emitter)


def display(emitter: Emitter, original: Function, bar: Any, *args: Any, **kwargs: Any) -> Any:
    stream = _stream_of(bar)
    if stream is None:
        return original(bar, *args, **kwargs)
    _note(emitter, bar, stream)
    return stream.display(bar, lambda: original(bar, *args, **kwargs))


def close(emitter: Emitter, original: Function, bar: Any) -> None:
    stream = None if getattr(bar, "disable", True) else _stream_of(bar)
    try:
        if isinstance(stream, Drawn):  # a record before the last newline would erase the bar for good
            stream.display(bar, lambda: original(bar))
        else:
            original(bar)
    finally:
        if stream is not None:
            _note(emitter, bar, stream)
            stream.closed_bar(bar)


def _note(emitter: Emitter, bar: Any, stream: Hidden) -> None:
    if emitter.plan.shows_progress:
        with quietly(Exception):  # a subclass that keeps other state
            label = str(bar.desc or "")
            note_position(emitter, id(bar), stream._stream, label, bar.n, bar.total, not bar.disable)


def _stream_of(bar: Any) -> Hidden | None:
    """Our stream of a bar, which tqdm keeps in the private `_wrapped`.

    Without that name a bar leaves no records.
    """
    stream = getattr(bar, "fp", None)
    stream = stream if isinstance(stream, Hidden) else getattr(stream, "_wrapped", None)
    return stream if isinstance(stream, Hidden) else None
