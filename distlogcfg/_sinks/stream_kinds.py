"""Tells what a stream leads to, and who reads it."""

from __future__ import annotations

import io
import os
from typing import Any

from .._system.signals import unless_from_signal


def number_of(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except unless_from_signal(Exception):
        return None


def is_notebook(stream: Any) -> bool:
    return type(stream).__module__.startswith(("ipykernel", "google.colab", "marimo"))


def is_capture(stream: Any) -> bool:
    """Whether a stream is a file, a buffer or a mock.

    Those keep what they are given, where a tee passes it on.
    """
    is_file = isinstance(stream, (io.TextIOWrapper, io.StringIO)) and number_of(stream) not in (1, 2)
    return is_file or type(stream).__module__ in ("unittest.mock", "mock.mock")


def is_watched(stream: Any) -> bool:
    """Whether a person is likely to be reading: a terminal or a notebook."""
    number = number_of(stream)
    return is_notebook(stream) or (number is not None and os.isatty(number))


def screen_of(stream: Any) -> str:
    """Who reads a stream: a `machine`, or a person, in `plain` text or in `colour`."""
    if not is_watched(stream):
        return "machine"
    return "plain" if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else "colour"
