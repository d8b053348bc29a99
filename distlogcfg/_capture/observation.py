"""Follows one record through the program's handlers, and then gives the profile its version of it.

The handlers run as they would without a profile. What they write to the job's console is taken, and the
profile writes the record once, saying no more than they did (see `lines`).
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterable
from logging import Handler, Logger, LogRecord
from time import time

from .._records.content import SENDER, WRITTEN, copy_of, own_record, stamped
from .._records.print_levels import level_of
from .._records.text import readable, strip_escapes
from .._signals import is_in_handler, quietly, unless_from_signal
from .._sinks.emit import Emitter
from .._sinks.job_console import StreamHook, job_console, observed_by, observer
from .._sinks.outputs import stream_of
from . import foreign, queues, wrappers
from .levels import LevelGate
from .lines import Line, Version, holds_record, message_text, says_all_of, version_of, with_message
from .program_handlers import (
    handlers_of,
    has_own_formatter,
    has_stock_emit,
    is_console,
    is_queue,
    may_format,
    may_mask,
    only_writes,
    seen_on_console,
)
from .stock import STAND_INS, is_clock_replaced
from .turn import Turn

WITHHELD = "[not shown: the program's own handler may mask this error, and did not write it]"


def observation_of(record: LogRecord, emitter: Emitter, levels: LevelGate) -> Observation:
    """The one under way, if a handler is passing its record or a copy on. Otherwise a new one."""
    outer = observer.get()
    if type(outer) is Observation and outer.is_open and outer.identity is queues.identity_of(record):
        return outer
    job_console.install_hook(sys.stdout)  # some scripts replace them
    job_console.install_hook(sys.stderr)
    return Observation(record, emitter, levels)


class Observation:
    def __init__(self, record: LogRecord, emitter: Emitter, levels: LevelGate) -> None:
        self._emitter, self._levels = emitter, levels
        self.identity, self.is_open, self.is_offering = queues.identity_of(record), True, False
        self._ticket = queues.take_ticket(record, self.identity)
        self._theirs, self._made = record, copy_of(record)
        """The second is our copy. Formatters leave things on the first, and some put colours in it."""
        self._is_settled = self._is_bound = False
        if self._ticket:
            self._is_settled, self._is_bound = self._ticket.is_settled, self._ticket.is_bound
            self._made = queues.restore(self._made, self._ticket)
        if is_clock_replaced():
            stamped(self._made, time())
        foreign.unpack(self._made)
        self._logger: Logger | None = None
        self._handlers: list[Handler] = []
        self._running = [Turn(None, self._made)]
        self._turns = self._running[:]

    # What the stand-ins for logging's methods report.

    def enter_logger(self, logger: Logger) -> None:
        handlers, top = handlers_of(logger)
        self._logger = self._logger or logger
        self._is_bound = self._is_bound or self._levels.is_bound(logger, handlers, top, self._made.levelno)
        self.expect(handlers)

    def expect(self, handlers: Iterable[Handler]) -> None:
        """These handlers are on the record's way, whether or not its level lets them have it."""
        self._handlers += self._emitter.outputs.without_duplicates(handlers)
        if self._is_bound:
            queues.remember(self.identity, queues.SETTLED)

    def is_bystander(self, handler: Handler) -> bool:
        """Whether a wrapper of logging's has brought the record to this handler, as Sentry's does."""
        is_expected = self._logger is None or len(self._running) > 1 or handler in self._handlers
        return not (is_expected or stream_of(handler))

    def begin_turn(self, handler: Handler) -> Turn:
        turn = Turn(handler, self._turns[-1].given)
        self._turns.append(turn)
        self._running.append(turn)
        return turn

    def end_turn(self) -> None:
        self._running.pop()

    def hand_over(self, handler: Handler, record: LogRecord) -> LogRecord:
        """Returns the record to put into a queue or a buffer.

        The profile gets it when it comes out, unless a console handler speaks for it on this side.
        """
        has_console = any(map(is_console, self._handlers)) or any(turn.console_writes for turn in self._turns)
        ticket = queues.SETTLED
        if not (self._is_settled or has_console):
            is_masked = not says_all_of(self._turns[-1].given, self._made)
            ticket = queues.Ticket(is_settled=False, is_bound=self._is_bound, is_masked=is_masked)
            if is_queue(handler):
                ticket = queues.queue_ticket(self._emitter, handler, record, ticket)
            self._is_settled = True
        if is_queue(handler):
            return queues.with_ticket(record, ticket)
        queues.remember(self.identity, ticket)
        return record

    def __call__(self, hook: StreamHook, text: str) -> bool:
        """Sees what is written to stdout or stderr meanwhile. Returns whether it took the text."""
        if not self.is_open:
            return False  # a task that a handler started has inherited the context
        turn, writer = self._running[-1], sys._getframe(2)
        if writer.f_globals is not vars(logging) and is_in_handler(writer, up_to=STAND_INS):
            return False  # it has only interrupted the record
        if not (hook.is_unwrapped or job_console.is_console_fd(hook.number)):
            turn.other_writes.append(text)
            turn.is_on_stdout = hook.number == 1
            return False
        if type(text) is not str and (entry := foreign.loguru_entry(text)):
            turn.given = copy_of(turn.given, **{**foreign.loguru_fields(entry), **vars(turn.given)})
        turn.console_writes.append((hook, text))
        if self._made.levelno >= logging.ERROR and text.endswith("\n") and self._has_written_all(turn):
            self._settle()  # the handler may be about to end the process, as absl's does
        return True

    def close(self) -> None:
        """All handlers have had their turn."""
        try:
            if self._is_bound and not self._is_settled:
                self._offer()
            self.is_open = False
            self._settle()
            self._pass_on_other_text()
        except unless_from_signal(Exception):  # a handler or a record of a kind that we did not foresee
            self._emitter.emit(with_message(self._made, WITHHELD))
        finally:
            self.is_open = False

    # What follows from it.

    def _has_written_all(self, turn: Turn) -> bool:
        line = turn.console_line()
        if line is None or self._is_settled:
            return False
        if turn.handler and stream_of(turn.handler) is not None:
            have_run = [other.handler for other in self._turns]
            is_last = not any(is_console(other) for other in self._handlers if other not in have_run)
            if self._made.levelno >= logging.CRITICAL or (is_last and turn.has_written_its_line()):
                return True
        return version_of(self._made, line).is_whole

    def _offer(self) -> None:
        """If levels kept the record from every console handler, gives it to those with the lowest level.

        What they write is taken, so this changes no output of the program's, and their masks hold.
        """
        if any(turn.console_writes or (turn.handler and is_console(turn.handler)) for turn in self._turns):
            return
        consoles = [handler for handler in self._handlers if is_console(handler) and only_writes(handler)]
        if not consoles or not self._is_wanted() or self._may_be_kept_back(consoles):
            return
        level = max(self._made.levelno, min(handler.level for handler in consoles))
        self.is_offering = True
        for handler in consoles:
            if handler.level <= level:
                with quietly(Exception):  # the program did not ask for this call
                    observed_by(self, handler.handle, self._theirs)

    def _may_be_kept_back(self, consoles: list[Handler]) -> bool:
        """Whether another handler hides or may hide what these consoles, with no mask, would show."""
        if any(map(may_mask, consoles)):
            return False
        if not all(turn.has_passed for turn in self._turns):
            return True
        have_run = [turn.handler for turn in self._turns]
        is_not_for_console = all(self._made.levelno < console.level for console in consoles)
        return is_not_for_console and any(
            may_mask(other) for other in self._handlers if other not in have_run
        )

    def _is_wanted(self) -> bool:
        if SENDER in self._made.__dict__:
            return bool(self._ticket and self._ticket.outputs)
        return self._made.levelno >= self._levels.level(self._own_logger())

    def _own_logger(self) -> Logger:
        named = self._logger or Logger.manager.loggerDict.get(self._made.name)
        return named if isinstance(named, Logger) else logging.root

    def _settle(self) -> None:
        """Gives the profile the record, once."""
        on_console, elsewhere = [], []
        for turn in self._turns:
            if line := turn.console_line():
                on_console.append(line)
                if turn.handler:
                    seen_on_console.add(turn.handler)
            elif line := turn.other_line():
                elsewhere.append(line)
        if self._is_settled or not (on_console or self._is_bound):
            return
        self._is_settled = True
        queues.remember(self.identity, queues.SETTLED)
        if on_console:
            version = self._fullest(on_console)
            if self.is_offering and elsewhere and version.is_whole:  # only these ran without the profile
                other = self._fullest(elsewhere)
                version = version if other.is_whole else other
            version.record.__dict__[WRITTEN] = True
            self._emit(version.record)
        elif record := self._without_console(elsewhere):
            if any(map(self._is_read_on_stdout, self._turns)):
                self._emitter.file(record)
            else:
                self._emit(wrappers.through_stderr(self._emitter, record) if self._is_wanted() else record)

    def _fullest(self, lines: list[Line]) -> Version:
        """What one of the program's outputs shows whole is no secret."""
        first = version_of(self._made, lines[0])
        others = (version_of(self._made, line) for line in lines[1:])
        return first if first.is_whole else next((version for version in others if version.is_whole), first)

    def _without_console(self, lines: list[Line]) -> LogRecord | None:
        """The profile's version of a record that no handler wrote to the console. None if it stays out."""
        is_error = self._made.levelno >= logging.ERROR
        silent = [turn.handler for turn in self._turns if turn.handler and turn.has_declined()]
        if consoles := [handler for handler in silent if is_console(handler)]:
            return self._past_filters(consoles[0]) if is_error else None
        if lines:
            return self._fullest(lines).record
        have_run = [turn.handler for turn in self._turns if turn.handler]
        could_mask = any(may_mask(handler) for handler in self._handlers if handler not in have_run)
        if not is_error and (silent or could_mask):
            return None
        if could_mask or any(map(may_format, silent)):
            return with_message(self._made, WITHHELD)
        return version_of(self._made, Line(None, self._turns[-1].given)).record

    def _past_filters(self, console: Handler) -> LogRecord:
        """An error shows although the console's filter dropped it. The console's formatter still masks it."""
        text = console.format(self._theirs) if has_own_formatter(console) else None
        return version_of(self._made, Line(text, self._turns[-1].given)).record

    def _is_read_on_stdout(self, turn: Turn) -> bool:
        """Whether a lone program's handler wrote the record to a stdout that we leave alone, as in a pod."""
        if not turn.is_on_stdout or self._emitter.plan.who.world_size != 1:
            return False
        return stream_of(turn.handler) is not None or holds_record("".join(turn.other_writes), self._made)

    def _emit(self, record: LogRecord) -> None:
        if self._ticket and SENDER in record.__dict__:
            self._emitter.emit_to(self._ticket.outputs, record)
        else:
            self._levels.emit(record, self._logger or (self._own_logger() if self._is_bound else None))

    def _pass_on_other_text(self) -> None:
        """A handler with an `emit` of its own may print more than the record, such as "paged the team"."""
        printers = [turn for turn in self._turns if turn.console_writes]
        if all(turn.handler and has_stock_emit(turn.handler) for turn in printers):
            return
        lines = {turn: line for turn in printers if (line := turn.console_line())}
        whole = [turn for turn, line in lines.items() if version_of(self._made, line).is_whole]
        for turn in lines if whole else list(lines)[1:]:  # the first one's text has become the message
            if turn.handler and only_writes(turn.handler):
                continue
            for hook, text in turn.prints():
                if not (turn in whole and self._is_part_of_record(text)):
                    self._pass_on(hook, text)

    def _is_part_of_record(self, text: str) -> bool:
        record = self._made
        if type(record.msg) is not str or record.exc_info or record.exc_text or record.stack_info:
            return True
        message = message_text(record)
        return "\n" in message or holds_record(readable(text), record)

    def _pass_on(self, hook: StreamHook, text: str) -> None:
        plain = strip_escapes(text).strip("\n")
        if not any(map(str.isalnum, plain)):
            return  # a rule or a blank line round the record
        if hook.number == 1:
            observed_by(None, hook.write, text)  # it is a print like any other
        else:
            level, place = max(level_of(plain, ()), logging.WARNING), (self._made.pathname, self._made.lineno)
            self._emitter.emit(own_record("stderr", level, plain, place))
