"""A record that goes into a queue or a buffer is the profile's when it comes out.

Only then do the handlers that may mask it run. This module recognises it on the far side, so that the
profile writes it once, and for the process that made it.
"""

from __future__ import annotations

import os
from logging import Handler, LogRecord
from typing import Any, NamedTuple

from .._identity.model import Identity
from .._records.content import SENDER, copy_of, exception_of, message_of
from .._sinks.emit import Emitter
from .lines import without_fields
from .program_handlers import has_own_formatter

TICKET = "_distlog_ticket"
"""The attribute that holds a queued record's `Ticket`. It is a plain tuple: any process can unpickle it."""
_REMEMBERED = 8192


class Ticket(NamedTuple):
    """What is known about a record that has been seen before."""

    is_settled: bool
    """The profile has dealt with it already."""
    is_bound: bool = False
    """It is the profile's even if no console handler writes it."""
    is_masked: bool = False
    """A filter or a formatter may have masked a part of it on its way in, which its fields could repeat."""
    sender: tuple[Any, ...] | None = None
    """The `Identity` of the process that queued it."""
    outputs: tuple[str, ...] = ()
    """The names of the outputs that would take it in that process."""
    message: str | None = None
    traceback: str | None = None
    """A `QueueHandler` joins these two, with its format, into one text."""


SETTLED = Ticket(is_settled=True)
_tickets: dict[int, tuple[object, Ticket]] = {}
"""For the latest records, by identity. A buffer, or a thread of the program's, holds the record itself."""


def identity_of(record: LogRecord) -> object:
    """An object that a record shares with its copies, and with no other. It is not compared by value.

    An attribute of our own would be written out by many formatters.
    """
    own = getattr(record, "relativeCreated", None)
    return own if type(own) is float else record


def remember(identity: object, ticket: Ticket) -> None:
    _tickets[id(identity)] = identity, ticket
    if len(_tickets) > _REMEMBERED:
        for oldest in list(_tickets)[: _REMEMBERED // 2]:
            _tickets.pop(oldest, None)


def take_ticket(record: LogRecord, identity: object) -> Ticket | None:
    """The record's ticket, which the program's handlers do not get to see. None for a new record."""
    if TICKET in record.__dict__:
        return Ticket(*record.__dict__.pop(TICKET))
    known = _tickets.get(id(identity))
    return known and known[1]


def queue_ticket(emitter: Emitter, handler: Handler, record: LogRecord, ticket: Ticket) -> Ticket:
    """Adds what the far side of this handler's queue must know, since it may be another process."""
    who = emitter.current().who
    outputs = tuple(output.name for level, output in emitter.route(record.name) if record.levelno >= level)
    ticket = ticket._replace(sender=tuple(who), outputs=outputs)
    if has_own_formatter(handler):
        return ticket._replace(is_masked=True)  # only its formatter's text may travel
    if isinstance(record.msg, dict):
        return ticket
    traceback = record.exc_text or (exception_of(record) or {}).get("traceback")
    return ticket._replace(message=message_of(record), traceback=traceback)


def with_ticket(record: LogRecord, ticket: Ticket) -> LogRecord:
    return copy_of(record, **{TICKET: tuple(ticket)})


def restore(record: LogRecord, ticket: Ticket) -> LogRecord:
    """Makes our copy of a record that has come out say what went in, and who said it."""
    arrived = message_of(record)
    if ticket.message is not None and ticket.message in arrived and (ticket.traceback or "") in arrived:
        record.msg, record.args, record.exc_text = ticket.message, (), ticket.traceback
    if ticket.sender and (sender := Identity(*ticket.sender)).pid != os.getpid():
        record.__dict__[SENDER] = sender
    return without_fields(record) if ticket.is_masked else record
