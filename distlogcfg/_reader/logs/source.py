"""One input, read in pieces of whole UTF-8 lines without keeping it open."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import json
import lzma
import os
import re
import sys
import zlib
from contextlib import suppress
from typing import Any

from ..._common.file_names import CONTINUED, OLDER
from ..._common.spools import SPOOL, parsed_bytes
from ..._common.times import stamp
from .codec import array_as_lines
from .limits import LARGEST_ARRAY, LARGEST_DUMP, LONGEST_LINE, PastLimit

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

STDIN = "-"
COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"(\xb5/\xfd": zstd.open,
}
_OWN_NAME = re.compile(
    r"(?:rank(\d+|-unknown)|launcher)\.(.+?)(?:\.(\d+)\.(stack|nccl(?:\.\d+)?\.log|std\w+-\w+\.spool)"
    r"|\.jsonl(?:\.\d+)?)(?:\.gz|\.bz2|\.xz|\.zst)?"
)
_DUMP_NAME = re.compile(r"(?:flight_recorder|nccl_trace|comm_lib_trace)_rank_(\d+)")
_JSON_ARRAY = re.compile(rb'\s*\[\s*\{\s*"')
_MAIN_PID = re.compile(rb'"pid":(\d+),"role":"main"')
_HOLE = re.compile(rb"\0{4096,}")
"""What a file has where it was truncated while a process wrote to it."""
_LONGEST_START = 200_000


_END = 48_000
"""The bytes that are read from a file's end.

