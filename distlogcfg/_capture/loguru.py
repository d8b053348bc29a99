"""Takes loguru's own lines from the console."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._sinks.emitter import Emitter
from .._sinks.job_console import StreamHook, job_console
from . import integrations
from .comparison import as_shown


class Loguru:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._latest: object = None
        """The latest entry's own `time` object. The entry itself may hold a traceback."""

    def receive(self, hook: StreamHook, text: str) -> bool:
        if (entry := integrations.loguru_entry(text)) is None or not job_console.is_console_fd(hook.number):
            return False
        if entry["time"] is not self._latest:  # it may have a sink on each stream
            self._latest = entry["time"]
            self._emitter.emit(as_shown(integrations.from_loguru(entry), str(text)))
        return True


def emit_at_once(original: Callable[..., None], handler: Any, *arguments: Any) -> None:
    """A console sink with `enqueue=True` writes from another thread, where a record that a bridge gave to
    loguru could not be known again. `_enqueue`, `_sink` and `_stream` are private; without them it shows
    twice."""
    stream = getattr(getattr(handler, "_sink", None), "_stream", None)
    if getattr(handler, "_enqueue", False) and job_console.is_console_stream(stream):
        direct = object.__new__(type(handler))
        vars(direct).update(vars(handler), _enqueue=False)
        handler = direct
    original(handler, *arguments)
