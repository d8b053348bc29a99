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
