"""The follower's life: it starts with the rank, and ends when the last writer of the spools has gone."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import threading
from contextlib import suppress
from time import monotonic

from .._identity.identity import Placement
from .._identity.tracker import tracker
from .._plan.plan import Plan
from .._sinks.dedup.sharing import SharedClaims
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .._sinks.outputs import Outputs
from .spool_parser import Lines
from .spool_reader import Tail

_PAUSES = 0.002, 0.5
"""The shortest and the longest time between two looks, in seconds."""
_QUIET = 0.5
"""Seconds of silence after which a line, or a record of several, counts as whole."""
_TO_THE_JOB = signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2
"""A scheduler may send these to every process. The job's last lines come after them."""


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
    emitter, claims = _as_the_rank(plan, *job)
    _follow([(tail, Lines(emitter, number)) for number, tail in tails.items()])
    for output in emitter.outputs.all:
        output.sink.flush()
    claims.leave(sweep=True)
    for tail in tails.values():
        tail.remove()
    with suppress(OSError):
        os.rmdir(plan.run_dir)  # it is empty if the program said nothing
    os._exit(0)


def _as_the_rank(
    plan: Plan, place: Placement, token: str, since: float, audience: str
) -> tuple[Emitter, SharedClaims]:
    tracker.known, tracker.place = plan.who, place
    job_console.claim(None, True, lambda tap, text: False)
    emitter = Emitter(lambda: None, lambda *_: None)
    claims = SharedClaims(emitter)
    emitter.follow(plan, Outputs(plan, None, opens_files=False))
    emitter.has_begun, claims.since = True, since
    claims.follow(token, plan.who._replace(role="child"))
    claims.give_to_console(audience)
    return emitter, claims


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