Three heartbeats and a long traceback fit, unless the rank writes much in between.
"""
_FIRST_LINE = 4096
_EVENT, _HEARTBEAT = b'"distlog":{"', b'"distlog":{"event":"heartbeat"'
_CLEAN_EXIT = b'"distlog":{"event":"exit"}}\n'
_HEARTBEATS, _LAST_LINES = 3, 3
"""A straggler is judged on three heartbeats. The last lines give the step, the usual gap and a last error."""
_START = b'"distlog":{"event":"start"'


def is_named_by_us(name: str) -> bool:
    return bool(_OWN_NAME.fullmatch(name) or _DUMP_NAME.fullmatch(name))


class Source:
    """A file, or standard input. What its name says about its writer is in `hints`."""

    def __init__(self, path: str, **hints: Any) -> None:
        self.path, self.hints = path, hints
        self.is_rank_file = self.is_dump = False
        if name := _OWN_NAME.fullmatch(os.path.basename(path)):
            self.hints = {"rank": int(name[1]) if (name[1] or "").isdecimal() else None, "host": name[2]}
            if name[3]:
                self.hints["pid"] = int(name[3])
            self.is_rank_file = not name[4]
        elif name := _DUMP_NAME.fullmatch(os.path.basename(path)):
            self.hints, self.is_dump = {"rank": int(name[1])}, True
        self.damage: str | None = None
        self._raw = _Raw(path)
        self.is_spool = path.endswith(SPOOL)
        """Whether it holds native output. Only the end that has not become records is read."""
        self._raw.offset = parsed_bytes(path) if self.is_spool else 0
        self._unpacked: Any = None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._array: io.BytesIO | None = None
        self._is_begun = False
        self._unfinished = b""
        self._chosen: list[bytes] | None = None
        """If only some lines of the file are to be read: those that are left."""

    @property
    def offset(self) -> int:
        return self._raw.offset

    @property
    def has_gap(self) -> bool:
        return self._raw.gap != (0, 0) or self._chosen is not None

    @property
    def is_stream(self) -> bool:
        return self.path == STDIN or not os.path.isfile(self.path)

    def size(self) -> int:
        try:
            return 0 if self.path == STDIN else os.path.getsize(self.path)
        except OSError:
            return 0

    @property
    def is_read(self) -> bool:
        """Whether it is a plain file, and `read` has given all that it has."""
        is_plain = not (self.is_stream or self._unpacked or self._array)
        return is_plain and not (self._unfinished or self._raw.ahead) and self.offset >= self.size()

    def written_at(self) -> str | None:
        try:
            return stamp(os.path.getmtime(self.path))
        except OSError:
            return None

    def last_bytes(self, size: int) -> Source | None:
        """A source for the lines within so many bytes of the file's end.

        None if the file must be read whole.
        """
        start = self.size() - size
        if start <= self.offset or not (
            self.is_rank_file and self.path.endswith((".jsonl", f".jsonl{OLDER}"))
        ):
            return None
        late = Source(self.path)
        with open(self.path, "rb") as file:
            file.seek(start)
            late._raw.offset = start + len(file.readline())
        return late

    def keep_only(self, lines: bytes) -> None:
        """Makes the source give these lines in place of the file."""
        self._chosen = [lines]

    def keep_ending_lines(self, wants_last_lines: bool) -> None:
        """Cuts the source down to what says how a rank ended, which is all that a list of runs needs."""
        lines = (
            ending_lines(self.path, wants_last_lines)
            if self.is_rank_file and self.path.endswith(".jsonl") and not self.offset
            else None
        )
        if lines:
            self.keep_only(lines)
        else:
            self.skip_middle()

    def copy_of_start(self) -> int:
        """The length of its first line, if that is a copy of an earlier part's start record; otherwise 0."""
        return _copy_of_start(self.path) if self.is_rank_file and not self.is_stream else 0

    def skip_copy_of_start(self) -> None:
        self._raw.offset = self.copy_of_start()

    def skip_middle(self) -> None:
        """Skips the middle of a large file, unless the file holds several attempts of a rank."""
        if (
            self.size() > 2 * _END
            and not self.path.endswith(COMPRESSED)
            and not (self.is_dump or self.is_spool)
        ):
            with open(self.path, "rb") as file:
                head, tail = file.read(_END), os.pread(file.fileno(), _END, start := self.size() - _END)
            if not self.is_rank_file or {*_MAIN_PID.findall(head)[-1:]} == {*_MAIN_PID.findall(tail)}:
                self._raw.gap = head.rfind(b"\n") + 1, start + tail.find(b"\n") + 1

    def read(self, size: int, to_the_end: bool = True) -> bytes:
        """Whole lines, about `size` bytes of them; nothing once there are no more for now.

        With `to_the_end`, a last line that lacks its newline counts as whole.
        """
        if self._chosen is not None:
            return self._chosen.pop() if self._chosen else b""
        pieces, held = [self._unfinished], len(self._unfinished)
        while data := self._array.read(size) if self._array else self._utf8(size):
            end = 0 if self.is_dump else data.rfind(b"\n") + 1
            if not (end or self.is_dump):
                data = _HOLE.sub(b"\0", data)
                end = data.rfind(b"\r") + 1 if held > size else 0  # a bar may be redrawn for days
            if end:
                self._unfinished = data[end:]
                return b"".join([*pieces, data[:end]])
            held += len(data)
            self._check_size(held)
            pieces.append(data)
        self._unfinished = b"" if to_the_end else b"".join(pieces)
        return b"".join(pieces) if to_the_end else b""

    def _check_size(self, held: int) -> None:
        what, limit = ("a dump", LARGEST_DUMP) if self.is_dump else ("a line", LONGEST_LINE)
        if held > limit:
            raise PastLimit(f"{self.path} has {what} of more than {limit // 10**6} MB, which is the limit")

    def _utf8(self, size: int) -> bytes:
        is_first = not self._is_begun
        data = self._bytes(max(size, 64) if is_first else size)
        if is_first and data and not (self.is_dump or self.is_spool) and not data.startswith(b"\0"):
            encoding = json.detect_encoding(data)
            if encoding != "utf-8" and b"\0\0\0\0" not in data[:64]:
                self._decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
        while self._decoder and data and not (text := self._decoder.decode(data)):
            data = self._bytes(size)
        data = text.encode("utf-8", "backslashreplace") if self._decoder and data else data
        if is_first and _JSON_ARRAY.match(data):
            self._array = io.BytesIO(self._rest_as_lines(data, size))
            return self._array.read(size)
        return data

    def _bytes(self, size: int) -> bytes:
        try:
            if not self._is_begun and (start := self._raw.peek()):
                self._is_begun = True
                unpack = next(
                    (opener for magic, opener in _UNPACKERS.items() if start.startswith(magic)), None
                )
                self._unpacked = unpack and unpack(self._raw)
            return (
                b"" if self.damage else self._unpacked.read1(size) if self._unpacked else self._raw.read(size)
            )
        except FileNotFoundError:
            pass  # a rank removes its empty stack file as it exits
        except EOFError:
            self.damage = "is cut short"
        except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            self.damage = f"the rest cannot be read ({getattr(error, 'strerror', None) or error})"
        return b""

    def _rest_as_lines(self, start: bytes, size: int) -> bytes:
        """Reads the rest of a JSON array, and returns one line for each of its items."""
        pieces, held = [start], len(start)
        while data := self._utf8(size):
            pieces.append(data)
            if (held := held + len(data)) > LARGEST_ARRAY:
                raise PastLimit(
                    f"{self.path} is a JSON array of more than {LARGEST_ARRAY // 10**6} MB, the limit"
                )
        return array_as_lines(b"".join(pieces))


