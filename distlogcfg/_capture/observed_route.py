"""The observed route: the program's handlers run, and what they write to the job's console is taken.

| They wrote                                   | Our record                                          |
|----------------------------------------------|-----------------------------------------------------|
| Text                                         | Has only what that text shows. See `comparison`     |
| Nothing, and none of them could mask         | Is written as it is                                 |
| Nothing, and one could                       | Is withheld. An error leaves its place in the file  |
| Nothing, as it went into a queue or a buffer | Is observed anew if it comes out                    |

If levels have kept the record from every console handler and the profile wants it, it is first offered to
one of them, so that there is a text.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Sequence
from logging import Handler, Logger, LogRecord, StreamHandler

from .._records.content import copy_of, message_of
from .._sinks.job_console import StreamHook, observed_by
from .._system.signals import is_in_handler, quietly
from . import integrations
from .comparison import as_shown, field_names, with_message, without, without_text_fields
from .handlers import (
    console_for_one_more,
    format_of,
    handlers_of,
    has_own_formatter_or_filter,
    is_console,
    is_plain,
    is_queue_or_buffer,
    known_stream,
    may_mask,
    printed_to,
)
from .observation import Observation
from .plain_route import Routes, our_copy
from .stock import PATCHES

WITHHELD = "[not shown: the program's own code may mask this error]"


class ObservedRecord(Observation):
    """One record on the observed route. The patch for `Handler.handle` tells it which handler is running."""

    def __init__(
        self, routes: Routes, logger: Logger | None, record: LogRecord, handlers: Sequence[Handler]
    ) -> None:
        """`logger` is None if the handlers got the record directly, as from a queue."""
        super().__init__(our_copy(record))
        self._routes, self._logger, self.original = routes, logger, record
        self._handlers = handlers
        self.called: list[Handler] = []
        self.running: Handler | None = None
        self.is_offering = False
        """Whether the running handler has the record only because the profile wants it."""

    def is_governed(self) -> bool:
        return self._logger is not None and self._routes.is_governed(self._logger, self.record.levelno)

    def is_bystander(self, handler: Handler) -> bool:
        """Whether this handler is not one of the logger's, but was called by a wrapper round logging, as
        Sentry's is."""
        return self.running is None and handler not in self._handlers and known_stream(handler) is None

    def take(self, hook: StreamHook, text: str) -> bool:
        if self.running and not isinstance(self.running, StreamHandler):
            printed_to[self.running] = hook.stream
        if entry := integrations.loguru_entry(text):  # a bridge has passed the record to loguru
            self.record = copy_of(self.record, **(integrations.loguru_fields(entry) | vars(self.record)))
        return super().take(hook, text)

    def is_complete(self, is_from_logging: bool) -> bool:
        """Also true once the last console handler has written, since a stock `emit` writes its text in one
        piece."""
        if is_from_logging and all(handler in self.called for handler in filter(is_console, self._handlers)):
            return True
        return super().is_complete(is_from_logging)

    def take_echo(self, logger: Logger, echo: LogRecord) -> bool:
        """Takes a logging call that only repeats what `lastResort` is writing.

        Returns False for any other call.

        Some programs replace `sys.stderr` with an object whose `write` calls `log.error(text)`. That call
        would loop if its logger has no handler either. If we offered the record, it would put an extra one in
        the program's files. So its message counts as the console's text.
        """
        is_echo = self.running is not None and self.running is logging.lastResort
        is_harmful = self.is_offering or not handlers_of(logger)
        if not (is_echo and is_harmful) or is_in_handler(sys._getframe(2), up_to=PATCHES):
            return False
        self.text += message_of(echo) + "\n"
        return True

    def drop_changed_fields(self, filtered: LogRecord) -> None:
        """Leaves out the fields that a handler's filter has replaced or removed."""
        ours, filtered_fields = vars(self.record), vars(filtered)
        changed = [name for name in field_names(self.record) if ours[name] is not filtered_fields.get(name)]
        self.record = without(self.record, changed)

    def close(self) -> None:
        if not self.text and (console := self._console_to_offer_to()):
            self.is_offering = True
            with quietly(Exception):  # the program did not ask for this call
                observed_by(self, console.handle, self.original)
        super().close()

    def _console_to_offer_to(self) -> Handler | None:
        """The handler that is offered a record which only the profile wants on the console."""
        logger, level = self._logger, self.record.levelno
        if logger is None or any(map(is_console, self.called)) or any(map(may_mask, self.called)):
            return None
        if not (self.is_governed() and self._routes.levels.is_wanted(logger, level)):
            return None
        return console_for_one_more(self._handlers)

    def emit(self) -> None:
        routes, logger, record = self._routes, self._logger, self.record
        if self.text.strip():
            if logger is None:
                logger = _logger_of(record)
                record = without_text_fields(record) if _may_mask_before_queue(logger) else record
            routes.emit(logger, as_shown(record, self.text, "".join(map(format_of, self.called))))
        elif logger is None:
            if any(map(is_console, self.called)):
                self._withhold()
        elif self.is_governed():
            if self._may_be_masked():
                self._withhold()
            else:
                routes.emit(logger, record, self.called)

    def _may_be_masked(self) -> bool:
        if any(map(may_mask, [*self._handlers, *self.called])):
            return True
        # A console handler that could not be offered the record may mask in an `emit` of its own.
        return any(map(is_console, self._handlers)) and not any(map(is_console, self.called))

    def _withhold(self) -> None:
        level, emitter = self.record.levelno, self._routes.emitter
        if level >= logging.WARNING:
            # This has an effect only during a crash. The record may be an exception hook's report of it.
            emitter.note_output_since_crash(WITHHELD)
        if level >= logging.ERROR and not any(map(is_queue_or_buffer, self.called)):
            emitter.write_to_file(with_message(self.record, WITHHELD))


def _logger_of(record: LogRecord) -> Logger:
    logger = Logger.manager.loggerDict.get(record.name)
    return logger if isinstance(logger, Logger) else logging.root


def _may_mask_before_queue(logger: Logger) -> bool:
    """Whether this logger has a queue, and the program's code could have masked a record before it."""
    observed = [handler for handler in handlers_of(logger) if not is_plain(handler)]
    if not any(map(is_queue_or_buffer, observed)):
        return False
    is_only_the_queue = len(observed) == 1 and not has_own_formatter_or_filter(observed[0])
    return not is_only_the_queue
