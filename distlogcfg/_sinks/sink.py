"""The base class of the handlers that a profile writes to."""

import logging

from .._records.content import copy_of, is_vital, public_copy
from .._records.filters import LabelFilter
from .._system.signals import unless_from_signal
from .fd_writer import Outage


class Sink(logging.Handler):
    """A handler that holds no lock while it formats, and whose subclasses' `emit` never raises.

    Formatting runs the user's `__repr__`, which may log, wait for another thread or be interrupted by a
    signal.
    """

    is_console = False

    def __init__(self, description: str, base_formatter: logging.Formatter | None = None) -> None:
        """`description` names the sink in notices.

        `base_formatter` is given only if the sink's formatter is not one of ours. It is ours, and is used if
        that one raises.
        """
        super().__init__()
        self.description, self._base_formatter = description, base_formatter
        self.outage = Outage()

    def handle(self, record: logging.LogRecord) -> bool:
        """Takes a record from logging itself, when the program has put this handler on a logger."""
        passed = bool(self.filter(record))
        if passed:
            self.emit(record)
        return passed

    def take(self, record: logging.LogRecord) -> bool:
        """Takes a record from the emitter, which has checked its level.

        Returns whether the console showed it.

        The filters work on a copy. One that raises lets the record pass, and none can drop an error or an
        event of ours.
        """
        if self.filters:
            must_keep = is_vital(record)
            record = copy_of(record)
            for log_filter in self.filters:
                try:
                    passed = (
                        log_filter.filter(record) if hasattr(log_filter, "filter") else log_filter(record)
                    )
                except unless_from_signal(Exception):
                    continue
                if not (passed or must_keep):
                    return False
                record = passed if isinstance(passed, logging.LogRecord) else record
        self.emit(record)
        return self.is_console

    def format(self, record: logging.LogRecord) -> str:
        if self._base_formatter is None:
            return super().format(record)
        try:
            return self._format_their_way(record, self._base_formatter)
        except unless_from_signal(Exception):
            return self._base_formatter.format(record)

    def _format_their_way(self, record: logging.LogRecord, base: logging.Formatter) -> str:
        """Formats a record with the formatter that is not ours.

        The file overrides this, to keep its lines JSON.
        """
        return self._format_with_their_formatter(record)

    def _format_with_their_formatter(self, record: logging.LogRecord) -> str:
        """Gives that formatter a copy with `%(rank)s` and its like, and without our private attributes."""
        labelled = public_copy(record)
        LabelFilter().filter(labelled)
        return super().format(labelled)

    def close(self) -> None:
        """Does nothing, because anyone's dictConfig closes every handler."""