def _copy_of_start(path: str) -> int:
    with suppress(OSError), open(path, "rb") as file:
        return len(line) if CONTINUED in (line := file.readline(_LONGEST_START)) else 0
    return 0


class _Raw:
    """Reads the bytes.

    A file is opened anew for each piece, so that there may be more inputs than descriptors.
    """

    def __init__(self, path: str) -> None:
        self._path, self.offset = path, 0
        self._stream = 0 if path == STDIN else None
        self.ahead = b""
        self._inode: int | None = None
        self.gap = 0, 0
        """The bytes between these offsets are passed over."""

    def peek(self) -> bytes:
        self.ahead = self.ahead or self._next(4096)
        return self.ahead

    def read(self, size: int) -> bytes:
        if not self.ahead:
            return self._next(size)
        data, self.ahead = self.ahead[:size], self.ahead[size:]
        return data + self._next(size - len(data)) if len(data) < size and self._stream is None else data

    def _next(self, size: int) -> bytes:
        if self._stream is None and self.offset == 0 and not os.path.isfile(self._path):
            self._stream = os.open(self._path, os.O_RDONLY)
        if self._stream is not None:
            data = os.read(self._stream, size)
        else:
            self.offset = self.gap[1] if self.offset == self.gap[0] else self.offset
            size = min(size, self.gap[0] - self.offset) if self.offset < self.gap[0] else size
            data = self._from_file(size)
        self.offset += len(data)
        return data

    def _from_file(self, size: int) -> bytes:
        with open(self._path, "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if self._inode not in (None, status.st_ino) and self._path.endswith(".jsonl"):
                if rest := self._rest_of_older_part(size):
                    return rest
                self.offset, self.gap = _copy_of_start(self._path), (0, 0)
            elif status.st_size < self.offset:
                self.offset = 0  # it was truncated, as logrotate's copytruncate does
            self._inode = status.st_ino
            return os.pread(file.fileno(), size, self.offset)

    def _rest_of_older_part(self, size: int) -> bytes:
        """Reads on in the older part, if the file has been rotated while we read it."""
        with suppress(OSError), open(self._path + OLDER, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_ino == self._inode:
                return os.pread(file.fileno(), size, self.offset)
        return b""


def ending_lines(path: str, wants_last_lines: bool) -> bytes | None:
    """A rank's first line and, from the end of its file, its events, its last heartbeats and its last lines.

    Returns None if the file must be read whole, as when it holds several attempts. Without
    `wants_last_lines`, a rank that ended well gives only its very last line.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        start = max(os.fstat(descriptor).st_size - _END, 0)
        tail = os.pread(descriptor, _END, start)
        head = os.pread(descriptor, _FIRST_LINE, 0) if start else tail
    finally:
        os.close(descriptor)
    first = head[: head.find(b"\n") + 1]
    tail = tail[tail.find(b"\n") + 1 :]
    last_own = _MAIN_PID.match(tail, max(tail.rfind(b'"pid":', 0, tail.rfind(b'"role":"main"')), 0))
    if _START not in first or not (last_own and last_own[0] in first):
        return None
    has_ended_well = tail.endswith(_CLEAN_EXIT)
    cut = _start_of_last(tail, _LAST_LINES if wants_last_lines or not has_ended_well else 1)
    rest = b"".join([*_events_before(tail, cut), tail[cut:]])
    return None if _START in rest else first + rest


def _start_of_last(data: bytes, lines: int) -> int:
    position = len(data)
    for _ in range(lines):
        position = data.rfind(b"\n", 0, max(position - 1, 0)) + 1
    return position


def _events_before(data: bytes, end: int) -> list[bytes]:
    found, heartbeats = [], 0
    while (at := data.rfind(_EVENT, 0, end)) >= 0:
        end, is_heartbeat = data.rfind(b"\n", 0, at) + 1, data.startswith(_HEARTBEAT, at)
        if is_heartbeat:
            heartbeats += 1
        if not is_heartbeat or heartbeats <= _HEARTBEATS:
            found.append(data[end : data.find(b"\n", at) + 1])
    return found[::-1]
