"""One handler's turn with one record: what its filters decided, and what it wrote."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from logging import Handler, LogRecord
from typing import Any

from .._records.content import copy_of
from .._sinks.job_console import StreamHook, job_console, observed_by
from .._sinks.outputs import stream_of
from .lines import Line
from .program_handlers import format_of, has_own_formatter, has_stock_emit, is_rich, writes_records_whole

_ABSENT = object()


class Turn:
    def __init__(self, handler: Handler | None, given: LogRecord) -> None:
        """`handler` is None for what is written outside any handler's `handle`."""
        self.handler = handler
        self.given = given
        """Our copy of the record, with the changes of all filters so far."""
        self.has_passed = True
        self.console_writes: list[tuple[StreamHook, str]] = []
        self.other_writes: list[str] = []
        self.is_on_stdout = False
        """Whether the other writes went to a stdout that is not the job's console."""
        self.formatted: str | None = None
        self._is_whole = False
        self._replaced: list[tuple[Any, str, Any]] = []

    def run_filters(self, handler: Handler, record: LogRecord) -> Any:
        """Returns what `handler.filter` does. What the filters change in the record, they change in ours."""
        before = dict(vars(record))
        result = observed_by(None, handler.filter, record)  # what a filter prints is not the record's line
        self.has_passed = bool(result)
        after = vars(result if isinstance(result, LogRecord) else record)
        changes = {name: value for name, value in after.items() if before.get(name, _ABSENT) is not value}
        changes.pop("levelname", None)  # a filter may colour it
        if "msg" in changes:  # behind a queue the traceback is a part of it, which our copy has taken out
            changes["exc_text"] = after.get("exc_text")
        removed = before.keys() - after.keys()
        if changes or removed:
            self.given = copy_of(self.given, **changes)
            for name in removed:
                vars(self.given).pop(name, None)
        return result

    def watch(self, handler: Handler, record: LogRecord, noting_format: Callable[..., Any]) -> None:
        """Prepares to see the handler's line. The caller holds the handler's lock until `stop_watching`.

        What goes to the console arrives by itself. For any other place, the handler's `format` and its
        stream's `write` are replaced for the time being.
        """
        stream = stream_of(handler)
        is_unwrapped = job_console.is_unwrapped(stream)
        is_file = isinstance(stream, (io.TextIOWrapper, io.StringIO)) and "write" not in vars(stream)
        if (is_unwrapped or is_file or stream is None) and writes_records_whole(handler):
            self._is_whole = _is_unchanged(record, self.given) and (is_rich(handler) or not record.exc_info)
        if self._is_whole or (is_unwrapped and has_stock_emit(handler)):
            return
        self._replace(handler, "format", noting_format(handler.format, self))
        if is_file:
            write = stream.write

            def noting_write(text: str) -> Any:
                self.other_writes.append(text)
                return write(text)

            self._replace(stream, "write", noting_write)

    def _replace(self, owner: Any, name: str, function: Callable[..., Any]) -> None:
        self._replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
        vars(owner)[name] = function

    def stop_watching(self) -> None:
        while self._replaced:
            owner, name, before = self._replaced.pop()
            if before is _ABSENT:
                vars(owner).pop(name, None)
            else:
                vars(owner)[name] = before

    def console_line(self) -> Line | None:
        text = "".join([text for _, text in self.console_writes])
        return self._line(text) if text and not text.isspace() else None

    def has_written_its_line(self) -> bool:
        """Whether all that its formatter gave it has arrived on the console."""
        if self.formatted is None:
            return self.handler is not None and has_stock_emit(self.handler)
        return self.formatted in "".join(text for _, text in self.console_writes)

    def other_line(self) -> Line | None:
        """What it wrote elsewhere. If that could not be seen, it is what its formatter gave it."""
        text = "".join(self.other_writes).strip() or self.formatted
        return self._line(text or "") if self._is_whole or text else None

    def has_declined(self) -> bool:
        """Whether its filters dropped the record, or its `emit` left a formatter that may mask unused."""
        if not self.has_passed or self.handler is None:
            return not self.has_passed
        return not self.console_writes and self.other_line() is None and has_own_formatter(self.handler)

    def prints(self) -> Iterator[tuple[StreamHook, str]]:
        """Its writes to the console, joined up to each that ends a line, so that one `print` is one text."""
        begun = ""
        for number, (hook, text) in enumerate(self.console_writes, 1):
            begun += text
            if text.endswith("\n") or number == len(self.console_writes):
                yield hook, begun
                begun = ""

    def _line(self, text: str) -> Line:
        if self._is_whole:
            return Line(None, self.given)
        if self.handler and is_rich(self.handler):  # its column for the caller stands within a long message
            text = text.replace(f"{self.given.filename}:{self.given.lineno}", "", 1)
        return Line(text, self.given, format_of(self.handler))


def _is_unchanged(theirs: LogRecord, ours: LogRecord) -> bool:
    """Whether no earlier formatter or handler has changed what the record says.

    One may also have left its own text for the exception, which a stock formatter then writes. So a stock
    handler's line is still compared if there is an exception.
    """
    return theirs.msg is ours.msg and theirs.args is ours.args and theirs.exc_info is ours.exc_info
