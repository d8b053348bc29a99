"""Leaves the Python stack in the run folder when a signal ends the process.

faulthandler writes from C, so it works while a rank is stuck in a collective, and the process
dies as fast as without it. A Python handler would wait for the collective to return.
"""

import faulthandler
import os
import signal
from collections.abc import Callable
from typing import Any

from .._sinks.file import open_for_append
from .patches import Patches


class StackDumps:
    def __init__(self, path: str, is_owner: bool) -> None:
        """Raises `OSError` if the file cannot be opened."""
        self.path, self._owner = path, is_owner and os.getpid()
        self._descriptor = open_for_append(path)
        self._patches = Patches()
        self._on_fatal = not faulthandler.is_enabled()
        if self._on_fatal:
            faulthandler.enable(self._descriptor, all_threads=True)
            self._patches.wrap(faulthandler, "enable", self._give_way)
        self._on_sigterm = is_owner and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if self._on_sigterm:
            # One thread only: walking the others' stacks while they run can crash.
            faulthandler.register(signal.SIGTERM, self._descriptor, all_threads=False, chain=True)

    def _give_way(self, original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        original(*arguments, **keywords)
        self._on_fatal = False

    def stop_on_sigterm(self) -> None:
        """Workers are ended with SIGTERM as a matter of course."""
        if not self._on_sigterm:
            return
        programs = signal.getsignal(signal.SIGTERM)
        try:
            if programs not in (signal.SIG_DFL, None):
                signal.signal(signal.SIGTERM, programs)  # raises off the main thread, before any harm
            faulthandler.unregister(signal.SIGTERM)  # restores the default action, whatever came since
            if programs not in (signal.SIG_DFL, None):
                signal.signal(signal.SIGTERM, programs)
        except ValueError:
            pass  # the program's handler has displaced ours anyway
        self._on_sigterm = False

    def stop(self) -> None:
        self.stop_on_sigterm()
        self._patches.undo()
        if self._on_fatal:
            faulthandler.disable()
        self.remove_if_empty()
        os.close(self._descriptor)

    def remove_if_empty(self) -> None:
        try:
            if self._owner == os.getpid() and not os.fstat(self._descriptor).st_size:
                os.unlink(self.path)
        except OSError:
            pass
