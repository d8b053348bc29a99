"""`logging.info()` and its like put a handler on root if it has none. `reset()` takes that off again."""

from __future__ import annotations

import logging
import sys
from typing import Any

from .._capture.stock import Function


class ImplicitHandlers:
    def __init__(self) -> None:
        self._handlers: list[logging.Handler] = []

    def basic_config(self, original: Function, **options: Any) -> None:
        before = list(logging.root.handlers)
        original(**options)
        if sys._getframe(2).f_globals is vars(logging):
            self._handlers += [handler for handler in logging.root.handlers if handler not in before]

    def remove(self) -> None:
        while self._handlers:
            logging.root.removeHandler(self._handlers.pop())
