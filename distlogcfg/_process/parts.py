"""The parts of a session that only some profiles need. Each imports its machinery on demand."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._identity import launchers, runs
from .._identity.tracker import tracker
from .._plan.resolve import Plan
from .._profile.model import Profile
from .._sinks.console import ConsoleHandler
from .heritage import Heritage
from .outputs import Outputs

if TYPE_CHECKING:
    from .._sinks.ledger import Ledger
    from .prints import Prints
    from .stacks import StackDumps


class SharedRepeats:
    """Connects the console to the ledger of the job's warnings on this host."""

    def __init__(self) -> None:
        self._ledger: Ledger | None = None

    def follow(self, plan: Plan, outputs: Outputs, heritage: Heritage) -> None:
        who, place = plan.who, tracker.place
        if heritage.token is None or (who.role == "main" and not tracker.handed_over):
            heritage.token = runs.job_token(os.environ, place, heritage.token)
        repeats = next((it.sink.repeats for it in outputs.all if isinstance(it.sink, ConsoleHandler)), None)
        if repeats is None or who.role == "launcher":
            return
        if self._ledger and self._ledger.token != heritage.token:
            self.stop()
        if self._ledger is None:
            from .._sinks.ledger import Ledger

            # Waiting for late ranks is safe only if no later run can have the same token.
            is_unique = place.job or place.launcher == "torchrun"
            expected = (is_unique and launchers.local_size(os.environ)) or 0
            self._ledger = Ledger(heritage.token, expected, is_rank=who.role == "main")
        if who.launcher and who.role == "main":
            self.hold()
        repeats.shared = self._ledger

    def hold(self) -> None:
        """Keeps the ledger in being, from one epoch's workers to the next."""
        if self._ledger:
            self._ledger.join()

    def stop(self, sweep: bool = True) -> None:
        ledger, self._ledger = self._ledger, None
        if ledger:
            ledger.leave(sweep)


class PrintPolicy:
    """Turns `prints: log` on and off."""

    def __init__(self, deliver: Callable[[logging.LogRecord], object]) -> None:
        self._deliver = deliver
        self.prints: Prints | None = None

    def follow(self, profile: Profile, plan: Plan, heritage: Heritage) -> None:
        # Even a rank that shows its own prints must find the console, for its workers' sake.
        settings = (layer.settings.get(("prints",)) for layer in profile.layers)
        if plan.who.role != "launcher" and any(it and it.value == "log" for it in settings):
            from .job_console import own_console
            from .prints import Prints

            self.prints = self.prints or Prints()
            if heritage.console is None and plan.who.role == "main":
                heritage.console = own_console(tracker)
        if self.prints and plan.value("prints") == "log" and heritage.console:
            self.prints.start(heritage.console, self._deliver)
        else:
            self.stop()

    def stop(self) -> None:
        if self.prints:
            self.prints.stop()


class StackPolicy:
    """A rank has a file for stack dumps. Its workers add to it, but only if they crash."""

    def __init__(self) -> None:
        self.dumps: StackDumps | None = None

    def follow(self, plan: Plan, heritage: Heritage) -> None:
        who = plan.who
        if who.role == "main":
            heritage.stacks = plan.run_dir and f"{plan.run_dir}/{runs.file_stem(who)}.{who.pid}.stack"
        if self.dumps and self.dumps.path != heritage.stacks:
            self.stop()
        if heritage.stacks and not self.dumps and (who.role == "main" or os.path.exists(heritage.stacks)):
            try:
                from .stacks import StackDumps

                self.dumps = StackDumps(heritage.stacks, is_owner=who.role == "main")
            except (OSError, ImportError):
                pass  # Python is shutting down, or the folder cannot be written, which the file reports

    def stop(self) -> None:
        dumps, self.dumps = self.dumps, None
        if dumps:
            dumps.stop()
