"""What a record says: its message, its own fields and its exception."""

from __future__ import annotations

import logging
import os
import re
import threading
import traceback
from collections.abc import Callable, Mapping
from time import time
from typing import Any

from .._common.tracebacks import exception_from_text
from .._identity.identity import Identity
from .._identity.torch_state import current_child
from .._identity.tracker import tracker
from .._system.signals import unless_from_signal
from . import context
from .values import Cleaner, abridge, clean_text, is_plain, safe_text

FORMAT_VERSION = 1
RESERVED = frozenset(
    {"time", "level", "rank", "local_rank", "world_size", "host", "pid", "role", "worker", "attempt"}
    | {"logger", "caller", "message", "exception", "stack", "repeated", "distlog"}
)
"""A user's field with one of these names becomes `extra_NAME`."""

# Attributes with which we pass things along on a record. Like python-json-logger, we never write
# out an attribute whose name starts with an underscore.
EVENT = "_distlog_event"
REPEATED = "_distlog_repeated"
SENDER = "_distlog_sender"
"""The identity of the process that made a record, if that is another one."""
SHARED_COPY = "_distlog_copy"
"""The copy that all of a profile's own handlers get, so that each sees what an earlier one's filter has
masked."""

_BLANK = vars(logging.LogRecord("", 0, "", 0, "", (), None))
ATTRIBUTES = tuple(_BLANK)
"""The attributes that every new `LogRecord` has, in order."""
STANDARD = frozenset({*ATTRIBUTES, "message", "asctime", "taskName"})

_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_LABELS = frozenset(Identity._fields)

Site = tuple[str, str, str, int]
"""A record's level name, logger, file name and line."""
Content = tuple[str, dict[str, Any]]
"""A record's message and its own fields, both clean."""


def content_of(record: logging.LogRecord, default: Callable[[Any], Any] | None = None) -> Content:
    attributes = record.__dict__
    fields = {
        key: attributes[key]
        for key in attributes
        if key not in STANDARD and not (type(key) is str and key[:1] == "_")
    }
    if fields.keys() >= _LABELS:  # `LabelFilter` has been here, for another handler's format
        labels = writer_of(record)._asdict()
        fields = {
            key: item for key, item in fields.items() if key not in labels or not _same(item, labels[key])
        }
    if isinstance(record.msg, dict) and not record.args:
        fields = {**record.msg, **fields}
        message = safe_text(fields.pop("message", ""))
    else:
        message = without_colours(message_of(record))
    return message, clean_fields(fields, default)


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text) if "\x1b" in text else text


def _same(value: object, label: object) -> bool:
    return type(value) is type(label) and value == label


def clean_fields(fields: dict[Any, Any], default: Callable[[Any], Any] | None = None) -> dict[str, Any]:
    if not is_plain(fields):
        fields = Cleaner(default).fields(fields)
    if RESERVED.isdisjoint(fields):
        return fields
    renamed = {}
    for key, value in fields.items():
        name = key
        while name in RESERVED or (name != key and name in fields):
            name = f"extra_{name}"
        renamed[name] = value
    return renamed


def message_of(record: logging.LogRecord) -> str:
    """Like `getMessage`, but bounded in size. Arguments that do not fit the format are added to the text."""
    template, arguments = record.msg, record.args
    try:
        if type(record).getMessage is not logging.LogRecord.getMessage:
            return clean_text(record.getMessage())
        text = template if type(template) is str else safe_text(template)
        if arguments:
            text %= _abridge_all(arguments)
        return clean_text(text)
    except unless_from_signal(Exception) as error:
        items = arguments if isinstance(arguments, tuple) else (arguments,)
        shown = ", ".join(safe_text(item, repr) for item in items[:100])
        return clean_text(
            f"{safe_text(template)} [arguments: {shown}; {type(error).__name__}: {safe_text(error)}]"
        )


def _abridge_all(arguments: Any) -> Any:
    if type(arguments) is tuple:
        return tuple(map(abridge, arguments))
    if type(arguments) is dict and (short := abridge(arguments)) is not arguments:
        # logging unwraps a lone dict argument, which serves both "%s" and "%(key)s".
        return {key: abridge(item) for key, item in arguments.items()} if len(arguments) < 100 else short
    return arguments


