"""The lines of Python's loggers, warnings and progress bars.

Loggers share one tolerant grammar: a head of times, levels, names and ranks, in any order and between any
usual separators, and then the message.
"""

from __future__ import annotations

import re

from ..parsed_record import LEVEL_OF_LETTER, Kind, Record, make_record
from ..times import parse_time, with_year

_LEVELS = "DEBUG|INFO|WARNING|WARN|ERROR|CRITICAL|FATAL|SUCCESS|TRACE"
_SYNONYMS = {"WARN": "WARNING", "FATAL": "CRITICAL"}
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,:]\d+)?"
_LONGEST_HEAD = 250

WARNING = re.compile(r"(?P<caller>\S{1,500}:\d+): (?P<category>\w*Warning): (?P<text>.*)")
BAR = re.compile(r".{0,600}?(?<!\d)(?:\d+%\|.{0,300}\| *[\d.]+\w?/|\d+\w+ \[\d+:\d\d.{0,30}(?:/s|s/\w+))")
MAY_HAVE_HEAD = re.compile(
    rf"\[?(?:\d\d[\d:/-]|[Rr]ank)|.{{0,105}}?(?:{_LEVELS}|\[NeMo |\[(?:info|warning|error|debug) *\])"
)
"""A line that begins with a time or a rank, or has a level near its start."""

_PIECE = re.compile(
    r"(?P<before>[\s\[\]|:,/<>()-]{0,12})(?:"
    rf"(?P<time>\d{{4}}[-/]\d\d[-/]\d\d[ T_]{_CLOCK}(?:Z| ?[+-]\d\d:?\d\d\b)?)"
    rf"|(?P<short_time>(?P<month>\d\d)[-/](?P<day>\d\d)(?:/(?P<year>(?:\d\d){{1,2}}))? (?P<clock>{_CLOCK}))"
    rf"|(?P<clock_alone>{_CLOCK})"
    rf"|(?P<level>(?:{_LEVELS})(?![\w.])|(?<=\[)(?:{_LEVELS.lower()})(?= *\]))"
    r"|NeMo (?P<nemo_level>[DIWEC])\b"
    r"|(?i:rank[ =:_]{0,2})(?P<rank>\d{1,9})(?=[\]:|/]| [|-])"
    r"|(?P<caller>[A-Za-z_][\w./-]*(?::[\w<>]+)?:\d+(?::[\w<>]+)?)(?=[\]:|)]| [-|>])"
    r"|(?P<name>[\w.-]+)(?=[\]:|]| +[-|] | >>| +[A-Z]{4})"
    r")"
)
"""One part of a head, with the separators before it."""
_END_OF_HEAD = re.compile(r" *[\])]? *(?:(?:--?|\||>>)(?: |$)|: *)?")
_OF_MULTIPROCESSING = (
    "process shutting down",
    "process exiting with exitcode",
    "child process calling self.run",
)


def read_warning(match: re.Match[str], near: str | None) -> Record:
    caller = match["caller"].rpartition("/")[2]
    return make_record("py.warnings", "WARNING", match["text"], caller=caller, category=match["category"])


def read_bar(match: re.Match[str], near: str | None) -> Record:
    return make_record("progress", "INFO", match.string.strip(), Kind.PROGRESS)


def read_logged(match: re.Match[str], near: str | None) -> Record | None:
    """Reads a logger's line. None unless its head has a level, a time or a rank."""
    line, head, position = match.string, _Head(near), 0
    while position < _LONGEST_HEAD and (piece := _PIECE.match(line, position)) and head.take(piece):
        position = piece.end()
    if not (head.level or head.fields.get("time") or "rank" in head.fields):
        return None
    separator = _END_OF_HEAD.match(line, head.end)
    message = line[separator.end() if separator else head.end :]
    return make_record(_logger_of(head, line, message), head.level, message, **head.fields)


class _Head:
    """What the pieces at the start of a line have said so far."""

    def __init__(self, near: str | None) -> None:
        self._near = near
        self.level: str | None = None
        self.name: str | None = None
        self.fields: Record = {}
        """Its `time`, `rank` and `caller`."""
        self.end = 0
        """Where the last piece ends that is surely not a part of the message."""

    def take(self, piece: re.Match[str]) -> bool:
        """Returns whether the piece belongs to the head. A second level, time or rank begins the message."""
        what = piece.lastgroup or ""
        if what == "name":
            return self._take_name(piece)
        if what in self.fields or (what == "level" and self.level):
            return False
        if what == "level":
            self.level = _SYNONYMS.get(piece[what], piece[what].upper())
        elif what == "nemo_level":
            self.level, self.name = LEVEL_OF_LETTER[piece[what]], self.name or "nemo"
        elif what in ("time", "short_time"):
            self.fields["time"] = self._time_of(piece)
        elif what == "rank":
            self.fields["rank"] = int(piece[what])
        elif what == "caller":
            self.fields["caller"] = piece[what]
        self.end = piece.end()
        return True

    def _take_name(self, piece: re.Match[str]) -> bool:
        if self.level and (self.name or not _is_logger_after_level(piece)):
            return False
        is_aside = self.name is not None and "[" in piece["before"]  # such as a thread's, after the logger's
        if not (piece["name"].isdecimal() or is_aside):
            self.name = piece["name"]
        if self.level:
            self.end = piece.end()
        return True

    def _time_of(self, piece: re.Match[str]) -> str | None:
        if piece["time"]:
            return parse_time(piece["time"].replace("/", "-"), local=True)
        if piece["year"]:
            date = f"20{piece['year'][-2:]}-{piece['month']}-{piece['day']}"
            return parse_time(f"{date} {piece['clock']}", local=True)
        return with_year(piece["month"], piece["day"], piece["clock"], self._near)


def _is_logger_after_level(piece: re.Match[str]) -> bool:
    """Whether a word names the logger. It may just as well begin the message, as in `INFO: loss: 3`."""
    word, before, after = piece["name"], piece["before"], piece.string[piece.end() : piece.end() + 3]
    if before in (":", "/"):
        return after[:1] in ":]"
    is_in_brackets = "[" in before and after.startswith("]")
    is_between_bars = after in (" - ", " | ") and before.endswith(after)
    is_dotted = "." in word.strip(".") and after.startswith(":")
    return not word[0].isdigit() and (is_in_brackets or is_between_bars or is_dotted)


def _logger_of(head: _Head, line: str, message: str) -> str:
    if message.startswith(_OF_MULTIPROCESSING) or re.match(r"\[[A-Z]+/", line):
        return "multiprocessing"
    if head.name and head.level:
        return head.name
    module: str = head.fields.get("caller", ".py").partition(":")[0]
    if not module.endswith(".py"):
        return module  # loguru's and LLaMA-Factory's caller begins with the logger's name
    return "transformers" if re.match(r"\[[A-Z]+\|", line) else "unknown"
