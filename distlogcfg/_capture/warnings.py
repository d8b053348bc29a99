"""Makes a record of each warning that Python's warning filters let through.

After `logging.captureWarnings(True)` they are records already, which `integrations` gives the same form.
"""

from __future__ import annotations

import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from .._records.content import own_record
from .._records.values import safe_text
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .comparison import as_shown, with_message
from .level_gate import LevelGate
from .observation import Observation
from .stock import module_of

_STOCK = ("warnings", "_py_warnings")


def show(
    emitter: Emitter,
    levels: LevelGate,
    original: Callable[..., None],
    message: Any,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: Any = None,
    line: str | None = None,
) -> None:
    """The patch for `warnings.showwarning`."""
    arguments = message, category, filename, lineno, file, line
    if file is not None or module_of(original) not in _STOCK:
        original(*arguments)
        return
    logger, fields = logging.getLogger("py.warnings"), {"category": category.__name__}
    record = own_record(logger.name, logging.WARNING, safe_text(message), (filename, lineno), fields)
    has_own_format = module_of(warnings.formatwarning) not in _STOCK
    is_on_console = job_console.is_console_stream(sys.stderr)
    if not is_on_console:
        original(*arguments)
        if has_own_format:  # its text went to the program's capture, where we cannot see what it masks
            record = with_message(record, category.__name__)
    elif has_own_format or job_console.is_wrapper(sys.stderr):
        if not (text := Observation(record).run(original, *arguments)):
            return  # the program's format has made nothing of it, or its wrapper has logged or dropped it
        record = as_shown(record, text)
    if levels.is_wanted(logger, logging.WARNING) and logger.filter(record):
        (emitter.emit if is_on_console else emitter.write_to_file)(record)
