"""Shows a failure once on a text console, however many ranks meet it.

An error is shown in full if it is new to the job. A traceback that has been shown is not new, and nor is a
follow-on error, such as a lost peer, after a failure has been shown. Those are cut to one line, and further
copies of that line are held back. A process without a file cuts only exact repeats, since the rest would be
lost.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from logging import WARNING, LogRecord

from ..._common.message_templates import mask_numbers
from ..._common.tracebacks import HEADER, exception_from_text, summary_of, without_rank_prefix
from ..._records.content import EVENT, content_of, event_name, own_record, stamped, writer_of
from ..._records.follow_ons import FollowOn, first_in_table, read_error
from ..._records.text import FOLLOWS, REPEATS
from .line_dedup import LineDedup
from .store import DedupStore

_FAILURE = "a failure has been shown"
_JUST_BEFORE = 5.0
"""Seconds before a failing exit within which a traceback is taken for its reason."""


class FailureDedup:
    def __init__(self, window: float, show: Callable[[LogRecord, int], None]) -> None:
        self._window, self._show = window, show
        self._lines = LineDedup(window, show)
        """The lines that stand for repeated tracebacks."""
        self._traceback_at = 0.0
        """When this process last had a traceback of its own."""
        self.is_filed: Callable[[], bool] = lambda: False
        self.share(DedupStore(), DedupStore(), lambda: None)

    def share(self, in_job: DedupStore, on_console: DedupStore, count_crash: Callable[[], None]) -> None:
        """Sets the stores: that of the whole job, and that of the processes which surely write to this
        console.

        With the second, a host whose console is read by itself still shows one line about its failure.
        `count_crash` is called for each crash that is held back.
        """
        self._in_job, self._on_console, self._count_crash = in_job, on_console, count_crash
        self._lines.store = on_console

    def take(self, record: LogRecord) -> bool:
        """Returns True if it has shortened the record or held it back, and False if the record is to be shown
        as it is."""
        name, event = event_name(record), record.__dict__.get(EVENT, {})
        if name == "verdict":
            return not self._is_new_verdict(event, record.created)
        if record.levelno < WARNING or name not in (None, "crash"):
            return False
        traceback, follow_on = read_error(record)
        is_filed = self.is_filed()
        if is_filed and follow_on:
            return self._take_follow_on(record, traceback, follow_on)
        if not traceback:
            return False
        self._traceback_at = record.created
        if name == "crash" and "thread" not in event and writer_of(record).role == "main":
            self.rank_fails(record.created)
        return self._take_traceback(record, traceback, is_filed)

    def rank_fails(self, now: float) -> None:
        """Call when this rank crashes or exits with an error.

        If it has just shown a traceback, that counts as the job's failure.
        """
        if now - self._traceback_at < _JUST_BEFORE:
            self._in_job.is_first(_FAILURE, self._window, now)
            self._leave_no_line_for([FollowOn.STOP, FollowOn.REPORT], now)

    def _take_traceback(self, record: LogRecord, traceback: str, is_filed: bool) -> bool:
        key = without_rank_prefix(traceback)
        if self._in_job.is_first(_without_numbers(key) if is_filed else key, self._window, record.created):
            return False
        line = _with_message(record, _summary(record, traceback) + REPEATS)
        if not self._show_unless_repeat(line, ignores_numbers=is_filed) and event_name(record) == "crash":
            self._count_crash()
        return True

    def _show_unless_repeat(self, line: LogRecord, ignores_numbers: bool) -> bool:
        held = self._lines.admit(line, ignores_numbers)
        if held is not None:
            self._show(line, held)
        return held is not None

    def _take_follow_on(self, record: LogRecord, traceback: str, follow_on: FollowOn) -> bool:
        is_news = bool(traceback) and self._in_job.is_first(_FAILURE, self._window, record.created)
        row = first_in_table(traceback)
        # torchrun's table follows its own line about the exit, and adds to that only if it quotes a rank.
        if is_news and not (row and traceback.count(HEADER) == 1):
            return False
        if traceback and _own_words(record):  # they may say more, such as that a checkpoint was not saved
            self._show_unless_repeat(
                _with_message(record, _summary(record, traceback) + FOLLOWS), ignores_numbers=True
            )
            return True
        if not self._on_console.is_first(follow_on, self._window, record.created):
            return True
        if traceback:
            words = _summary(record, traceback).partition(". ")[0]
            if row and (is_news or follow_on is FollowOn.DEATH):  # otherwise it may only have lost a peer
                words += ": rank {} has exitcode {}".format(*row)
            record = _with_message(record, words + FOLLOWS)
        self._show(record, 0)
        return True

    def _is_new_verdict(self, verdict: dict[str, object], now: float) -> bool:
        """Whether no other node's launcher has shown the same verdict here.

        No follow-on error is shown after a verdict.
        """
        self._leave_no_line_for(FollowOn, now)
        key = [verdict.get(name) for name in ("folder", "cause", "suspect_ranks")]
        return self._on_console.is_first(key, self._window, now)

    def _leave_no_line_for(self, follow_ons: Iterable[FollowOn], now: float) -> None:
        """Marks these follow-on errors as shown, since they could add nothing to what is about to be."""
        for follow_on in follow_ons:
            self._on_console.is_first(follow_on, self._window, now)

    def flush(self) -> None:
        self._lines.flush()


def _without_numbers(traceback: str) -> list[str]:
    """A traceback's lines, with the numbers masked in its messages.

    Sizes and addresses differ from rank to rank.
    """
    return [line if line.startswith("  ") else mask_numbers(line) for line in traceback.splitlines()]


def _own_words(record: LogRecord) -> str:
    """What the program logged together with the traceback."""
    message = "" if event_name(record) == "crash" else content_of(record)[0]
    return without_rank_prefix(message.partition(HEADER)[0]).strip().rstrip(":")


def _summary(record: LogRecord, traceback: str) -> str:
    """The record's own words, and its exception's."""
    if event_name(record) == "crash":
        return content_of(record)[0]
    raised = summary_of(exception_from_text(without_rank_prefix(traceback)))
    return ": ".join(filter(None, [_own_words(record), raised]))


def _with_message(record: LogRecord, message: str) -> LogRecord:
    """A copy that has no traceback."""
    place, event = (record.pathname, record.lineno), record.__dict__.get(EVENT, {})
    line = own_record(record.name, record.levelno, message, place, content_of(record)[1], **event)
    return stamped(line, record.created)
