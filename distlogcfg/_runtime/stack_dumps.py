"""Leaves the Python stack in the run folder when a signal ends the process.

faulthandler writes from C, so it works while a rank is stuck in a collective, and the process dies as fast
as without it. A Python handler would wait for the collective to return. A rank has one file for this, to
which its workers add only if they crash. A signal that someone else handles is left to them.
"""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from typing import Any

from .._system import paths
from .._system.descriptors import is_open_on, is_ours, open_for_append
from .._system.signals import quietly

_FATAL = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT)


class StackDumps:
    def __init__(self) -> None:
        self.path: str | None = None
        self._sigaction: Any = None
        self._descriptor = self._owner = 0
        self._on_fatal: dict[int, int] = {}
        self._on_sigterm: dict[int, int] = {}
        """For each signal that we took, faulthandler's handler."""

    def reconfigure(self, path: str | None, is_owner: bool) -> None:
        """Sends the dumps to this file, or with None stops them.

        `is_owner` is true in the rank, and false in its workers.
        """
        self._sigaction = sys.modules.get("distlogcfg._system.sigaction")
        if path is None or self._sigaction is None:
            self._close()
        elif not (self._descriptor and is_open_on(self._descriptor, path)):
            with quietly(OSError):  # the folder cannot be written, which the rank's file reports
                if is_owner or paths.exists(path):
                    self._open(path, is_owner)

    def _open(self, path: str, is_owner: bool) -> None:
        opened, handler_of = open_for_append(path), self._sigaction.handler_of
        self._remove_if_empty(but=path)
        self.path, self._owner = path, os.getpid() if is_owner else 0
        if self._descriptor not in (0, opened) and is_ours(self._descriptor):
            # The number stays, so faulthandler need not be set again, over what the program has set since.
            os.dup2(opened, self._descriptor, inheritable=False)
            os.close(opened)
        else:
            self._descriptor = opened
        if not (faulthandler.is_enabled() or any(map(handler_of, _FATAL))):
            self._take_fatal()
        if is_owner and not (self._on_sigterm or handler_of(signal.SIGTERM)):
            # One thread only: walking the others' stacks while they run can crash.
            faulthandler.register(signal.SIGTERM, self._descriptor, all_threads=False, chain=True)
            self._on_sigterm = {signal.SIGTERM: handler_of(signal.SIGTERM)}

    def _take_fatal(self) -> None:
        faulthandler.enable(self._descriptor, all_threads=True)
        self._on_fatal = {number: self._sigaction.handler_of(number) for number in _FATAL}

    def before_handlers(self, install: Callable[[], None]) -> None:
        """The patch for the function with which a DataLoader worker installs torch's signal handlers.

        It puts faulthandler on top of them again, so that a worker that crashes leaves its stack and torch
        still gets the signal.
        """
        was_ours = bool(self._on_fatal)
        self._leave_fatal()
        install()
        if was_ours:
            self._take_fatal()

    def at_exit(self) -> None:
        self._remove_if_empty()
        if self._sigaction and self._sigaction.replaced(self._on_fatal):
            self._leave_fatal()  # or Python would, as it shuts down, and less carefully

    def _close(self) -> None:
        self.leave_sigterm()
        self._leave_fatal()
        self._remove_if_empty()
        if self._descriptor and is_ours(self._descriptor):
            os.close(self._descriptor)
        self.path, self._descriptor = None, 0

    def was_sigterm_reset(self) -> bool:
        """Whether the program had a handler for SIGTERM, and has given it the default action again."""
        return self._owner == os.getpid() and not self._sigaction.handler_of(signal.SIGTERM)

    def leave_sigterm(self) -> None:
        ours, self._on_sigterm = self._on_sigterm, {}
        if ours:
            self._sigaction.keep_later_handlers(ours, lambda: faulthandler.unregister(signal.SIGTERM))

    def _leave_fatal(self) -> None:
        ours, self._on_fatal = self._on_fatal, {}
        if ours:
            self._sigaction.keep_later_handlers(ours, faulthandler.disable)

    def _remove_if_empty(self, but: str = "") -> None:
        with quietly(OSError):
            is_own = self._owner == os.getpid() and self.path != but
            if self.path and is_own and not os.path.getsize(self.path):
                os.unlink(self.path)
