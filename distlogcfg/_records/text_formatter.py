"""The formatters for a console that a person reads."""

from __future__ import annotations

import linecache
import logging
import time
from collections.abc import Mapping
from typing import Any

from .content import (
    EVENT,
    body_of,
    clean_fields,
    copy_of,
    event_name,
    exception_of,
    message_of,
    site_of,
    source_of,
    writer_of,
)
from .redaction.finder import MASK
from .redaction.redactor import Redact, Redactor
from .text import render_text
from .values import Cleaner


class TextFormatter(logging.Formatter):
    """Says what the JSON line would, as text: time, level, rank, logger, message and fields.

    The time is UTC, as in the files and the verdict. With `static_once`, the static fields stand on the
    start record only.
    """

    def __init__(
        self,
        *,
        colour: bool = False,
        static_fields: Mapping[str, Any] | None = None,
        redact: Redact = False,
        static_once: bool = False,
    ) -> None:
        super().__init__()
        self._colour, self._static = colour, clean_fields(dict(static_fields or {}))
        self._redactor, self._static_once = Redactor.of(redact), static_once

    def format(self, record: logging.LogRecord) -> str:
        clock = f"{time.strftime('%H:%M:%S', time.gmtime(record.created))}.{int(record.msecs):03d}"
        omits_static = self._static_once and event_name(record) != "start"
        if isinstance(record.msg, dict) and not record.args and "message" not in record.msg:
            record = copy_of(record, msg=self._dict_as_logged(record.msg))
        body = body_of(record, {} if omits_static else self._static)
        data = {
            **source_of(site_of(record), writer_of(record)),
            **(self._redactor.body(body) if self._redactor else body),
        }
        return render_text(data, clock, self._colour)

    def _dict_as_logged(self, logged: dict[Any, Any]) -> str:
        """A logged dict as Python prints it, so that patterns which scrape metrics still match.

        Secrets are masked.
        """
        safe = Cleaner().fields(logged)
        return repr(_with_logged_types(self._redactor.data(safe) if self._redactor else safe, logged))


def _with_logged_types(safe: Any, logged: Any) -> Any:
    """Restores what cleaning took from the logged value because JSON lacks it: NaN, tuples, and numbers as
    keys."""
    if type(logged) is float and safe != MASK:
        return logged
    if type(safe) is list and type(logged) in (list, tuple) and len(safe) == len(logged):
        return type(logged)(map(_with_logged_types, safe, logged))
    if type(safe) is dict and type(logged) is dict and len(safe) == len(logged):
        keys = [key if type(key) is int else safe_key for safe_key, key in zip(safe, logged, strict=False)]
        return dict(zip(keys, map(_with_logged_types, safe.values(), logged.values()), strict=False))
    return safe


class StockFormatter(logging.Formatter):
    """What Python itself prints for a record that finds no handler, for a warning and for a crash."""

    def format(self, record: logging.LogRecord) -> str:
        message, exception = message_of(record), exception_of(record)
        if record.name == "py.warnings" and (category := record.__dict__.get("category")):
            source = linecache.getline(record.pathname, record.lineno).strip()
            return f"{record.pathname}:{record.lineno}: {category}: {message}" + (source and f"\n  {source}")
        if exception and record.__dict__.get(EVENT) == {"event": "crash"}:
            return str(exception["traceback"])
        return "\n".join(
            filter(None, [message, exception["traceback"] if exception else None, record.stack_info])
        )
