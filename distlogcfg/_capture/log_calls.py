"""What the stand-ins for logging's methods do with a call that needs no observation, or has gone wrong."""

from __future__ import annotations

import logging
import sys
from collections.abc import Mapping
from contextlib import nullcontext
from logging import Handler, Logger, LogRecord
from typing import Any

from .._records.content import STANDARD, copy_of, own_record
from .._signals import unless_from_signal
from .._sinks.emit import Emitter
from .._sinks.job_console import job_console, observed_by, observer
from . import foreign
from .levels import LevelGate
from .libraries import package_of_file
from .lines import Line, holds_all, version_of
from .observation import Observation, observation_of
from .program_handlers import format_of
from .queues import TICKET
from .short_cut import Route, makes_stock_records, route_of
from .stock import Function, is_clock_replaced, stock_level
from .wrappers import text_written_by

_LOGGING = logging.addLevelName.__code__.co_filename
Call = tuple[str, int, str, int, Any, Any, Any, str]
"""The first arguments of `makeRecord`: name, level, path, line, message, arguments, exception, function."""


class LogCalls:
    def __init__(self, emitter: Emitter, levels: LevelGate) -> None:
        self.emitter, self.levels = emitter, levels
        self._implicit_handlers: list[Handler] = []

    def take_short_cut(self, logger: Logger, level: int, message: Any, arguments: Any, extra: Any) -> bool:
        """Writes the usual call without making a record for it. Returns whether it has dealt with it."""
        route = route_of(logger)
        if not route.takes_short_cut or not makes_stock_records(logger):
            return False
        frame: Any = sys._getframe(2)
        if frame.f_code.co_filename != _LOGGING:
            return False  # a subclass or a wrapper called `_log`
        while frame and frame.f_code.co_filename == _LOGGING:
            frame = frame.f_back
        if not frame or logger.disabled or self.levels.has_torch_logs or observer.get() is not None:
            return False
        name, path, line = logger.name, frame.f_code.co_filename, frame.f_lineno
        if name == "stdout" or "importlib" in path:
            return False
        if package_of_file(path) and self.levels.is_held_library_call(logger, level, path):
            return True
        if route.formatting:
            call = name, level, path, line, message, arguments, None, frame.f_code.co_name
            return self._format_and_write(logger, route, call, extra)
        try:
            if not self.emitter.emit_call(name, level, message, arguments, extra, (path, line)):
                return False
        except unless_from_signal(Exception):
            return False  # the plain way decides whether the program hears of it
        if route.files and level >= stock_level(logger):
            call = name, level, path, line, message, arguments, None, frame.f_code.co_name
            self._file(route.files, logger.makeRecord(*call, extra))
        return True

    def _format_and_write(self, logger: Logger, route: Route, call: Call, extra: Any) -> bool:
        """The short cut beside a console formatter of the program's own. What that returns is its line."""
        name, level, path, line, template = call[:5]
        formatting = route.formatting
        if not formatting or type(template) is not str or name == "py.warnings" or level >= logging.ERROR:
            return False
        if self.emitter.outputs.is_duplicate(formatting):
            return False
        try:
            record = logger.makeRecord(*call, extra)
            message = record.getMessage()
        except unless_from_signal(Exception):
            return False
        text, is_theirs = None, level >= stock_level(logger)
        is_asked_for = is_theirs and level >= formatting.level
        for handler in route.running if is_theirs else ():
            if handler is not formatting:
                self._file([handler], record)
            elif is_asked_for:
                text = _line_of(handler, record, is_asked_for)
        if not is_asked_for:  # it comes last, as it may change the record
            text = _line_of(formatting, record, is_asked_for)
        layout = format_of(formatting)
        if text and holds_all(text, message, extra or (), layout):
            is_written = self.emitter.emit_call(name, level, message, (), extra, (path, line))
        else:
            is_written = False
        if text and not is_written:
            made = logger.makeRecord(*call, extra)  # the formatter may have changed the first
            self.levels.emit(version_of(made, Line(text, made, layout)).record, logger)
        return True

    def take_short_cut_with(self, logger: Logger, record: LogRecord, is_theirs: bool) -> bool:
        """The same for a call that needs a record, such as an error or one for a text console."""
        route = route_of(logger)
        if not route.takes_short_cut or route.formatting:
            return False
        if foreign.is_packed(record) or TICKET in record.__dict__ or is_clock_replaced():
            return False
        self.levels.emit(copy_of(record) if route.files else record, logger)
        if is_theirs:
            self._file(route.files, record)
        return True

    def _file(self, handlers: list[Handler], record: LogRecord) -> None:
        """Does what `Handler.handle` would, for handlers that have no filters."""
        for handler in handlers:
            if record.levelno >= handler.level and not self.emitter.outputs.is_duplicate(handler):
                with handler.lock or nullcontext():
                    handler.emit(record)

    def profiles_record(
        self, logger: Logger, call: Call, extra: Any, unknown: dict[str, Any], stack: str | None
    ) -> LogRecord:
        """Makes a record that only the profile enabled. Such a call has never run, and so may be wrong.

        A name that records have already gets a prefix, and an unknown argument such as `end=""` is a field.
        """
        if not isinstance(extra, Mapping):
            extra = {} if extra is None else {"extra": extra}
        fields = {
            f"extra_{key}" if key in STANDARD else key: value for key, value in {**extra, **unknown}.items()
        }
        if not is_clock_replaced():
            return logger.makeRecord(*call, fields, stack)
        name, level, path, line, message, arguments, raised, function = call
        if len(arguments) == 1 and isinstance(arguments[0], Mapping) and arguments[0]:
            arguments = arguments[0]
        fields.update(args=arguments, funcName=function, stack_info=stack)
        return own_record(name, level, message, (path, line), fields, raised)

    def listener_handle(self, original: Function, listener: Any, record: LogRecord) -> None:
        """Observes all the handlers of a `QueueListener` together, as those of a logger are."""
        if not isinstance(record, LogRecord):
            original(listener, record)
            return
        observation = observation_of(record, self.emitter, self.levels)
        observation.expect(listener.handlers)
        try:
            observed_by(observation, original, listener, record)
        finally:
            observation.close()

    def handle_error(self, original: Function, handler: Handler, record: LogRecord) -> None:
        """Makes one record of what logging prints about a handler that failed."""
        observation = observer.get()
        if isinstance(observation, Observation) and observation.is_offering:
            return  # the program did not ask for this call
        if not job_console.is_console_stream(sys.stderr):
            observed_by(None, original, handler, record)
        elif report := text_written_by(original, handler, record).strip("\n"):
            place = record.pathname, record.lineno
            observed_by(None, self.emitter.emit, own_record("stderr", logging.ERROR, report, place))

    def basic_config(self, original: Function, **options: Any) -> None:
        """Notes the handler that `logging.info()` and its like put on root, so that `reset()` removes it."""
        before = list(logging.root.handlers)
        original(**options)
        if sys._getframe(2).f_code.co_filename == _LOGGING:
            self._implicit_handlers += [handler for handler in logging.root.handlers if handler not in before]

    def remove_implicit_handlers(self) -> None:
        while self._implicit_handlers:
            logging.root.removeHandler(self._implicit_handlers.pop())


def _line_of(handler: Handler, record: LogRecord, is_asked_for: bool) -> str | None:
    """Does what a stock `emit` would, short of writing. It reports a failure if the call `is_asked_for`."""
    with handler.lock or nullcontext():
        try:
            return str(handler.format(record))
        except unless_from_signal(Exception):
            if is_asked_for:
                handler.handleError(record)
            return None


def exception_info(exc_info: Any) -> Any:
    """The `exc_info` argument of a logging call, as a record holds it."""
    if isinstance(exc_info, BaseException):
        return type(exc_info), exc_info, exc_info.__traceback__
    return exc_info if isinstance(exc_info, tuple) else sys.exc_info()
