"""The follower's life: it starts with the rank, and ends when the last writer of the spools has gone."""

from __future__ import annotations

import ctypes
import fcntl
import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from time import monotonic

from .._common.spools import FILED, filed_of
from .._identity.identity import Placement
from .._identity.tracker import tracker
from .._plan.plan import Plan
from .._sinks.dedup.sharing import DedupSharing
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .._sinks.outputs import Outputs
from .spool_parser import Lines

_PAUSES = 0.002, 0.5
"""The shortest and the longest time between two looks, in seconds."""
_QUIET = 0.5
"""Seconds of silence after which a line, or a record of several, counts as whole."""
_TO_THE_JOB = signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2
"""A scheduler may send these to every process. The job's last lines come after them."""


ROOM = 4 << 20
"""Bytes that are set aside ahead of the writers, so that their writes still work when the disk fills up."""
_READ_SIZE = 16 << 10
_KEEP_SIZE, _PUNCH_HOLE = 1, 2
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64


def main() -> None:
    """Reads its orders from stdin, and answers with the follower's pid."""
    plan, paths, consoles, job = pickle.load(sys.stdin.buffer)
    tails = {number: Tail(path) for number, path in paths.items()}
    for number in _TO_THE_JOB:
        signal.signal(number, signal.SIG_IGN)
    if pid := os.fork():
        os.write(1, b"%d" % pid)
        os._exit(0)
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in (0, 1, 2):
        os.dup2(consoles.get(standard, nothing), standard)
    os.chdir("/")
    emitter, dedup = _as_the_rank(plan, *job)
    _follow([(tail, Lines(emitter, number)) for number, tail in tails.items()])
    for output in emitter.outputs.all:
        output.sink.flush()
    dedup.leave(sweep=True)
    for tail in tails.values():
        tail.remove()
    with suppress(OSError):
        os.rmdir(plan.run_dir)  # it is empty if the program said nothing
    os._exit(0)


def _as_the_rank(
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


def _follow(spools: list[tuple[Tail, Lines]]) -> None:
    is_over = threading.Event()

    def wait_for_the_end() -> None:
        for tail, _ in spools:
            tail.wait_for_writers()
        is_over.set()

    threading.Thread(target=wait_for_the_end, daemon=True).start()
    pause, heard = _PAUSES[0], {tail: monotonic() for tail, _ in spools}
    while True:
        is_last, is_idle, now = is_over.is_set(), True, monotonic()
        for tail, lines in spools:
            if data := tail.read():
                is_idle, heard[tail] = False, now
                lines.take(data)
                tail.note_filed(lines.held)
            elif lines.held and (is_last or now - heard[tail] > _QUIET):
                lines.flush()
                tail.note_filed(0)
        if is_idle and is_last:
            return
        if is_idle:
            is_over.wait(pause)
        pause = min(pause * 1.5, _PAUSES[1]) if is_idle else _PAUSES[0]


class Tail:
    def __init__(self, path: str) -> None:
        self._path, self._spool = path, os.open(path, os.O_RDWR)
        self._offset = filed_of(path)  # not 0 if it takes over from a follower that died
        self._progress = os.open(path + FILED, os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._progress, fcntl.LOCK_EX)  # tells the parent of the rank that we live
        self._freed = -ROOM
        self.note_filed(0)

    def read(self) -> bytes:
        """What is new."""
        data = os.pread(self._spool, _READ_SIZE, self._offset)
        self._offset += len(data)
        return data

    def note_filed(self, held: int) -> None:
        """All but the last `held` bytes are records. Their space goes back to the writers, where the file
        system can do that."""
        filed = max(0, self._offset - held)
        with suppress(OSError):
            os.pwrite(self._progress, b"%20d" % filed, 0)
        if filed - self._freed > ROOM // 8:
            _fallocate(self._spool, _KEEP_SIZE | _PUNCH_HOLE, 0, filed)
            _fallocate(self._spool, _KEEP_SIZE, self._offset, ROOM)
            self._freed = filed

    def wait_for_writers(self) -> None:
        fcntl.flock(self._spool, fcntl.LOCK_EX)

    def remove(self) -> None:
        for path in (self._path, self._path + FILED):
            with suppress(OSError):
                os.unlink(path)
