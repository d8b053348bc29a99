"""The plain route from the program's loggers to the profile, and the steps that both routes share.

A route is plain if we know all that the handlers would do. So the console handlers are skipped, the others
get what they always got, and the profile writes the record. Every other record takes `observed_route`.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from logging import Handler, Logger, LogRecord, NullHandler
from time import time

from .._common.levels import nearest
from .._identity.identity import Identity
from .._identity.tracker import tracker
from .._records.content import SENDER, copy_of, stamped
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from . import integrations
from .comparison import without_text_fields
from .handlers import give, handlers_of, is_console, is_on_stdout, last_logger
from .level_gate import LevelGate
from .stock import is_clock_replaced


class Routes:
    def __init__(self, emitter: Emitter, levels: LevelGate) -> None:
        self.emitter, self.levels = emitter, levels

    def handlers_for(self, logger: Logger) -> list[Handler]:
        """The handlers that a logger's records reach, without those that duplicate one of the profile's own.

        If there are none, it is `lastResort`. That also goes for a logger with only a `NullHandler`, if a
        wrapper round stderr might mask the record.
        """
        handlers = handlers_of(logger)
        if not handlers or (
            type(handlers[0]) is NullHandler and _are_null(handlers) and job_console.is_wrapper(sys.stderr)
        ):
            return [logging.lastResort] if logging.lastResort else []
        return self.emitter.outputs.without_duplicates(handlers)

    def take_plain(self, logger: Logger, record: LogRecord, handlers: Sequence[Handler]) -> None:
        """Sends a record by the plain route. `handlers` are the program's that should get it."""
        due = [handler for handler in handlers if record.levelno >= handler.level and not is_console(handler)]
        if self.is_governed(logger, record.levelno):
            self.emit(logger, our_copy(record), due)
        for handler in due:
            give(handler, record)

    def is_governed(self, logger: Logger, level: int) -> bool:
        """Whether the profile gets this logger's records: they reach root or a console, or the profile names
        the logger.

        It does not get those of a logger that keeps them to handlers of its own, as wandb's does.
        """
        last = last_logger(logger)
        if last is logging.root:
            return True
        handlers, named = handlers_of(logger), nearest(self.emitter.plan.named, logger.name)
        if (named and len(named) >= len(last.name)) or (not handlers and level >= logging.WARNING):
            return True
        return any(is_console(handler) or self.emitter.outputs.is_duplicate(handler) for handler in handlers)

    def emit(self, logger: Logger, record: LogRecord, written_by: Sequence[Handler] = ()) -> None:
        """Gives the profile our record. `written_by` are the handlers that wrote it outside the console."""
        emitter = self.emitter
        if written_by and emitter.plan.identity.world_size == 1 and any(map(is_on_stdout, written_by)):
            # Someone may read both streams of a lone program, as in a pod, and would see it twice.
            if self.levels.is_wanted(logger, record.levelno):
                emitter.write_to_file(record)
        else:
            emitter.emit(record, self.levels.asked_by_torch_logs(logger), self._has_own_console(logger))

    def _has_own_console(self, logger: Logger) -> bool:
        """Whether a library's own handler would show this logger's warnings on the console.

        It matters where the profile is a plain dictConfig, which may have no handler for them. Root's
        handlers do not count: had the program loaded that dictConfig, `basicConfig` would have added none.
        """
        outputs = self.emitter.outputs
        if not outputs.fallback:
            return False
        handlers = outputs.without_duplicates(handlers_of(logger))
        return any(is_console(handler) for handler in handlers if handler not in logging.root.handlers)


def our_copy(record: LogRecord) -> LogRecord:
    """A copy for the profile. The program's formatters leave things on the original, such as colours."""
    ours = copy_of(record)
    integrations.unpack(ours)
    if is_clock_replaced():
        stamped(ours, time())
    if record.process and record.process != (identity := tracker.current()).pid:
        # It came through a queue. Nothing says which rank made it, or what a filter did to it there.
        ours = without_text_fields(ours)
        vars(ours)[SENDER] = Identity(None, None, None, identity.host, record.process, "child")
    return ours


def _are_null(handlers: list[Handler]) -> bool:
    return set(map(type, handlers)) == {NullHandler}
