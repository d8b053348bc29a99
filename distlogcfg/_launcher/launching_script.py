"""Records the endings of ranks that a script has started itself, and gives the verdict.

Such a script calls `mp.spawn`, or is Lightning's rank 0.
"""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Mapping
from subprocess import Popen
from time import monotonic, sleep, time
from typing import Any

from .._capture.stock import Function
from .._profile.profile import Profile
from .._sinks.emitter import Emitter
from .._system.signals import quietly
from . import verdict
from .ended_record import ChildExit, record_exits

_RANKS_TIMEOUT = 2.0
"""Seconds for which the other ranks may take to fail too. They may be waiting for this one to exit."""


class LaunchingScript:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self.forget()

    def forget(self) -> None:
        """Forgets the ranks. After a fork they are the parent's."""
        self.has_ranks = False
        self._programs: dict[Popen[Any], int | None] = {}
        """The subprocesses that Lightning has started, each with its rank.

        `mp.spawn` reports its ranks' endings itself.
        """
        self._ending, self._is_exiting = threading.Lock(), False

    def add_program(self, rank: int | None, program: Popen[Any]) -> None:
        self.has_ranks, self._programs[program] = True, rank

    def finish(self, profile: Profile, exit: Mapping[str, Any]) -> None:
        """Call when the script is about to exit. `exit` has the facts of its exit record."""
        if not (self.has_ranks and self._emitter.plan.run_dir):
            return
        with self._ending:
            self._is_exiting = True
        if not (exit.get("code") or any(program.poll() for program in self._programs)):
            return
        with quietly(Exception):
            deadline = monotonic() + _RANKS_TIMEOUT
            while monotonic() < deadline and any(program.poll() is None for program in self._programs):
                sleep(0.02)
            # Lightning kills the other ranks on Ctrl-C, and passes SIGTERM on to them.
            exits = [
                ChildExit(rank, program.pid, code, bool(exit.get("interrupted")) or code == -signal.SIGTERM)
                for program, rank in self._programs.items()
                if (code := program.returncode) is not None
            ]
            record_exits(self._emitter, exits, time())
            verdict.give(self._emitter, profile)

    def kill_all(self, profile: Profile, is_interrupted: bool, original: Function, observer: object) -> None:
        """The patch for the method with which a thread of Lightning's kills the job when a rank has failed.

        That kills this process too, so the verdict must come first.
        """
        with self._ending:
            if self._is_exiting:
                # Without the verdict this process would be gone by now, with an exit code of its own.
                for program in self._programs:
                    program.kill()
                return
            try:
                if self._emitter.plan.run_dir:
                    with quietly(Exception):
                        self._record_kills(is_interrupted)
                        verdict.give(self._emitter, profile)
            finally:
                original(observer)

    def _record_kills(self, is_interrupted: bool) -> None:
        """Records the ranks' endings.

        After Ctrl-C this process has killed them itself, so they count as asked to end.
        """
        exits = [
            ChildExit(rank, program.pid, code := program.poll(), asked=is_interrupted or code is None)
            for program, rank in self._programs.items()
        ]
        itself = ChildExit(self._emitter.plan.identity.rank, os.getpid(), None, asked=True)
        record_exits(self._emitter, [itself, *exits], time())
