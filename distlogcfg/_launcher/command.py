"""Runs a command as if it had been started in this process's place: with its streams and its signals."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import sleep, time
from typing import NamedTuple

from .._system.proc import read_proc

_ENDING = frozenset({signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM})
_JOB_CONTROL = frozenset({signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU, signal.SIGCONT})
_PASSED_ON = signal.valid_signals() - _JOB_CONTROL - {signal.SIGCHLD, signal.SIGKILL}
_SET_PARENT_DEATH_SIGNAL = 1
"""`PR_SET_PDEATHSIG`, for Linux's `prctl`."""
_SPREAD = 0.05
"""Seconds that a sender gets to reach all the processes that it means to."""


class CommandExit(NamedTuple):
    """How the command ended. The field names are keys of the `ended` record."""

    pid: int
    code: int
    """Negative for a signal."""
    signal: int | None = None
    """The first signal that asked the job to end."""
    signalled_at: float | None = None


class Command:
    """Starts a command.

    Raises `OSError` if it cannot. From then on, our signals are blocked until `wait` takes them.
    """

    def __init__(self, arguments: Sequence[str], environ: Mapping[str, str]) -> None:
        self._signals = {number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN}
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # were it ignored, the exit code would be lost
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*self._signals, signal.SIGCHLD})
        self._probe, self._sent_to_group = _SignalProbe(), set[int]()
        prepare = partial(_before_exec, os.getpid(), mask)
        self._process = subprocess.Popen(arguments, env=environ, close_fds=False, preexec_fn=prepare)
        self.pid = self._process.pid

    def wait(self) -> CommandExit:
        """Passes signals on until the command has ended. As process 1 of a container, it reaps orphans."""
        first: tuple[int, float] | tuple[()] = ()
        while (code := self._reap()) is None:
            number = signal.sigwait({*self._signals, signal.SIGCHLD})
            if number in _ENDING:
                first = first or (int(number), time())
            if number != signal.SIGCHLD and not self._command_has_received(number):
                with suppress(OSError):
                    os.kill(self.pid, number)
        self._probe.end()
        if not first and (pending := signal.sigpending() & _ENDING):  # it reached the command first
            first = int(min(pending)), time()
        return CommandExit(self.pid, code, *first)

    def _reap(self) -> int | None:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self.pid:
                self._process.returncode = os.waitstatus_to_exitcode(ended[1])
                break
        return self._process.returncode

    def _command_has_received(self, number: int) -> bool:
        """Whether the signal went to the command too, as Ctrl-C and Slurm's signals do.

        Passing on a second copy would interrupt the shutdown that the first has begun.
        """
        sleep(_SPREAD)
        if pending := self._probe.pending():
            self._sent_to_group |= pending
            self._probe.end()
            self._probe = _SignalProbe()
        if number not in self._sent_to_group:
            return False
        self._sent_to_group &= signal.sigpending()  # those that came with it, and are still to be handled
        with suppress(OSError):
            return os.getpgid(self.pid) == os.getpgrp()
        return False


def _before_exec(parent: int, mask: Iterable[int]) -> None:
    """Runs in the command's process.

    It has the kernel kill the command when we die, since SIGKILL cannot be passed on.
    """
    with suppress(AttributeError):  # only Linux can
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:  # we died before that call
        os.kill(os.getpid(), signal.SIGKILL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


class _SignalProbe:
    """An idle process in our process group, which shows whether a signal was sent to the whole group.

    All its signals are blocked, so one that it gets stays pending.
    """

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):  # in an image without `cat`, every signal is passed on
            nowhere = subprocess.DEVNULL
            self._process = subprocess.Popen(
                "cat", stdin=subprocess.PIPE, stdout=nowhere, stderr=nowhere, restore_signals=False
            )

    def pending(self) -> set[int]:
        with suppress(OSError):
            status = read_proc(self._process.pid, "status").splitlines() if self._process else []
            bits = next((int(line.split()[1], 16) for line in status if line.startswith("ShdPnd:")), 0)
            return {number for number in _PASSED_ON if bits >> (number - 1) & 1}
        return set()

    def end(self) -> None:
        if self._process:
            self._process.communicate()


def end_like(ending: CommandExit) -> int:
    """Ends this process by the command's signal, if it died of one. Otherwise returns the exit code."""
    if ending.code >= 0:
        return ending.code
    number = -ending.code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    return 128 + number  # process 1 cannot be ended by its own signal
