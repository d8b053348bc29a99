"""Under `native: log`, points descriptors 1 and 2 at files, and starts the process that follows those.

A file never blocks its writer, never gives it EPIPE, and holds every line if the follower dies. A pipe or a
thread can do none of that.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import pickle
import resource
import subprocess
import sys
import time
from typing import NamedTuple

from .._identity import run_id
from .._identity.console import Console, FileId, file_id
from .._identity.model import Placement
from .._plan.model import Plan
from .._signals import quietly, unless_from_signal
from .._sinks import shared_fd
from .._sinks.job_console import job_console
from .._sinks.own_fd import copy_high
from .._sinks.spool import SUFFIX

_START = "import sys; sys.path[:] = sys.argv[1:]; from distlogcfg._follower.main import main; main()"
_LEAN = "-S", "-B", "-X", "no_debug_ranges"
"""No start-up hooks, and as little memory as may be."""
_HOME = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_PATIENCE = 60.0
"""Seconds that the follower gets to start."""
_NAMES = {1: "stdout", 2: "stderr"}
Job = tuple[Placement, str, float, str]
"""What the follower needs to join the job's tables of repeats."""


class _Taken(NamedTuple):
    """A descriptor that points at a spool."""

    original: int
    console: FileId | None
    spool: FileId | None


class Native:
    def __init__(self) -> None:
        self._taken: dict[int, _Taken] = {}
        self._before = Console()
        self._follower: tuple[int, str] | None = None
        """Its pid and its folder, until it has been found dead."""

    def take(self, plan: Plan, console: Console, job: Job) -> tuple[Console, list[str]]:
        """Returns the job's console from now on, and what the user should be told. `plan` is the
        follower's."""
        console, numbers = self.give_back(console), []
        job_console.claim(console, False, job_console.receiver)
        if job_console.holds(2) and not os.isatty(2):  # a person at a terminal needs it as it is
            has_stdout = job_console.holds(1) or job_console.shares_stderr()
            numbers = [1, 2] if has_stdout and not (os.isatty(0) and os.isatty(1)) else [2]
        if not numbers:
            return console, []
        if obstacle := _obstacle(plan):
            return console, [f"`native: log` is off in this process: {obstacle}"]
        try:
            spools = _open_spools(plan, numbers)
        except unless_from_signal(OSError) as error:
            return console, [f"`native: log` is off in this process: {error}"]
        notices = self._start_follower(plan, {it: path for it, (path, _) in spools.items()}, job)
        for number, (_, spool) in spools.items():
            self._taken[number] = _Taken(copy_high(number), file_id(number), file_id(spool))
            _move(spool, number)
            shared_fd.detours[number] = self._taken[number][:2]
        if 1 in numbers:
            _flush_c_by_lines()
        self._before, stdout = console, file_id(1) if 1 in numbers else None
        return Console(stdout or console.stdout, file_id(2), stdout or console.stdout_for_records), notices

    def _start_follower(self, plan: Plan, paths: dict[int, str], job: Job) -> list[str]:
        """The process that is started here forks the follower and exits, so the job gets no child."""
        consoles = {it: os.dup(it) for it in (1, 2) if it in paths or _NAMES[it] == plan.stream}
        try:
            started = subprocess.run(
                [sys.executable, *_LEAN, "-c", _START, *(it for it in sys.path if it), _HOME],
                input=pickle.dumps((plan, paths, consoles, job)),
                capture_output=True,
                pass_fds=list(consoles.values()),
                start_new_session=True,
                timeout=_PATIENCE,
            )
            if started.stdout.isdigit():
                self._follower = int(started.stdout), plan.run_dir or ""
                return []
            reason = started.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        except unless_from_signal(OSError, subprocess.TimeoutExpired) as error:
            reason = getattr(error, "strerror", None) or "it took too long"
        finally:
            for it in consoles.values():
                os.close(it)
        return [_without_follower(f"could not start ({reason or 'it gave no reason'})", plan.run_dir or "")]

    def check(self) -> str | None:
        """What the user should be told, once, if the follower has died. A zombie has no descriptors."""
        follower = self._follower
        if follower is None or os.path.lexists(f"/proc/{follower[0]}/fd/0"):
            return None
        self._follower = None
        return _without_follower("has died", follower[1])

    def after_fork(self) -> None:
        self._follower = None

    def give_back(self, console: Console) -> Console:
        """Returns the job's console from now on. The follower ends when the spools' last writer has gone."""
        taken, self._taken, self._follower = self._taken, {}, None
        for number, it in taken.items():
            del shared_fd.detours[number]
            if file_id(it.original) != it.console:
                continue  # the program has closed it
            if file_id(number) == it.spool:
                _move(it.original, number)
            else:
                os.close(it.original)
        return self._before if taken else console


def _obstacle(plan: Plan) -> str | None:
    if not plan.run_dir:
        return "it needs `file.dir`"
    if not os.path.isdir("/proc/self/fd"):
        return "it needs Linux"
    if os.getpid() == 1:
        return "process 1 would become the parent of the follower; start the container with --init"
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return "`ulimit -f` limits the size of files"
    return None


def _open_spools(plan: Plan, numbers: list[int]) -> dict[int, tuple[str, int]]:
    """Each is locked for as long as any process can write to it, which tells the follower when to end."""
    stem = f"{plan.run_dir}/{run_id.file_stem(plan.who)}.{plan.who.pid}"
    os.makedirs(os.path.dirname(stem), exist_ok=True)
    spools: dict[int, tuple[str, int]] = {}
    try:
        for number in numbers:
            path = f"{stem}.{_NAMES[number]}-{time.monotonic_ns():x}{SUFFIX}"
            spools[number] = path, os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)
            fcntl.flock(spools[number][1], fcntl.LOCK_SH)
            os.write(spools[number][1], b"\n")  # on a disk that is full already, this fails
    except OSError:
        for path, spool in spools.values():
            os.close(spool)
            os.unlink(path)
        raise
    return spools


def _move(source: int, number: int) -> None:
    with quietly(OSError, ValueError, AttributeError):
        getattr(sys, f"__{_NAMES[number]}__").flush()
    os.dup2(source, number)
    os.close(source)
    for it in (source, number):
        shared_fd.forget_descriptor(it)


def _flush_c_by_lines() -> None:
    """NCCL writes through C's stdout, whose buffer an abort would lose. `python -u` has turned that off."""
    if not getattr(sys.__stdout__, "write_through", False):
        with quietly(AttributeError, ValueError):
            libc = ctypes.CDLL(None)
            libc.setlinebuf(ctypes.c_void_p.in_dll(libc, "stdout"))


def _without_follower(what: str, folder: str) -> str:
    return (
        f"the process that makes records of native output {what}. "
        f"That output is now only in {folder}, where `distlogcfg view` reads it"
    )
