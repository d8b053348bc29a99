"""Tells which streams and handlers lead to the console."""

from __future__ import annotations

import io
import logging
import os
import sys
from typing import Any

from .._identity.programs import is_kernel

_CONSOLE_PATHS = (
    "/dev/stdout",
    "/dev/stderr",
    "/dev/fd/1",
    "/dev/fd/2",
    "/proc/self/fd/1",
    "/proc/self/fd/2",
)


def number_of(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except Exception:
        return None


def is_notebook(stream: Any) -> bool:
    return type(stream).__module__.startswith(("ipykernel", "google.colab", "marimo"))


def is_watched(stream: Any) -> bool:
    """Whether a person is likely to be reading: a terminal or a notebook."""
    number = number_of(stream)
    return is_notebook(stream) or (number is not None and os.isatty(number))


def screen_of(stream: Any) -> str:
    """Who reads a stream: a `machine`, or a person, in `plain` text or in `colour`."""
    if not (is_watched(stream) or is_kernel(sys.orig_argv)):
        return "machine"
    return "plain" if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else "colour"


def is_console(stream: Any) -> bool:
    if stream is None:
        return False
    if stream is sys.__stderr__ or stream is sys.__stdout__ or stream is sys.stderr:
        return True
    if stream is sys.stdout and not isinstance(stream, (io.StringIO, io.TextIOWrapper)):
        return True  # a tee or a notebook, as opposed to a capture
    return is_notebook(stream) or number_of(stream) in (1, 2)


def leads_to_console(stream: Any, depth: int = 3) -> bool:
    """Whether there is a sign that a replaced stream passes its text on, as a tee does."""
    number = number_of(stream) if hasattr(type(stream), "write") else None
    try:
        if is_notebook(stream) or (
            number is not None and any(os.path.sameopenfile(number, it) for it in (1, 2))
        ):
            return True
        if isinstance(stream, (list, tuple)):
            held = list(stream[:10])
        elif hasattr(type(stream), "write") and hasattr(stream.write, "__code__"):
            names = stream.write.__code__.co_names
            if "__stderr__" in names or "__stdout__" in names:
                return True
            held = [*getattr(stream, "__dict__", {}).values(), *map(stream.write.__globals__.get, names)]
        else:
            return False
    except Exception:
        return False
    return depth > 0 and any(leads_to_console(it, depth - 1) for it in held)


def writes_to_console(handler: Any) -> bool:
    if isinstance(handler, logging.FileHandler):
        return handler.baseFilename in _CONSOLE_PATHS
    try:
        if isinstance(handler, logging.StreamHandler):
            return is_console(handler.stream)
        attributes = vars(handler)
        # absl's handler and MemoryHandler delegate to another; rich's has a console with a file.
        inner = attributes.get("_current_handler") or attributes.get("target")
        if isinstance(inner, logging.Handler):
            return writes_to_console(inner)
        return is_console(getattr(attributes.get("console"), "file", None))
    except Exception:
        return False