def exception_of(record: logging.LogRecord) -> dict[str, Any] | None:
    info = record.exc_info
    if not isinstance(info, tuple) or len(info) != 3 or not isinstance(info[1], BaseException):
        # A record that crossed a queue or a socket has only the text.
        return exception_from_text(without_colours(safe_text(record.exc_text))) if record.exc_text else None
    kind = type(info[1])
    module = "" if kind.__module__ in ("builtins", "__main__", "__mp_main__") else f"{kind.__module__}."
    try:
        text = "".join(clean_text(part) for part in traceback.format_exception(kind, info[1], info[2]))
    except unless_from_signal(Exception) as error:
        text = f"<unprintable traceback: {type(error).__name__}>"
    return {
        "type": clean_text(module + kind.__qualname__),
        "message": without_colours(safe_text(info[1])),
        "traceback": clean_text(without_colours(text).rstrip()),
    }


def writer_of(record: logging.LogRecord) -> Identity:
    return record.__dict__.get(SENDER) or tracker.current()


def site_of(record: logging.LogRecord) -> Site:
    return record.levelname, record.name, record.filename, record.lineno


def source_of(site: Site, identity: Identity) -> dict[str, Any]:
    """The fields that say which process wrote a record, and from which line."""
    level, logger, file, line = site
    return {
        "level": safe_text(level),
        "rank": identity.rank,
        "local_rank": identity.local_rank,
        "world_size": identity.world_size,
        "host": safe_text(identity.host),
        "pid": identity.pid,
        "role": identity.role,
        "worker": identity.worker,
        **({"attempt": identity.attempt} if identity.attempt else {}),
        "logger": safe_text(logger),
        "caller": safe_text(f"{file}:{line}"),
    }


def body_of(
    record: logging.LogRecord, static: dict[str, Any], default: Callable[[Any], Any] | None = None
) -> dict[str, Any]:
    """The message and all that follows it in a line. `static` are the profile's fields."""
    message, fields = content_of(record, default)
    body = {"message": message, **static, **clean_fields(context.current(), default), **fields}
    if exception := exception_of(record):
        body["exception"] = exception
    if record.stack_info:
        body["stack"] = safe_text(record.stack_info)
    if repeated := record.__dict__.get(REPEATED):
        body["repeated"] = repeated
    if EVENT in record.__dict__:
        body["distlog"] = Cleaner().clean(record.__dict__[EVENT])
    return body


def event_name(record: logging.LogRecord) -> str | None:
    """The name of the event of ours that the record is, such as `crash`."""
    name: str | None = record.__dict__.get(EVENT, {}).get("event")
    return name


def is_vital(record: logging.LogRecord) -> bool:
    """Whether it is an error or an event of ours. Neither a profile's filter nor dedup holds those back."""
    return record.levelno >= logging.ERROR or "event" in record.__dict__.get(EVENT, ())


def copy_of(record: logging.LogRecord, **changes: Any) -> logging.LogRecord:
    copy = object.__new__(type(record))
    copy.__dict__ = record.__dict__ | changes
    return copy


def public_copy(record: logging.LogRecord, keeps_event: bool = False) -> logging.LogRecord:
    """A copy without our private attributes, for other people's formatters.

    Many write out every attribute.
    """
    copy = copy_of(record)
    for name in (REPEATED, SHARED_COPY):
        copy.__dict__.pop(name, None)
    if not keeps_event:
        copy.__dict__.pop(EVENT, None)
    if REPEATED in record.__dict__:
        copy.__dict__.setdefault("repeated", record.__dict__[REPEATED])
    return copy


def own_record(
    logger: str,
    level: int,
    message: str,
    caller: tuple[str, int] = ("distlogcfg", 0),
    fields: Mapping[str, Any] | None = None,
    exc_info: Any = None,
    **event: Any,
) -> logging.LogRecord:
    """Makes a record of our own. `event` goes under the key `distlog`.

    It avoids `LogRecord.__init__`, which would ask a clock that may be a test's mock, and register the thread
    with `threading`.
    """
    record, thread = object.__new__(logging.LogRecord), threading.get_ident()
    own, file = record.__dict__, os.path.basename(caller[0])
    thread_name = next((known.name for known in threading.enumerate() if known.ident == thread), "")
    own.update(_BLANK, name=logger, msg=message, levelno=level, levelname=logging.getLevelName(level))
    own.update(pathname=caller[0], filename=file, module=file.rpartition(".")[0], lineno=caller[1])
    own.update(exc_info=exc_info, thread=thread, threadName=thread_name)
    own.update(process=os.getpid(), processName=getattr(current_child(), "name", "MainProcess"))
    own.update(fields or {}, **{EVENT: event} if event else {})
    return stamped(record, time())


def stamped(record: logging.LogRecord, created: float) -> logging.LogRecord:
    """Sets a record's time, and returns the record."""
    record.created, record.msecs = created, created % 1 * 1000
    record.relativeCreated = (created - _BLANK["created"]) * 1000 + _BLANK["relativeCreated"]
    return record
