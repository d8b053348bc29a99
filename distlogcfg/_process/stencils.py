"""Makes a record by copying a blank one from the same line of code and the same thread.

`LogRecord.__init__` is a quarter of a record's cost, mostly for splitting the same path again. A copy
can be out of date in the names of its thread, process and task, so it is made only where nobody but
our own two sinks will read it.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from logging import Logger, LogRecord
from threading import get_ident
from typing import Any

from .._records.content import STANDARD

Stencils = dict[object, dict[str, Any]]
"""A blank record's attributes for each site, or none where others read its records."""

_MAX_SITES = 4096
_PLAIN = frozenset((int, float, str))


def record_maker(
    stencils: Stencils, is_private: Callable[[Logger], bool], seam: object
) -> Callable[..., LogRecord]:
    """A `Logger.makeRecord` that copies while `seam` is `Logger.callHandlers`.

    `is_private` is asked once for each site, so clear `stencils` when its answer may change.
    """
    original = Logger.makeRecord

    def make(
        self: Logger,
        name: str,
        level: int,
        fn: str,
        lno: int,
        msg: object,
        args: Any,
        exc_info: Any,
        func: str | None = None,
        extra: Any = None,
        sinfo: str | None = None,
    ) -> LogRecord:
        if (
            not (exc_info or sinfo or self.filters)
            and type(args) is tuple
            and (len(args) != 1 or type(args[0]) in _PLAIN)  # a lone mapping is unwrapped
            and (extra is None or (type(extra) is dict and STANDARD.isdisjoint(extra)))
            and logging.getLogRecordFactory() is LogRecord
            and Logger.callHandlers is seam
        ):
            site = (name, level, fn, lno, get_ident())
            if stencil := stencils.get(site):
                record, now = object.__new__(LogRecord), time.time()
                attributes = record.__dict__ = stencil | extra if extra else stencil.copy()
                attributes["msg"], attributes["args"], attributes["funcName"] = msg, args, func
                attributes["relativeCreated"] += (now - attributes["created"]) * 1000
                attributes["created"], attributes["msecs"] = now, now % 1 * 1000 // 1
                return record
            if stencil is None:
                if len(stencils) >= _MAX_SITES:
                    stencils.clear()
                stencils[site] = (
                    vars(LogRecord(name, level, fn, lno, "", (), None)) if is_private(self) else {}
                )
        return original(self, name, level, fn, lno, msg, args, exc_info, func, extra, sinfo)

    return make
