"""Stands in for the three methods that every logging call passes.

They are `Logger._log`, `Logger.handle` and `Handler.handle`. Some code finds the caller of a logging call by
counting frames. So each function here does the few steps of the stock method itself, and takes the place of
its frame. A method that someone else has wrapped is called instead.
"""

from __future__ import annotations

import logging
import sys
from contextvars import ContextVar
from logging import Handler, Logger, LogRecord
from typing import Any

from .._signals import unless_from_signal
from .._sinks.console import Offer
from .._sinks.guarded import Watch
from .._sinks.job_console import job_console, observed_by, observer
from .._sinks.outputs import hook_stream_of
from .log_calls import LogCalls, exception_info
from .observation import observation_of
from .program_handlers import has_own_filter, is_buffer, is_queue
from .queues import identity_of
from .stock import STAND_INS, Function, is_stock, stock_level
from .turn import Turn

# structlog finds the caller by skipping the frames of modules whose names begin with "logging".
__name__ = STAND_INS

_FILTERS_REPLACE = sys.version_info >= (3, 12)
"""Whether a filter may return another record."""
_OWN_FRAME = 1 if sys.version_info >= (3, 11) else 0
"""What `findCaller` must skip for `_log`, as it is not in logging's file. Python 3.10 skips it by count."""
_only_ours: ContextVar[object] = ContextVar("distlogcfg_only_ours", default=None)
"""The identity of the latest record that only the profile enabled."""


def logger_log(calls: LogCalls, original: Function) -> Function:
    """Takes the short cut if it can, and otherwise makes the record."""
    emitter, is_wrapped = calls.emitter, not is_stock(original)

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
        is_usual = not (exc_info or stack_info or unknown or is_wrapped) and stacklevel == 1
        if is_usual and calls.take_short_cut(logger, level, msg, args, extra):
            return None
        is_theirs = not emitter.is_open or (level >= stock_level(logger) and not logger.disabled)
        if is_theirs and (is_wrapped or unknown):
            return original(logger, level, msg, args, exc_info, extra, stack_info, stacklevel + 1, **unknown)
        try:
            if type(logger).findCaller is _STOCK_FIND_CALLER and "findCaller" not in logger.__dict__:
                caller = logger.findCaller(stack_info, stacklevel + _OWN_FRAME)
            elif (caller := logger.findCaller(stack_info, stacklevel))[0] == __file__:
                caller = logger.findCaller(stack_info, stacklevel + 1)
            path, line, function, stack = caller
            raised = exc_info and exception_info(exc_info)
            call = logger.name, level, path, line, msg, args, raised, function
            if is_theirs:
                logger.handle(logger.makeRecord(*call, extra, stack))
            elif calls.levels.may_enable(logger, level, path):
                record = calls.profiles_record(logger, call, extra, unknown, stack)
                _only_ours.set(identity_of(record))
                logger.handle(record)
        except unless_from_signal(Exception):
            if is_theirs:  # a call that only the profile enabled must not raise
                raise

    return _log


_STOCK_FIND_CALLER = Logger.findCaller if is_stock(Logger.findCaller) else None


def logger_handle(calls: LogCalls, original: Function) -> Function:
    """Runs the logger's filters, and observes its handlers."""
    emitter, levels, is_wrapped = calls.emitter, calls.levels, not is_stock(original)

    def handle(logger: Logger, record: LogRecord) -> Any:
        is_theirs, outer = _only_ours.get() is not identity_of(record), observer.get()
        if not emitter.is_open or (logger.disabled and is_theirs):
            return original(logger, record)
        if isinstance(outer, Offer):
            return None  # a stream that logs what it is given would loop
        if not (is_wrapped and is_theirs):
            if not (passed := logger.filter(record)):
                return None
            record = passed if _FILTERS_REPLACE and isinstance(passed, LogRecord) else record
        if outer is None and calls.take_short_cut_with(logger, record, is_theirs):
            return None
        observation = observation_of(record, emitter, levels)
        try:
            observer.set(observation)
            observation.enter_logger(logger)
            if is_theirs and is_wrapped:
                original(logger, record)
            elif is_theirs:
                logger.callHandlers(record)
        finally:
            observer.set(outer)
            if observation is not outer:
                observation.close()

    return handle


def handler_handle(calls: LogCalls, original: Function) -> Function:
    """Runs one handler's filters and its `emit`, as a turn of the record's observation."""
    emitter, levels, is_wrapped = calls.emitter, calls.levels, not is_stock(original)

    def handle(handler: Handler, record: LogRecord) -> Any:
        if not emitter.is_open:
            return original(handler, record)
        outer, outputs = observer.get(), emitter.outputs
        hook_stream_of(handler)
        if handler in outputs.from_profile:
            watch = outer if isinstance(outer, Watch) else Watch(outputs.from_profile[handler])
            return observed_by(watch, original, handler, record)
        is_replaced = handler is logging.lastResort and outer and job_console.is_console_stream(sys.stderr)
        if is_replaced or outputs.is_duplicate(handler):
            return True
        observation = observation_of(record, emitter, levels)
        if observation.is_bystander(handler):
            return observed_by(None, original, handler, record)
        turn = observation.begin_turn(handler)
        try:
            observer.set(observation)
            if is_wrapped:
                return original(handler, record)
            passed = turn.run_filters(handler, record) if has_own_filter(handler) else True
            if not passed:
                return passed
            record = passed if _FILTERS_REPLACE and isinstance(passed, LogRecord) else record
            handler.acquire()
            try:
                if is_queue(handler) or is_buffer(handler):
                    record = observation.hand_over(handler, record)
                    observer.set(None)  # what comes out is observed anew
                else:
                    turn.watch(handler, record, _noting_format)
                handler.emit(record)
            finally:
                turn.stop_watching()
                handler.release()
            return record if _FILTERS_REPLACE else passed
        finally:
            observer.set(outer)
            observation.end_turn()
            if observation is not outer:
                observation.close()

    return handle


def _noting_format(format: Function, turn: Turn) -> Function:
    """A handler's `format` that tells the turn its result. It is here for the name of this module."""

    def noting(record: LogRecord) -> Any:
        text = format(record)
        turn.formatted = text if isinstance(text, str) else None
        return text

    return noting


def loguru_frame(original: Function, depth: int = 0) -> Any:
    """Stands in for loguru's private `get_frame`, so that its files name the same caller as without us.

    The usual bridge from logging skips the frames of logging's file, and so stops at one of this file.
    """
    frame = original(depth + 2)  # for this function, and the wrapper that calls it
    if frame.f_code.co_filename == __file__:
        while frame.f_back and frame.f_code.co_filename in (__file__, logging.__file__):
            frame = frame.f_back
    return frame
