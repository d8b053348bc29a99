"""The formatters for a console that a person reads."""

from __future__ import annotations

import linecache
import logging
import time
from collections.abc import Mapping
from typing import Any

from .content import EVENT, body_of, clean_fields, exception_of, message_of, site_of, source_of, writer_of
from .redact import Redact, Redactor
from .text import render_text


class TextFormatter(logging.Formatter):
    """Says what the JSON line would, as text: time, level, rank, logger, message and fields.

    The time is UTC, as in the files and the verdict. With `static_once`, the static fields stand on the start record only.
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
        is_bare = self._static_once and record.__dict__.get(EVENT, {}).get("event") != "start"
        body = body_of(record, {} if is_bare else self._static)
        data = {
            **source_of(site_of(record), writer_of(record)),
            **(self._redactor.body(body) if self._redactor else body),
        }
        return render_text(data, clock, self._colour)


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
