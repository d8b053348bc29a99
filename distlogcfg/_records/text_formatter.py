"""The formatter for a console that a person reads."""

from __future__ import annotations

import logging
import time
from typing import Any

from .content import Said
from .formatter import JsonFormatter
from .quick import Quick
from .text import render_text


class TextFormatter(JsonFormatter):
    """Says what the JSON line would: time, level, rank, logger, message and fields."""

    def __init__(self, *, colour: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._colour, self._is_customised = colour, True

    def _line(self, record: logging.LogRecord, content: Said | Quick, repeated: int = 0) -> str:
        assert len(content) == 2  # a customised formatter takes no short cut
        clock = f"{time.strftime('%H:%M:%S', time.localtime(record.created))}.{int(record.msecs):03d}"
        return render_text(self._data(record, content, repeated), clock, self._colour)
