"""The patches that put a logging call on one of the two routes.

A call passes `Logger._log`, `Logger.handle` and `Handler.handle`. Some code finds its caller by counting
frames. So each of those three patches does the stock method's few steps itself, and takes the place of its
frame. If someone else has wrapped the method before us, the patch calls that wrapper instead.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Mapping
from logging import Handler, Logger, LogRecord, NullHandler
from typing import Any

from .._records.content import STANDARD, own_record
from .._sinks.guarded_handler import ConsoleGuard
from .._sinks.job_console import job_console, observed_by, observer
from .._sinks.outputs import hook_streams_of
from .._system.signals import unless_from_signal
from . import fast_path
from .handlers import are_plain, is_console, is_plain, is_queue_or_buffer, is_rich
from .observation import Observation
from .observed_route import ObservedRecord
from .plain_route import Routes
from .stock import PATCHES, Function, is_clock_replaced, is_stock, module_of, stock_level

# structlog finds the caller by skipping the frames of modules whose names begin with "logging".
__name__ = PATCHES

_FILTERS_REPLACE = sys.version_info >= (3, 12)
"""Whether a filter may return another record."""
_OWN_FRAME = 1 if sys.version_info >= (3, 11) else 0
"""What `findCaller` must skip for `_log`, as it is not in logging's file. Python 3.10 skips it by count."""
_STOCK_FIND_CALLER = Logger.findCaller if is_stock(Logger.findCaller) else None


def logger_log(routes: Routes, original: Function) -> Function:
    """Makes the patch for `Logger._log`, which makes the record.

    Only a record that the program enabled goes on to `handle`.
    """
    emitter, is_wrapped = routes.emitter, not is_stock(original)

    def _log(
        logger: Logger,
        level: int,
        msg: object,
        args: Any,
        exc_info: Any = None,
        extra: Any = None,
        stack_info: bool = False,
        stacklevel: int = 1,
        **unknown: Any,
    ) -> Any:
        outer = observer.get()
        is_usual = not (exc_info or stack_info or unknown or is_wrapped or outer) and stacklevel == 1
        if is_usual and fast_path.write(routes, logger, level, msg, args, extra):
            return None
        is_enabled_by_program = not emitter.is_open or (level >= stock_level(logger) and not logger.disabled)
        try:
            if outer:
                observer.set(None)  # a call that a handler makes is a record of its own
            if is_enabled_by_program and (is_wrapped or unknown):
                return original(
                    logger, level, msg, args, exc_info, extra, stack_info, stacklevel + 1, **unknown
                )
            if type(logger).findCaller is _STOCK_FIND_CALLER and "findCaller" not in logger.__dict__:
                caller = logger.findCaller(stack_info, stacklevel + _OWN_FRAME)
            elif (caller := logger.findCaller(stack_info, stacklevel))[0] == __file__:
                caller = logger.findCaller(stack_info, stacklevel + 1)
            path, line, function, stack = caller
            call = logger.name, level, path, line, msg, args, exc_info and _exception_info(exc_info), function
            if is_enabled_by_program:
                record = logger.makeRecord(*call, extra, stack)
            elif routes.levels.is_left_off_in_library(logger, level, path):
                return None
            else:
                record = _record_for_profile(logger, call, extra, unknown, stack)
            if isinstance(outer, ObservedRecord) and outer.take_echo(logger, record):
                return None
            if is_enabled_by_program:
                logger.handle(record)
            else:
                _handle_for_profile(routes, logger, record)
        except unless_from_signal(Exception):
            if is_enabled_by_program:  # a call that only the profile enabled must not raise
                raise
        finally:
            if outer:
                observer.set(outer)

    return _log


def _exception_info(exc_info: Any) -> Any:
    """The `exc_info` argument of a logging call, as a record holds it."""
    if isinstance(exc_info, BaseException):
        return type(exc_info), exc_info, exc_info.__traceback__
    return exc_info if isinstance(exc_info, tuple) else sys.exc_info()


def _record_for_profile(
    logger: Logger, call: tuple[Any, ...], extra: Any, unknown: dict[str, Any], stack: str | None
) -> LogRecord:
    """Makes a record that only the profile enabled.

    Without a profile such a call never runs, so it may have mistakes that must not raise. A field with a
    reserved name gets a prefix, and an unknown argument such as `end=""` becomes a field.
    """
    if not isinstance(extra, Mapping):
        extra = {} if extra is None else {"extra": extra}
    fields = {
        f"extra_{key}" if key in STANDARD else key: value for key, value in {**extra, **unknown}.items()
    }
    name, level, path, line, message, arguments, raised, function = call
    if not is_clock_replaced():
        return logger.makeRecord(name, level, path, line, message, arguments, raised, function, fields, stack)
    if len(arguments) == 1 and isinstance(arguments[0], Mapping) and arguments[0]:
        arguments = arguments[0]
    fields.update(args=arguments, funcName=function, stack_info=stack)
    return own_record(name, level, message, (path, line), fields, raised)


