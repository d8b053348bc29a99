"""`distlogcfg view`: shows a run's records, merged by time."""

import argparse
import gc
import os
import stat
import sys
import time
from collections.abc import Iterable
from operator import itemgetter

from .._common.parsed_record import Record, event_of
from .._reader.logs.codec import loads
from .._reader.logs.discover import Inputs
from .._reader.logs.merge import Copies, Entry, Keep, may_overlap, merge, to_line
from .._reader.logs.parser import Parser
from .._reader.logs.query import selection
from .._reader.logs.rank_groups import RankGrouper
from .._reader.logs.tail import last_entries
from .._records.text import escape_controls, escape_in_json, render_text, speaker
from .._sinks.stream_kinds import screen_of
from .progress_bar import Meter
from .run_lookup import located

_POLL = 0.25


def view(arguments: argparse.Namespace) -> int:
    filters = ("ranks", "level", "logger", "role", "grep", "since", "until")
    keep = selection(*(getattr(arguments, name) for name in filters))
    paths = located(arguments.inputs)
    if arguments.attempt is not None:
        keep = _within_attempt(paths, arguments.attempt, keep)
    inputs = Inputs(paths, may_be_empty=arguments.follow)
    for choice in inputs.choices:
        print(f"distlogcfg: {escape_controls(choice)}", file=sys.stderr)
    # A pipe is followed by reading it, and its end is final.
    follows = arguments.follow and (inputs.folders or not all(source.is_stream for source in inputs.sources))
    printer = _Printer(arguments.json, arguments.group)
    copies, parsers = Copies(), [Parser(source) for source in inputs.sources]
    if arguments.tail is not None:
        last, parsers = last_entries(inputs.sources, arguments.tail, keep, to_the_end=not follows)
        printer.write(last)
    if not follows:
        gc.disable()  # records hold no cycles, and scanning the millions in flight takes a third of the time
    # A bar would garble the records on the same terminal, or a pager's screen.
    with Meter(inputs.sources, is_wanted=stat.S_ISREG(os.fstat(1).st_mode) and not follows) as meter:
        while True:
            is_idle, has_copies = True, may_overlap(inputs.sources)
            for entries in merge(parsers, keep, to_the_end=not follows):
                printer.write(list(filter(copies.is_new, entries)) if has_copies else entries)
                is_idle = is_idle and not entries
                meter.tick()
            if is_idle or not follows:
                printer.flush()
            if not follows:
                return 0
            try:
                time.sleep(_POLL)
            except KeyboardInterrupt:
                printer.flush()
                raise
            parsers += map(Parser, inputs.rescan())


def _within_attempt(paths: list[str], number: int, keep: Keep | None) -> Keep:
    """Narrows a selection to the records of one attempt. It reads the inputs once to find the attempts."""
    from .._reader.diagnosis.diagnose import attempts_in
    from .report import checked_attempt, read_run

    inputs = Inputs(paths)
    if any(source.is_stream for source in inputs.sources):
        raise ValueError("--attempt reads its input twice, so it needs files and not a pipe")
    attempts = attempts_in(read_run(inputs, has_meter=True))
    checked_attempt(number, len(attempts))
    if len({attempt.first for attempt in attempts}) < len(attempts):
        raise ValueError("--attempt needs a run folder: this console's lines do not say which they belong to")

    def start_of(later: int, rank: int | None) -> str:
        """When that attempt began for a rank. Its own start record counts, since hosts' clocks differ."""
        if not 0 < later < len(attempts):
            return "~" if later else ""
        process = attempts[later].ranks.get(-1 if rank is None else rank)
        return process.first if process else firsts[later]

    firsts = [attempt.first for attempt in attempts]
    return lambda record, key: (
        start_of(number, record["rank"]) <= key < start_of(number + 1, record["rank"])
        and (keep is None or keep(record, key))
    )


class _Printer:
    def __init__(self, as_json: bool, group: bool) -> None:
        self._as_json, self._colour = as_json, screen_of(sys.stdout) == "colour"
        self._grouper = RankGrouper() if group else None

    def write(self, entries: list[Entry]) -> None:
        for start in range(0, len(entries), 2000):
            part = entries[start : start + 2000]
            if self._grouper:
                self._records(record for key, line in part for record in self._grouper.add(loads(line), key))
            elif self._as_json:
                self._lines(list(map(itemgetter(1), part)))
            else:
                self._records(loads(line) for _, line in part)

    def flush(self) -> None:
        if self._grouper:
            self._records(self._grouper.flush())

    def _records(self, records: Iterable[Record]) -> None:
        self._lines([to_line(record) if self._as_json else self._text(record) for record in records])

    def _text(self, record: Record) -> bytes:
        clock = (record["time"] or "")[:23].replace("T", " ").ljust(23)
        who = None
        if ranks := event_of(record).get("ranks"):
            who = f"ranks {ranks}{speaker({**record, 'rank': 0}).removeprefix('rank 0')}"
        return render_text(record, clock, self._colour, who).encode("utf-8", "backslashreplace")

    def _lines(self, lines: list[bytes]) -> None:
        data = b"\n".join([*lines, b""])
        if self._as_json and (not data.isascii() or b"\x7f" in data):
            data = escape_in_json(data.decode()).encode()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
