"""Points descriptors 1 and 2 at the pipes that lead to their spools, and restores them."""

from __future__ import annotations

import ctypes
import fcntl
import os
import resource
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import NamedTuple

from .._common.spools import SPOOL
from .._identity.console_files import Console, FileId, file_id
from .._identity.identity import file_stem
from .._plan.plan import Plan
from .._sinks import console_fd
from .._sinks.dedup.host_store import SHARED_MEMORY
from .._sinks.job_console import job_console
from .._system import paths
from .._system.descriptors import copy_high, open_high
from .._system.signals import quietly, unless_from_signal
from . import helpers
from .helpers import CannotStart, DedupSettings, Spool

_NAMES = {1: "stdout", 2: "stderr"}
_PIPE_SIZE = 1 << 20


class _Redirected(NamedTuple):
    """A descriptor that leads to a spool."""

    spool: Spool
    files: tuple[FileId | None, ...]
    """The files that the spool's three descriptors were open on.

    The program may close them, and reuse the numbers.
    """
    target: FileId | None
    """What the descriptor now points at: the pipe, or the spool itself if there is no drain."""

    @property
    def own_descriptors(self) -> list[int]:
        return [own for own, file in zip(self.spool[1:], self.files, strict=True) if file_id(own) == file]


class Redirection:
    def __init__(self) -> None:
        self._redirected: dict[int, _Redirected] = {}
        self._before, self._folder = Console(), ""
        self._follower: int | None = None
        self._drain: int | None = None
        """The helpers' pids, until they have been found dead."""

    def start(self, plan: Plan, console: Console, job: DedupSettings) -> tuple[Console, list[str]]:
        """Redirects the descriptors, and starts the helpers. `plan` is the follower's.

        Returns the job's console from now on, and any notices for the user.
        """
        console = self.restore(console)
        job_console.install(console, False, job_console.receiver)
        if not (numbers := _numbers_to_redirect()):
            return console, []
        if obstacle := _obstacle(plan):
            return console, [f"`native: log` is off in this process: {obstacle}"]
        try:
            spools, writers = _open_spools(plan, numbers)
        except paths.OneWriterOnly:
            return console, []  # the notice about the rank's file says so
        except unless_from_signal(OSError) as error:
            return console, [f"`native: log` is off in this process: {error}"]
        self._before, self._folder, notices = console, plan.run_dir or "", []
        try:
            self._follower = helpers.start_follower(
                plan, {number: spools[number].path for number in numbers}, job
            )
        except CannotStart as error:
            notices.append(self._without_follower(f"could not start ({error})"))
        with quietly(CannotStart):
            self._drain = helpers.start_drain(spools.values())
        for number, spool in spools.items():
            _point(number, at=writers[number] if self._drain else spool.descriptor)
            os.close(writers[number])
            self._redirected[number] = _Redirected(spool, tuple(map(file_id, spool[1:])), file_id(number))
            console_fd.original_consoles[number] = spool.console, file_id(spool.console)
        if 1 in numbers:
            _flush_c_by_lines()
        stdout = file_id(1) if 1 in numbers else None
        redirected = (
            Console(stdout, file_id(2), stdout, stdout) if stdout else console._replace(stderr=file_id(2))
        )
        return redirected, notices

    def check(self) -> str | None:
        """Restarts the drain if it has died. If the follower has died, it returns a notice, once."""
        if self._drain and not helpers.is_alive(self._drain):
            self._drain = None
            with quietly(CannotStart):
                whole = [
                    redirected.spool
                    for redirected in self._redirected.values()
                    if len(redirected.own_descriptors) == 3
                ]
                self._drain = helpers.start_drain(whole) if whole else None
        if self._follower is None or helpers.is_alive(self._follower):
            return None
        self._follower = None
        return self._without_follower("has died")

    def after_fork(self) -> None:
        """Call in a forked child.

        If it outlives the rank, the helpers then stay only while it holds the pipes.
        """
        self._follower = self._drain = None
        for redirected in self._redirected.values():
            if redirected.spool.descriptor in redirected.own_descriptors:
                os.close(redirected.spool.descriptor)

    def restore(self, console: Console) -> Console:
        """Points the descriptors back, and returns the job's console.

        The helpers end when the pipes' last writer has gone.
        """
        all_redirected, self._redirected, self._follower, self._drain = self._redirected, {}, None, None
        for number, redirected in all_redirected.items():
            del console_fd.original_consoles[number]
            own = redirected.own_descriptors
            if redirected.spool.console in own and file_id(number) == redirected.target:
                _point(number, at=redirected.spool.console)
            for descriptor in own:
                os.close(descriptor)
                console_fd.forget_descriptor(descriptor)
        return self._before if all_redirected else console

    def _without_follower(self, what: str) -> str:
        return (
            f"the process that makes records of native output {what}. "
            f"That output is now only in {self._folder}, where `distlogcfg view` reads it"
        )


