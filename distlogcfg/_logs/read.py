"""Turns a source's bytes into records. No input stops it, and no line is lost."""

import json
import os
import re
from operator import itemgetter
from typing import Protocol

from .._records.file_names import PASS_ON
from .._records.text import strip_escapes
from .._records.tracebacks import HEADER
from .._records.values import Cleaner
from . import codec
from .batch import Batch, own_batch, shape_of
from .formats.crashes import open_crash
from .formats.flight_recorder import parse_dump
from .formats.launchers import open_notice, parse_launcher_line
from .formats.layouts import restored
from .formats.native import parse_native_line
from .formats.own_text import open_own_text
from .formats.python import parse_log_line
from .limits import check_events, check_world
from .prefixes import NO_PREFIX, Prefix, Prefixes, prefix_like
from .record import TYPES, Kind, Record, event_of, has_message, kind_of, make_record, normalise
from .source import Source
from .templates import SAME_DIGITS, Templates
from .times import parse_time, stamp

_START = re.compile(r'\{"(?:time|@timestamp)":')
_BAR_END = re.compile(r"\[\d+:\d\d[^\[\]]{0,40}(?:/s|s/\w+)[^\[\]]{0,300}\]")
_GLUED = re.compile(
    rf"(?<=[^\s:\]])\s*(?=\[rank\d+\]:|{re.escape(HEADER)}:$|slurmstepd[\w.-]*: |srun: |terminate called )"
    rf"|(?<=\^C)(?=[^\s^])|(?<=\])(?=\[rank\d+\]:|{re.escape(HEADER)}|slurmstepd|srun: )"
)
"""Where another writer's line begins behind one that was cut short."""
_PASSED_ON = re.compile(re.escape(PASS_ON) + b".*")
_DATE = re.compile(r"20\d\d-\d\d-\d\d[ T_]\d\d:\d\d:\d\d")
_ENVELOPES = ("log", "textPayload")
"""Where Docker's and Google's JSON keep a line."""
_DECODER = json.JSONDecoder()
_MAX_LEARNT = 100_000


class Block(Protocol):
    """A record of several lines."""

    is_complete: bool

    def take(self, line: str) -> bool: ...
    def record(self) -> Record: ...


class Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.is_binary = False
        self._key = ""
        self._near: str | None = None
        """A time with a year, for the lines that have none."""
        self._has_own_times = False
        self._prefixes = Prefixes()
        self._blocks: dict[str, tuple[Block, Prefix, int, str]] = {}
        self._before: dict[str, str] = {}
        """Each writer's line before."""
        self._by_process: dict[tuple[str, int], int] = {}
        self._out: list[tuple[int, str, Record]] = []
        self._line_number = 0
        self._last_speaker = ""
        self._templates, self._ranks_learnt = Templates(), 0
        self._known: object = None

    def read(self, size: int, to_the_end: bool = True) -> Batch | None:
        """The next records, or None once there are no more for now. Raises `PastLimit`."""
        if batch := self._read(size, to_the_end):
            check_events(record for record in batch.records if "distlog" in record)
            for _, rank, _, world_size, _, _, role, *_ in set(batch.shapes):
                if role:
                    check_world(rank, world_size, self.source.path)
        return batch

    def _read(self, size: int, to_the_end: bool) -> Batch | None:
        data = self.source.read(size, to_the_end)
        if data and self.source.is_spool:
            data, self._key = _PASSED_ON.sub(b"", data), self._written_at() or ""
        if data and self.source.is_dump:
            self._add_dump(data)
        elif data and not self._blocks and (batch := own_batch(data)):
            for _, rank, _, _, host, pid, *_ in () if self.source.is_rank_file else set(batch.shapes):
                self._learn(host, pid, rank)
            self._key, self._has_own_times = batch.keys[-1], True
            return batch
        elif data:
            data = _with_redraws_apart(data.replace(b"\r\n", b"\n"))
            text = data.decode("utf-8", "backslashreplace")
            self.is_binary |= not self._line_number and not self._key and _is_binary(data)
            self._prefixes.preview(text)
            if self._near is None and (date := _DATE.search(text)):
                self._near = parse_time(date[0])
            self._take_all(text.split("\n"), data.translate(SAME_DIGITS).split(b"\n"))
        if self._blocks:
            self._close_passed(not data or (to_the_end and self.source.is_read), len(data) < size // 2)
        out, self._out = sorted(self._out, key=itemgetter(0)), []
        records = [record for _, _, record in out]
        keys, shapes = [key for _, key, _ in out], list(map(shape_of, records))
        return Batch(records, keys, shapes, None) if data or out else None

    def _close_passed(self, is_over: bool, has_paused: bool) -> None:
        for speaker, (block, _, began, _) in list(self._blocks.items()):
            # A rank's traceback is mostly its last word, so no line of its own will come to close it.
            is_passed = block.is_complete and speaker != self._last_speaker and has_paused
            if is_over or is_passed or self._line_number - began > 10_000:
                self._close(speaker)

    def _take_all(self, lines: list[str], shapes: list[bytes]) -> None:
        recall, blocks, before, out = self._templates.recall, self._blocks, self._before, self._out
        self._check_knowledge()
        for number, (line, shape) in enumerate(zip(lines, shapes, strict=True), self._line_number + 1):
            if (known := recall(shape, line)) and known[1] not in blocks:
                record, speaker, text = known
                if record["time"] and not self._has_own_times:
                    self._key = self._near = record["time"]
                self._last_speaker, before[speaker] = speaker, text
                out.append((number, self._key, record))
            elif line and not line.isspace():
                self._line_number = number
                self._take_and_learn(line, shape)
        self._line_number = number

    def _take_and_learn(self, line: str, shape: bytes) -> None:
        records, blocks = len(self._out), len(self._blocks)
        self._take(line)
        speaker = self._last_speaker
        is_alone = (len(self._out), len(self._blocks)) == (
            records + 1,
            blocks,
        ) and speaker not in self._blocks
        if self._check_knowledge() and is_alone:
            self._templates.learn(shape, line, self._out[-1][2], speaker, self._before.get(speaker, "\n"))

    def _check_knowledge(self) -> bool:
        """Returns whether all is as it was that gives a line's head its meaning."""
        known, self._known = (
            self._known,
            (self._prefixes.knowledge(), self._ranks_learnt, (self._near or "")[:7]),
        )
        if known != self._known:
            self._templates.forget()
        return known == self._known

    def _learn(self, host: str | None, pid: int | None, rank: int | None) -> None:
        if host and pid and rank is not None and len(self._by_process) < _MAX_LEARNT:
            process = host.partition(".")[0], pid
            self._ranks_learnt += self._by_process.get(process) != rank
            self._by_process[process] = rank

    def _take(self, line: str) -> None:
        """A line may hold a cut record, the redraws of a progress bar and whole records, in any order."""
        prefix, rest = self._prefixes.split(strip_escapes(line.removeprefix("\ufeff").rstrip("\r")))
        if "{" not in rest:
            self._add_text(rest.replace("\0", "\r"), prefix)  # another writer's line may begin behind a NUL
            return
        for part in rest.split("\0"):
            done, start = 0, 0 if part.startswith("{") else _find_start(part, 0)
            while start >= 0:
                if found := _json_at(part, start):
                    self._add_text(part[done:start], prefix)
                    self._add_json(found[0], prefix)
                    done = found[1]
                start = _find_start(part, max(done, start + 1))
            self._add_text(part[done:], prefix)

    def _add_json(self, data: Record, prefix: Prefix) -> None:
        if (wrapped := _unwrapped(data)) is not None:
            when = parse_time(str(data.get("time") or data.get("timestamp")))
            self._key, self._near = when or self._key, when or self._near
            for line in wrapped.split("\n"):
                self._take(line)
            return
        record = normalise(data)
        if record["time"] and "role" in data:
            self._key, self._near, self._has_own_times = record["time"], record["time"], True
        if "rank" in data:
            self._prefixes.learn(prefix, record["rank"])
            self._learn(record["host"], record["pid"], record["rank"])
            self._out.append((self._line_number, self._key, record))
        else:
            self._add(record, prefix, self._line_number, self._key)

    def _add_text(self, text: str, prefix: Prefix) -> None:
        """Each redraw of a bar is a line of its own, and so is what another writer put behind it."""
        if "s" in text and "[" in text:
            text = _BAR_END.sub("\\g<0>\r", text)
        if (
            "[rank" in text
            or HEADER in text
            or "srun: " in text
            or "slurmstepd" in text
            or "terminate c" in text
        ):
            is_quoted = text.startswith(("Original", " ")) and "%|" not in text
            text = text if is_quoted or open_own_text(text) else _GLUED.sub("\r", text)
        for number, piece in enumerate(text.replace("\xa0", " ").split("\r")):  # a pasted console has those
            inner, rest = self._prefixes.split(piece) if number else (NO_PREFIX, piece)
            if inner.text:
                outer = prefix.text.partition("[rank")[0]
                self._add_line(
                    inner._replace(text=outer + inner.text, fields=prefix.fields | inner.fields), rest
                )
            else:
                self._add_line(prefix, piece)

    def _add_line(self, prefix: Prefix, line: str) -> None:
        if not line or line.isspace():
            return
        speaker = self._last_speaker = prefix.text
        near, before = self._near, self._before.get(speaker, "")
        if len(self._before) < _MAX_LEARNT:
            self._before[speaker] = line
        if own := open_own_text(line):
            if speaker in self._blocks:
                self._close(speaker)
            self._blocks[speaker] = own, prefix, self._line_number, self._key
            return
        record = None if line[0] == " " and speaker in self._blocks else _parse_line(line, near)
        if (
            record
            and HEADER in record["message"]
            and record["message"].endswith(":")
            and speaker not in self._blocks
        ):
            record["message"] = record["message"].partition(HEADER)[0]  # a logger has put its head before it
            self._add(record, prefix, self._line_number, self._key)
            record, line = None, f"{HEADER}:"
        if speaker in self._blocks and self._continue(speaker, line, record):
            return
        block = None if record else open_crash(line, prefix.is_torchs_hook, before) or open_notice(line)
        if block:
            self._blocks[speaker] = block, prefix, self._line_number, self._key
        else:
            self._add(record or make_record("text", None, line), prefix, self._line_number, self._key)

    def _continue(self, speaker: str, line: str, record: Record | None) -> bool:
        """Returns whether the speaker's open block took the line. Another process's line may fall between
        those of a block that has no prefix."""
        block = self._blocks[speaker][0]
        if record is None or kind_of(record) is Kind.FRAME or (record["level"] is None and line[0] == "["):
            if block.take(line):
                return True
            self._close(speaker)
        elif block.is_complete or kind_of(record) is Kind.LAUNCHER:
            self._close(speaker)
        return False

    def _close(self, speaker: str) -> None:
        block, prefix, began, key = self._blocks.pop(speaker)
        record = block.record()
        if kind_of(record) is Kind.STACK and "pid" in self.source.hints:
            record["time"] = self._written_at()
        self._add(record, prefix, began, key)

    def _add_dump(self, data: bytes) -> None:
        try:
            self._add({**parse_dump(data), "time": self._written_at()}, NO_PREFIX, 0, "")
        except ValueError as error:
            self.source.damage = str(error)

    def _written_at(self) -> str | None:
        try:
            return stamp(os.path.getmtime(self.source.path))
        except OSError:
            return None

    def _add(self, record: Record, prefix: Prefix, line_number: int, key: str) -> None:
        group_rank = record.pop("_group_rank", None)
        if prefix.fields or self.source.hints:
            if prefix.fields.get("rank") is not None and prefix.text.endswith("]:"):
                record["rank"] = prefix.fields["rank"]  # torch knows better than a word in the message
            for name, value in (self.source.hints | prefix.fields).items():
                if name == "logger" or (name != "_task" and record.get(name) is None):
                    record[name] = value
            if prefix.is_filtered:
                record["distlog"] = {**event_of(record), "filtered": True}
            if "_task" in prefix.fields and kind_of(record) is Kind.LAUNCHER and record["logger"] != "slurm":
                self._prefixes.tasks_are_ranks, record["rank"] = False, None
        if record["rank"] is None:
            record["rank"] = group_rank
        if record["pid"]:
            self._learn(record["host"], record["pid"], record["rank"])
            record["rank"] = self._by_process.get(
                (str(record["host"]).partition(".")[0], record["pid"]), record["rank"]
            )
        # Beside our records, a line keeps its place: its own time may be in another zone.
        if record["time"] and not self._has_own_times:
            key = self._key = self._near = record["time"]
        self._out.append((line_number, key, record))


def _with_redraws_apart(data: bytes) -> bytes:
    """Makes a line of each redraw of a bar, unless it needs the prefix at the start of its line."""
    if b"\r" not in data:
        return data
    lines = data.split(b"\n")
    for at, line in enumerate(lines):
        if b"\r" in line and not prefix_like(strip_escapes(line[:400].decode("utf-8", "replace"))):
            lines[at] = line.replace(b"\r", b"\n")
    return b"\n".join(lines)


def _parse_line(line: str, near: str | None) -> Record | None:
    return parse_native_line(line, near) or parse_launcher_line(line) or parse_log_line(line, near)


def _unwrapped(data: Record) -> str | None:
    """The line, if this is a collector's envelope round it."""
    is_bare = data.keys() <= {"message", "timestamp", "ingestionTime", "logStreamName", "eventId"}
    keys = (*_ENVELOPES, "message") if is_bare else _ENVELOPES
    return (
        None if "role" in data else next((data[key] for key in keys if isinstance(data.get(key), str)), None)
    )


def _is_binary(data: bytes) -> bool:
    """A log may have runs of NUL bytes, where it was truncated while a process wrote to it."""
    text = re.sub(b"\0{16,}", b"", data[:8192]).decode("utf-8", "replace")
    return len(re.findall("[\0-\6\x0e-\x1a\ufffd]", text)) > max(2, len(text) / 10)


def _find_start(text: str, begin: int) -> int:
    return match.start() if (match := _START.search(text, begin)) else -1


def _json_at(text: str, start: int) -> tuple[Record, int] | None:
    """The record that begins there, and where it ends."""
    try:
        data, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    if isinstance(data, dict) and (ours := restored(data)):
        data = {**{key: ours[key] for key in TYPES if key in ours}, **ours}
    if not isinstance(data, dict) or not (has_message(data) or _unwrapped(data) is not None):
        return None
    try:
        codec.loads(text[start:end])
    except ValueError:
        data = Cleaner().fields(data)  # another program's JSON, with NaN or a lone surrogate
    return data, end
