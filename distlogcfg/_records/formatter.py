"""Formats a record as one line of strict JSON."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Callable
from json.encoder import encode_basestring_ascii as quote
from typing import Any

from pythonjsonlogger.json import JsonFormatter as _Base

from .._identity.identity import Identity
from .._identity.tracker import tracker
from . import context
from .content import RESERVED, Site, body_of, clean_fields, site_of, source_of, writer_of
from .fast_content import Text, simple_content
from .layouts import LAYOUTS
from .redaction.redactor import Redact, Redactor
from .text import escape_in_json
from .values import Cleaner, is_plain

_HOOKS = "add_fields", "process_log_record", "jsonify_log_record", "serialize_log_record"
_MAX_SITES = 4096
_DIGITS = [str(number)[1:] for number in range(1000, 2000)]
_to_json = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, allow_nan=False, check_circular=False
).encode


_SHORTEST_CUT = 80
"""No text is cut to fewer characters. If that is not enough, the longest fields are left out."""


def _encode(data: dict[str, Any]) -> str:
    """Compact JSON. Text that is not ASCII is not escaped, so that `grep` finds it."""
    text = _to_json(data)
    return text if text.isascii() and "\x7f" not in text else escape_in_json(text)


class _Attributes:
    """What python-json-logger gets in place of a record, since it takes all in a record's `__dict__` for
    fields."""

    __slots__ = ("__dict__", "created")

    def __init__(self, created: float, named: dict[str, Any]) -> None:
        self.created = created
        self.__dict__.update(named)


class JsonFormatter(_Base):
    """python-json-logger's formatter, with the fields that say which process wrote a record.

    This class makes a record's values safe and strict: no value makes it raise. The library then does the
    rest: `fmt`, `rename_fields`, `timestamp`, `prefix`, and the hooks `add_fields` and `process_log_record`.
    Where none of those is in use, the fast path joins the same line from cached pieces.

    `redact` masks secrets. `layout` is `json`, or `gcp` or `ecs` for those collectors' field names. With
    `max_bytes`, a longer line loses the middle of its longest texts, and stays JSON.
    """

    def __init__(
        self, *args: Any, redact: Redact = False, layout: str = "json", max_bytes: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        if layout != "json" and layout not in LAYOUTS:
            raise ValueError(f"{layout!r} is not a layout; expected json, {' or '.join(LAYOUTS)}")
        self._redactor, self._layout = Redactor.of(redact), LAYOUTS.get(layout)
        self._max_bytes = max_bytes
        self._required_fields = [name for name in self._required_fields if name not in RESERVED]
        # Static fields are cleaned and masked with the record's own, so the library must not add them again.
        defaults = getattr(self, "defaults", {})  # absent before python-json-logger 3.2
        self._static = clean_fields({**defaults, **self.static_fields}, self.json_default)
        self.static_fields, self.defaults = {}, {}
        has_hooks = any(getattr(type(self), hook) is not getattr(JsonFormatter, hook) for hook in _HOOKS)
        options = self.rename_fields, self._required_fields, self.timestamp, self.prefix, max_bytes
        self._is_customised = has_hooks or any(options)
        self._second = (0.0, "1970-01-01T00:00:00")
        self._sites: tuple[Identity | None, dict[object, str]] = (None, {})
        self._common_cache: tuple[object, tuple[dict[str, Any], str | None]] = (None, ({}, None))

    def format(self, record: logging.LogRecord) -> str:
        taken, common_json = self._common_fields()
        content = None if common_json is None else simple_content(record, taken, self._redactor)
        if content is None or common_json is None:
            return self._format_in_full(record)
        return self._join(record.created, site_of(record), content, common_json)

    def _common_fields(self) -> tuple[dict[str, Any], str | None]:
        """The fields that every record gets, bound and static.

        Also their JSON text, or None if the fast path is off.
        """
        known, common = self._common_cache
        if known is not (bound := context.current()):
            merged = {**self._static, **clean_fields(bound)} if is_plain(bound) else None
            masked = self._redactor.data(merged) if self._redactor else merged
            text = None if masked is None or self._is_customised or self._layout else fields_text(masked)
            self._common_cache = _, common = bound, (merged or {}, text)
        return common

    def _join(self, created: float, site: Site, content: Text, common_json: str) -> str:
        """The fast path: joins a line from cached pieces.

        Only the time and the content change at a call site.
        """
        identity = tracker.known or tracker.current()
        known, sites = self._sites
        source = sites.get(site) if known is identity else None
        if source is None:
            if known is not identity or len(sites) > _MAX_SITES:
                self._sites = _, sites = identity, {}
            source = sites[site] = _encode(source_of(site, identity))[1:-1]
        message, fields = content
        return f'{{"time":"{self._time(created)}",{source},"message":{quote(message)}{common_json}{fields}}}'

    def _format_in_full(self, record: logging.LogRecord) -> str:
        """Formats a record through the library's hooks.

        Its own `format` would raise for a bad message, and change the record.
        """
        data: dict[str, Any] = {}
        body = body_of(record, self._static, self.json_default)
        self.add_fields(data, record, self._redactor.body(body) if self._redactor else body)
        return self.serialize_log_record(self.process_log_record(data))

    def add_fields(
        self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]
    ) -> None:
        """Fills `log_data` with the whole record. `message_dict` holds the message and the cleaned fields."""
        fields = {
            "time": self._time(record.created),
            **source_of(site_of(record), writer_of(record)),
            **message_dict,
        }
        if self._layout:
            fields = self._layout(fields, record.levelno)
        taken = {new for old, new in self.rename_fields.items() if old in fields} - self.rename_fields.keys()
        fields = {f"extra_{key}" if key in taken else key: value for key, value in fields.items()}
        log_data.update(dict.fromkeys(self.rename_fields.get(key, key) for key in fields))  # ours come first
        super().add_fields(log_data, self._without_extras(record), fields)

    def _without_extras(self, record: logging.LogRecord) -> Any:
        """What the library reads of a record: the time, and the attributes that `fmt` names."""
        named = {name: getattr(record, name, None) for name in self._required_fields}
        if "asctime" in named:
            named["asctime"] = self.formatTime(record, self.datefmt)
        return _Attributes(record.created, named)

    def jsonify_log_record(self, log_data: dict[str, Any]) -> str:
        """One line of strict JSON, whatever the hooks have put in."""
        data = Cleaner(self.json_default).fields(log_data) if self._is_customised else log_data
        return fitted(data, _encode, self._max_bytes) if self._max_bytes else _encode(data)

    def _time(self, created: float) -> str:
        start, text = self._second
        fraction = created - start
        if not 0.0 <= fraction < 0.9999995:
            start = (created + 5e-7) // 1  # the last half microsecond rounds up to the next second
            text, fraction = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(start)), created - start
            self._second = start, text
        millis, micros = divmod(int(fraction * 1e6 + 0.5), 1000)
        return f"{text}.{_DIGITS[millis]}{_DIGITS[micros]}Z"


def fields_text(fields: dict[str, Any]) -> str:
    """Clean fields as a piece of a JSON line: `,"a":1,"b":2`."""
    return f",{_encode(fields)[1:-1]}" if fields else ""


def fitted(data: dict[str, Any], encode: Callable[[dict[str, Any]], str], max_bytes: int) -> str:
    """Encodes a record in at most `max_bytes`, for a collector that would cut a longer line and so break the
    JSON."""

    def fits(line: str) -> bool:
        return len(line.encode()) <= max_bytes

    line, longest = encode(data), max_bytes
    while not fits(line) and longest > _SHORTEST_CUT:
        longest = max(longest * 3 // 4, _SHORTEST_CUT)
        line = encode(_with_texts_cut(data, longest))
    if not fits(line):
        data = _with_texts_cut(data, longest)
        for key in sorted(data.keys() - {"message"}, key=lambda key: len(str(data[key])), reverse=True):
            data = {name: value for name, value in data.items() if name != key}
            if fits(line := encode(data)):
                break
    return line


def _with_texts_cut(value: Any, longest: int) -> Any:
    if isinstance(value, dict):
        return {key: _with_texts_cut(item, longest) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_texts_cut(item, longest) for item in value]
    if isinstance(value, str) and len(value) > longest:
        half = longest // 2
        return f"{value[:half]} [{len(value) - 2 * half} characters cut] {value[-half:]}"
    return value