def _numbers_to_redirect() -> list[int]:
    """The descriptors whose output is to become records.

    A terminal is left alone, since a person needs it as it is.
    """
    if not job_console.is_console_fd(2) or os.isatty(2):
        return []
    has_stdout = job_console.is_console_fd(1)
    return [1, 2] if has_stdout and not (os.isatty(0) and os.isatty(1)) else [2]


def _obstacle(plan: Plan) -> str | None:
    """Why `native: log` cannot work in this process, if it cannot."""
    if not plan.run_dir:
        return "it needs `file.dir`"
    if not paths.is_folder("/proc/self/fd"):
        return "it needs Linux"
    if os.getpid() == 1:
        return "process 1 would become the parent of the follower; start it through `distlogcfg run`"
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY:
        return "`ulimit -f` limits the size of files"
    return None


def _open_spools(plan: Plan, numbers: list[int]) -> tuple[dict[int, Spool], dict[int, int]]:
    """Opens a spool for each descriptor, and the writing end of its pipe.

    If it raises, it leaves nothing behind.
    """
    stem = f"{plan.run_dir}/{file_stem(plan.identity)}.{plan.identity.pid}"
    paths.make_folders(os.path.dirname(stem))
    spools, writers = {}, {}
    with ExitStack() as undo:

        def opened(descriptor: int) -> int:
            undo.callback(os.close, descriptor)
            return descriptor

        for number in numbers:
            path = f"{stem}.{_NAMES[number]}-{time.monotonic_ns():x}{SPOOL}"
            file = opened(open_high(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600))
            undo.callback(_remove, path)
            paths.check_shared(path)  # the follower opens it too
            fcntl.flock(file, fcntl.LOCK_SH)
            os.write(file, b"\n")  # on a disk that is full already, this fails
            reader, writers[number] = map(opened, _named_pipe())
            spools[number] = Spool(path, file, reader, opened(copy_high(number)))
        undo.pop_all()
    return spools, writers


def _remove(path: str) -> None:
    with quietly(OSError):
        os.unlink(path)


def _named_pipe() -> tuple[int, int]:
    """Makes a pipe, and returns its two ends.

    Its name is removed at once. But it still shows under /proc, and tells a child that this pipe leads to a
    spool.
    """
    with tempfile.TemporaryDirectory(
        dir=SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    ) as folder:
        os.mkfifo(path := f"{folder}/pipe{SPOOL}")
        reader = open_high(path, os.O_RDONLY | os.O_NONBLOCK, 0)
        writer = os.open(path, os.O_WRONLY)
    os.set_blocking(reader, True)
    with quietly(OSError):
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
    return reader, writer


def _point(number: int, at: int) -> None:
    with quietly(OSError, ValueError, AttributeError):
        getattr(sys, f"__{_NAMES[number]}__").flush()
    os.dup2(at, number)
    console_fd.forget_descriptor(number)


def _flush_c_by_lines() -> None:
    """Makes C's stdout flush after each line. NCCL writes through it, and an abort would lose its buffer."""
    if not getattr(sys.__stdout__, "write_through", False):
        with quietly(AttributeError, ValueError):
            libc = ctypes.CDLL(None)
            libc.setlinebuf(ctypes.c_void_p.in_dll(libc, "stdout"))
