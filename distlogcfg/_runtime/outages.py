"""Tells the user when an output cannot be written, and when it works again."""

from __future__ import annotations

import logging
import os
from functools import partial
from time import time
from typing import Any

from .._records.content import own_record
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .._sinks.outputs import Output
from .._system import paths
from .._system.signals import quietly

_ONE_WRITER = (
    "{} takes only one writer for a file, as an object store's mount does. Workers' records are not filed, "
    "and `stacks`, `set` and `native: log` do not work. Set DISTLOG_DIR to a disk or a file server"
)
_ONE_TROUBLE = 86_400.0
"""Seconds for which only one process reports an error of the run folder, unless the folder works again."""


class Outages:
    """Reports the outages of one plan's outputs."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter, self._outputs = emitter, emitter.outputs
        self._trouble, self._has_reported = "", False
        """The dedup key of the last error of the rank's file, and whether this process reported it for the
        job."""
        for output in self._outputs.all:
            output.sink.outage.report = partial(self._report, output)

    def report_losses(self) -> None:
        """Says how many records were dropped by each output that never worked again."""
        for output in self._outputs.all:
            if output.sink.outage.dropped:
                self._report(output, "lost", None, output.sink.outage.dropped)

    def check_folder(self) -> str | None:
        """Returns a notice if the rank's workers cannot write to its file.

        The workers then say nothing themselves.
        """
        try:
            if self._outputs.file:
                self._outputs.file.check_shared()
        except paths.OneWriterOnly as error:
            self._emitter.dedup_store.is_first(_key_of(error), _ONE_TROUBLE, time())
            return _ONE_WRITER.format(self._emitter.plan.log_dir)
        return None

    def _report(self, failing: Output, state: str, error: Exception | None, dropped: int) -> None:
        """Writes a notice to every output that works, whatever its level.

        A loss of records is never hidden.
        """
        sink, outputs = failing.sink.description, self._outputs
        message = {
            "failed": f"cannot write to {sink} ({error}); records are dropped until it works again",
            "resumed": f"writing to {sink} works again; {dropped} records were dropped",
            "lost": f"{dropped} records could not be written to {sink}",
        }[state]
        count: dict[str, Any] = {} if error else {"dropped": dropped}
        record = own_record("distlogcfg", logging.WARNING, message, event=f"sink_{state}", sink=sink, **count)
        resumed = failing if state == "resumed" else None
        targets = [output for output in outputs.all if output is resumed or not output.sink.outage.dropped]
        is_for_console = failing.sink is not outputs.file or self._reports_for_job(state, error)
        shown = False
        for output in (target for target in targets if is_for_console or not target.is_console):
            if not (shown and output.sink is outputs.fallback):
                shown = output.sink.take(record) or shown
        if (
            is_for_console
            and job_console.is_console_fd(2)
            and not any(output.is_console for output in outputs.all)
        ):
            with quietly(OSError):
                os.write(2, f"distlogcfg: {message}\n".encode("utf-8", "backslashreplace"))

    def _reports_for_job(self, state: str, error: Exception | None) -> bool:
        """Whether this process should tell the console about an outage of its file.

        All ranks and workers use the same folder, so the first to meet an error reports it for all. A
        launcher leaves that to its ranks.
        """
        if self._emitter.plan.identity.role == "launcher":
            return False
        if error:
            self._trouble, self._has_reported = _key_of(error), False
        store = self._emitter.dedup_store
        is_reporter = self._has_reported or store.is_first(self._trouble, _ONE_TROUBLE, time())
        self._has_reported = is_reporter and state != "resumed"
        if is_reporter and state == "resumed":
            store.release(self._trouble)
        return is_reporter


def _key_of(error: Exception) -> str:
    return f"run folder: {getattr(error, 'errno', None)}"
