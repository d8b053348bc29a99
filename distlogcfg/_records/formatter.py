"""One record, one line of strict JSON."""

import json
import logging
import time
from typing import Any

from pythonjsonlogger.json import JsonFormatter as _Base

from .._identity.model import Identity
from .._identity.tracker import tracker
from . import bound
from .content import EVENT, RESERVED, Said, clean_fields, exception_of, said
from .values import Cleaner, safe_text

_MAX_SITES = 4096
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False).encode


class JsonFormatter(_Base):
    """Writes a record as one line of strict JSON that says which process wrote it.

    It works alone in any dictConfig. Of python-json-logger's options it honours `rename_fields`,
    `static_fields`, `json_default` and the record attributes named in `fmt`, and a subclass may
    override `add_fields` or `process_log_record`. No value makes it raise.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._attributes = [name for name in self._required_fields if name not in RESERVED]
        self._static = clean_fields({**self.defaults, **self.static_fields}, self.json_default)
        self._is_subclassed = any(
            getattr(type(self), hook) is not getattr(JsonFormatter, hook)
            for hook in ("add_fields", "process_log_record")
        )
        self._is_customised = bool(self._is_subclassed or self.rename_fields or self._attributes)
        self._second = (0, "1970-01-01T00:00:00")
        self._sites: tuple[Identity | None, dict[object, str]] = (None, {})

    def format(self, record: logging.LogRecord) -> str:
        return self._line(record, said(record, self.json_default))

    def add_fields(
        self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]
    ) -> None:
        """Fills `log_data` with the whole record. `message_dict` holds the message and the fields."""
        log_data.update(time=self._time(record), **_source(record, tracker.current()))
        log_data.update(message_dict)

    def _line(self, record: logging.LogRecord, content: Said, repeated: int = 0) -> str:
        """Equal to `_encode(self._data(...))`, with what is constant for a call site encoded once."""
        if self._is_customised:
            return _encode(self._data(record, content, repeated))
        who = tracker.known or tracker.current()
        if self._sites[0] is not who or len(self._sites[1]) > _MAX_SITES:
            self._sites = (who, {})
        sites, site = self._sites[1], (record.levelname, record.name, record.filename, record.lineno)
        source = sites.get(site)
        if source is None:
            source = sites[site] = _encode(_source(record, who))[1:-1]
        return (
            f'{{"time":"{self._time(record)}",{source},{_encode(self._body(record, content, repeated))[1:]}'
        )

    def _data(self, record: logging.LogRecord, content: Said, repeated: int = 0) -> dict[str, Any]:
        data: dict[str, Any] = {}
        self.add_fields(data, record, self._body(record, content, repeated))
        if self._attributes:
            values = {**vars(record), "asctime": self.formatTime(record, self.datefmt)}
            data.update(
                Cleaner(self.json_default).fields({name: values.get(name) for name in self._attributes})
            )
        if self.rename_fields:
            targets = {new for old, new in self.rename_fields.items() if old in data}
            data = {
                self.rename_fields.get(key, f"extra_{key}" if key in targets else key): value
                for key, value in data.items()
            }
        return (
            Cleaner(self.json_default).fields(self.process_log_record(data)) if self._is_subclassed else data
        )

    def _body(self, record: logging.LogRecord, content: Said, repeated: int) -> dict[str, Any]:
        message, fields = content
        ambient = bound.fields and clean_fields(bound.fields, self.json_default)
        body = {"message": message, **self._static, **ambient, **fields}
        if (record.exc_info or record.exc_text) and (exception := exception_of(record)):
            body["exception"] = exception
        if record.stack_info:
            body["stack"] = safe_text(record.stack_info)
        if repeated:
            body["repeated"] = repeated
        if EVENT in record.__dict__:
            body["distlog"] = Cleaner().clean(record.__dict__[EVENT])
        return body

    def _time(self, record: logging.LogRecord) -> str:
        second, micros = divmod(int(record.created * 1e6 + 0.5), 1_000_000)
        cached = self._second
        if cached[0] != second:
            cached = self._second = (second, time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second)))
        return f"{cached[1]}.{micros:06d}Z"


def _source(record: logging.LogRecord, who: Identity) -> dict[str, Any]:
    return {
        "level": safe_text(record.levelname),
        "rank": who.rank,
        "local_rank": who.local_rank,
        "world_size": who.world_size,
        "host": safe_text(who.host),
        "pid": who.pid,
        "role": who.role,
        "worker": who.worker,
        **({"attempt": who.attempt} if who.attempt else {}),
        "logger": safe_text(record.name),
        "caller": safe_text(f"{record.filename}:{record.lineno}"),
    }