def logger_handle(routes: Routes, original: Function) -> Function:
    """Makes the patch for `Logger.handle`, which runs the logger's filters and chooses the route."""
    emitter, is_wrapped = routes.emitter, not is_stock(original)

    def handle(logger: Logger, record: LogRecord) -> Any:
        if is_wrapped or logger.disabled or not emitter.is_open:
            return original(logger, record)
        if not (passed := logger.filter(record)):
            return None
        record = passed if _FILTERS_REPLACE and isinstance(passed, LogRecord) else record
        outer, handlers = observer.get(), routes.handlers_for(logger)
        if isinstance(outer, ObservedRecord) and outer.original is record and outer.is_governed():
            return logger.callHandlers(record)  # a handler passes its record on
        if are_plain(logger, handlers):
            return routes.take_plain(logger, record, handlers)
        observation = ObservedRecord(routes, logger, record, handlers)
        try:
            observer.set(observation)
            logger.callHandlers(record)
        finally:
            observer.set(outer)
            observation.close()

    return handle


def _handle_for_profile(routes: Routes, logger: Logger, record: LogRecord) -> None:
    """Runs the logger's filters and chooses the route, for a record that only the profile enabled.

    The program's handlers do not get such a record.
    """
    handlers = routes.handlers_for(logger)
    if module_of(logger.handle) not in ("logging", "absl.logging"):
        return  # its own `handle` might have masked the record
    if logger.filters and not all(
        is_console(handler) or type(handler) is NullHandler for handler in handlers
    ):
        return  # a filter that counts would change what the program's files get
    if not (passed := logger.filter(record)):
        return
    record = passed if _FILTERS_REPLACE and isinstance(passed, LogRecord) else record
    if are_plain(logger, handlers):
        routes.take_plain(logger, record, [])
    else:
        ObservedRecord(routes, logger, record, handlers).close()


def handler_handle(routes: Routes, original: Function) -> Function:
    """Makes the patch for `Handler.handle`, which runs one handler while its output is observed.

    A record that did not come through a logger, as from a queue, gets an observation of its own here.
    """
    emitter, is_wrapped = routes.emitter, not is_stock(original)

    def handle(handler: Handler, record: LogRecord) -> Any:
        if not job_console.is_unwrapped(getattr(handler, "stream", None)):
            hook_streams_of(handler)
        observation = outer = observer.get()
        outputs = emitter.outputs
        if outputs.from_profile and emitter.is_open:
            if isinstance(outer, ConsoleGuard):  # one of the profile's own handlers is at work
                return original(handler, record)
            if handler in outputs.from_profile:
                return observed_by(ConsoleGuard(outputs.from_profile[handler]), original, handler, record)
            if outputs.is_duplicate(handler):
                return True
        if not (isinstance(observation, ObservedRecord) and observation.is_open):
            if not (emitter.is_open and _is_usable(record)):
                return original(handler, record)
            observation = ObservedRecord(routes, None, record, [handler])
        elif observation.is_bystander(handler):
            return observed_by(None, original, handler, record)
        observation.called.append(handler)
        caller = observation.running
        try:
            observation.running = handler
            # What comes out of a queue is observed anew.
            observer.set(None if is_queue_or_buffer(handler) else observation)
            if is_rich(handler) and is_plain(handler) and is_console(handler):
                observation.text += handler.format(record) + "\n"  # its own layout would not compare
                return True
            if is_wrapped:
                return original(handler, record)
            if not (passed := handler.filter(record)):
                return passed
            record = passed if _FILTERS_REPLACE and isinstance(passed, LogRecord) else record
            if handler.filters:
                observation.drop_changed_fields(record)
            handler.acquire()
            try:
                handler.emit(record)
            finally:
                handler.release()
            return record if _FILTERS_REPLACE else passed
        finally:
            observer.set(outer)
            observation.running = caller
            if observation is not outer:
                observation.close()

    return handle


def _is_usable(record: Any) -> bool:
    """Whether it is a real record with a level.

    A handler takes any object, and `makeLogRecord` leaves the level out.
    """
    return isinstance(record, LogRecord) and isinstance(record.levelno, int)


def listener_handle(routes: Routes, original: Function, listener: Any, record: LogRecord) -> None:
    """The patch for `QueueListener.handle`.

    It observes all the listener's handlers together, like a logger's.
    """
    if _is_usable(record):
        ObservedRecord(routes, None, record, listener.handlers).run(original, listener, record)
    else:
        original(listener, record)


def handle_error(routes: Routes, original: Function, handler: Handler, record: LogRecord) -> None:
    """The patch for `Handler.handleError`.

    It makes a separate record of what logging prints about a failed handler.
    """
    outer = observer.get()
    if isinstance(outer, ObservedRecord) and outer.is_offering:
        return  # the program did not ask for this call
    if not (_is_usable(record) and job_console.is_console_stream(sys.stderr)):
        observed_by(None, original, handler, record)
    elif report := Observation(record).run(original, handler, record).strip("\n"):
        place = record.pathname, record.lineno
        observed_by(None, routes.emitter.emit, own_record("stderr", logging.ERROR, report, place))


def loguru_frame(original: Function, depth: int = 0) -> Any:
    """The patch for loguru's private `get_frame`, which keeps the caller in loguru's files right.

    The usual bridge from logging skips the frames of logging's file, and would stop at a frame of this one.
    """
    frame = original(depth + 2)  # for this function, and the wrapper that calls it
    if frame.f_code.co_filename == __file__:
        while frame.f_back and frame.f_code.co_filename in (__file__, logging.__file__):
            frame = frame.f_back
    return frame
