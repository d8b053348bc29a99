"""The follower: a program that makes records of a rank's spools, until their last writer has gone."""

from __future__ import annotations

import ctypes
import fcntl
import os
import pickle
import sys
import threading
from contextlib import suppress
from time import monotonic

from .._common.spools import PROGRESS, parsed_bytes
from .._identity.identity import Placement
from .._identity.tracker import tracker
from .._plan.plan import Plan
from .._sinks.dedup.sharing import DedupSharing
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .._sinks.outputs import Outputs
from .drain import detach
from .spool_parser import SpoolParser

_PAUSES = 0.002, 0.5
"""The shortest and the longest time between two reads, in seconds."""
_QUIET = 0.5
"""Seconds of silence after which a line, or a record of several, counts as whole."""


ROOM = 4 << 20
"""Bytes that are set aside ahead of the writers, so that their writes still work when the disk fills up."""
_READ_SIZE = 16 << 10
_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64


def main() -> None:
    """Reads its plan and its spools from stdin, prints its pid, and follows the spools."""
    plan, paths, consoles, job = pickle.load(sys.stdin.buffer)
    readers = {number: SpoolReader(path) for number, path in paths.items()}
    detach()
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(consoles.get(standard, nothing), standard)
    os.chdir("/")
    emitter, dedup = _emitter_as_rank(plan, *job)
    _follow([(reader, SpoolParser(emitter, number)) for number, reader in readers.items()])
    for output in emitter.outputs.all:
        output.sink.flush()
    dedup.leave(sweep=True)
    for reader in readers.values():
        reader.remove()
    with suppress(OSError):
        os.rmdir(plan.run_dir)  # it is empty if the program said nothing
    os._exit(0)


def _emitter_as_rank(
    plan: Plan, place: Placement, token: str, since: float, console_group: str
) -> tuple[Emitter, DedupSharing]:
    tracker.known, tracker.place = plan.identity, place
    job_console.install(None, True, lambda hook, text: False)
    emitter = Emitter(lambda: None, lambda *_: None)
    dedup = DedupSharing(emitter)
    emitter.reconfigure(plan, Outputs(plan, None, opens_files=False))
    emitter.has_begun, dedup.since = True, since
    dedup.reconfigure(token, plan.identity._replace(role="child"))
    dedup.give_to_console(console_group)
    return emitter, dedup


def _follow(spools: list[tuple[SpoolReader, SpoolParser]]) -> None:
    is_over = threading.Event()

    def wait_for_the_end() -> None:
        for reader, _ in spools:
            reader.wait_for_writers()
        is_over.set()

    threading.Thread(target=wait_for_the_end, daemon=True).start()
    pause, read_at = _PAUSES[0], {reader: monotonic() for reader, _ in spools}
    while True:
        is_last, is_idle, now = is_over.is_set(), True, monotonic()
        for reader, parser in spools:
            if data := reader.read():
                is_idle, read_at[reader] = False, now
                parser.take(data)
                reader.note_parsed(parser.held)
            elif parser.held and (is_last or now - read_at[reader] > _QUIET):
                parser.flush()
                reader.note_parsed(0)
        if is_idle and is_last:
            return
        if is_idle:
            is_over.wait(pause)
        pause = min(pause * 1.5, _PAUSES[1]) if is_idle else _PAUSES[0]


class SpoolReader:
    """Reads a spool as it grows, and keeps disk space reserved for its writers."""

    def __init__(self, path: str) -> None:
        self._path, self._spool = path, os.open(path, os.O_RDWR)
        self._offset = parsed_bytes(path)  # not 0 if it takes over from a follower that died
        self._progress = os.open(path + PROGRESS, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._progress, fcntl.LOCK_EX)  # tells the parent of the rank that we live
        self._freed = -ROOM
        self.note_parsed(0)

    def read(self) -> bytes:
        """Returns the next bytes, or nothing if there are none yet."""
        data = os.pread(self._spool, _READ_SIZE, self._offset)
        self._offset += len(data)
        return data

    def note_parsed(self, held: int) -> None:
        """Records that all but the last `held` bytes have become records, and frees their disk space where
        that is possible."""
        parsed = max(0, self._offset - held)
        with suppress(OSError):
            os.pwrite(self._progress, b"%20d" % parsed, 0)
        if parsed - self._freed > ROOM // 8:
            _fallocate(self._spool, _KEEP_SIZE | _PUNCH_HOLE, 0, parsed)
            _fallocate(self._spool, _KEEP_SIZE, self._offset, ROOM)
            self._freed = parsed

    def wait_for_writers(self) -> None:
        fcntl.flock(self._spool, fcntl.LOCK_EX)

    def remove(self) -> None:
        for path in (self._path, self._path + PROGRESS):
            with suppress(OSError):
                os.unlink(path)
