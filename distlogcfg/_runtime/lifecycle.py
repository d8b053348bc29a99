"""The lifecycle events, which are distlogcfg's own records: a process's start, its exit, and notices."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from time import localtime, time
from typing import Any

from .._common.console_marks import start_mark
from .._identity import argv, host
from .._identity.host import visible_gpus
from .._identity.identity import Identity
from .._identity.launchers import scheduler_job
from .._identity.process_state import Changed, ProcessState, is_run_itself, working_folder
from .._identity.run_id import is_second_launch, launch_in_shared_folder
from .._identity.tracker import tracker
from .._launcher import run_notes
from .._plan.plan import Plan
from .._profile.env_vars import is_secret
from .._records.content import EVENT, FORMAT_VERSION, copy_of, own_record, stamped
from .._records.redaction.redactor import Redactor
from .._sinks.console import ConsoleHandler
from .._sinks.emitter import Emitter
from .._sinks.outputs import Output
from .._sinks.sink import Sink
from .outages import Outages

LOGGER = "distlogcfg"
_SHARED_FOLDER = "{} holds another job too, as these nodes have no id in common. Set DISTLOG_RUN_ID"
_LIGHTNING = frozenset(("lightning.fabric", "lightning_fabric"))
"""Lightning logs before it starts the other ranks.

So the console does not call a process that has imported it a lone one.
"""


def describe(identity: Identity, gpus: int) -> str:
    """Puts the job into words, such as `8 processes under torchrun`."""
    size = "an unknown number of" if identity.world_size is None else identity.world_size
    count = "1 process" if size == 1 else f"{size} processes"
    visible = f"{gpus or 'no'} GPU{'' if gpus == 1 else 's'} visible"
    if identity.launcher is None and identity.world_size == 1:
        return f"{count}, {visible}, no distributed launcher detected"
    if identity.launcher is None:
        return f"{count}, no launcher detected"
    under = ", ranks given by variables" if identity.launcher == "env" else f" under {identity.launcher}"
    return f"{count}{under}" + (f", {visible}" if identity.world_size == 1 and gpus > 1 else "")


def _what_is_shown(plan: Plan, cwd: str) -> str | None:
    """Says what the console leaves out and where that is. None if it shows every rank alike."""
    identity, lead = plan.identity, plan.lead
    if (
        identity.world_size == 1
        or "all" in lead.words
        or plan.console_off_lead[""].value <= plan.console[""].value
    ):
        return None
    is_only_lead = str(lead) in (str(identity.rank), "last")
    shown = f"showing rank {identity.rank}" if is_only_lead else f"showing ranks {lead}"
    shown += f" of {identity.world_size}" if identity.world_size else ""
    if not plan.run_dir:
        return f"{shown}; DISTLOG_PROFILE=all-ranks shows the rest"
    return f"{shown}; the rest is in {plan.run_dir.removeprefix(f'{cwd}/')} (see `distlogcfg view`)"


class LifecycleEvents:
    """Writes the start record, the notices and the exit record.

    A process under a launcher writes its start at once. Any other holds it back until its first record, so
    that a program which never logs leaves nothing behind.
    """

    def __init__(
        self, emitter: Emitter, begin: Callable[[float], None], before_start: Callable[[], None]
    ) -> None:
        """`before_start` is called just before a start record goes into the files."""
        self._emitter, self._begin_again, self._before_start = emitter, begin, before_start
        self._outputs: list[Output] = []
        self._outages: Outages | None = None
        self._plan: Plan | None = None
        self._files_need_start = self._console_needs_start = self._is_reopened = False
        self._started_in: int | None = None
        """The pid whose start record is in the files."""
        self._notices: dict[str, bool] = {}
        """Each notice, and whether it has been shown."""

    def reconfigure(self, plan: Plan, state: ProcessState, notices: list[str]) -> None:
        """Takes over a new plan.

        If the rank or the run folder has changed, it ends the old file and starts the new.
        """
        identity, previous, outputs = plan.identity, self._plan, self._emitter.outputs
        has_started, is_speaker = self._started_in == identity.pid, plan.is_lead and identity.role == "main"
        if previous and (previous.run_dir, previous.identity.rank) != (plan.run_dir, identity.rank):
            self.end("detach")
        self._plan, self._state, self._outputs = plan, state, outputs.all
        is_first_rank = (
            plan.run_dir and identity.role == "main" and identity.rank == 0 and not identity.attempt
        )
        self._launch = launch_in_shared_folder(os.environ, tracker.place) if is_first_rank else None
        if self._launch and is_second_launch(str(plan.run_dir), self._launch):
            notices = [*notices, _SHARED_FOLDER.format(plan.run_dir)]
        self._outages = Outages(self._emitter)
        if outputs.file:
            outputs.file.on_new_file = partial(self._start_again, outputs.file.description)
        if not previous or _start_key(previous) != _start_key(plan):
            self._started_at = time()
            self._files_need_start, self._console_needs_start = identity.role == "main", is_speaker
        outdated = set(map(str, previous.warnings)) if previous else set()
        self._queue_notices([*map(str, plan.warnings), *notices] if is_speaker else None, outdated)
        # A process that no launcher started opens nothing before its first record.
        if identity.launcher or has_started or is_run_itself(state):
            self._start(self._started_at, self._console_needs_start and self._is_read_as_text())
        if identity.launcher:
            self._show_notices()

    def leave_start_to_ranks(self) -> None:
        """Call when a script starts ranks.

        Their lead describes the job, so the script does not call itself a lone process.
        """
        self._console_needs_start &= self._emitter.plan.identity.launcher is not None

    def _queue_notices(self, new: list[str] | None, outdated: set[str]) -> None:
        """Queues the warnings about the profile and the environment. None is shown twice.

        `new` is None except in the lead, which shows them for the job. `outdated` are those of the plan
        before.
        """
        waiting = [notice for notice in self._notices if notice not in outdated]
        shown = {notice: True for notice, was_shown in self._notices.items() if was_shown}
        self._notices = dict.fromkeys([] if new is None else [*new, *waiting], False) | shown

    def _is_read_as_text(self) -> bool:
        """Whether a person reads this job's console.

        The start line then comes at once, before any other rank's record.
        """
        console, identity = self._emitter.outputs.console, self._emitter.plan.identity
        is_job = (identity.world_size or 1) > 1 and argv.program(self._state.command)[0] != "-c"
        return is_job and console is not None and console.is_text

    def begin(self, created: float, on_console: bool) -> None:
        """Writes what must come before the first record, which was made at `created`."""
        self._start(min(self._started_at, created), on_console and self._console_needs_start)
        if on_console:
            self._show_notices()

    def at_exit(self, facts: dict[str, Any], place: tuple[str, int] | None) -> None:
        """Writes the exit record. `place` is where the program called `sys.exit`."""
        self._show_notices()
        if "reason" in facts:
            self._start(self._started_at, on_console=False)  # the reason may be a lone script's only record
        self.end("exit", place, **facts)

    def end(self, event: str, place: tuple[str, int] | None = None, **facts: Any) -> None:
        """Writes this process's last record in its file.

        The event is `exit` if the interpreter shuts down, and `detach` if the process goes on but logs
        elsewhere.
        """
        if self._outages:
            self._outages.report_losses()
        if self._started_in == os.getpid():
            self._started_in = None
            message = "interpreter shutting down" if event == "exit" else "no longer logging here"
            record = own_record(LOGGER, logging.INFO, message, place or (LOGGER, 0), event=event, **facts)
            for output in self._outputs:
                if output.is_like_file:
                    output.sink.take(record)

    def _show_notices(self) -> None:
        due, self._notices = self._notices, dict.fromkeys(self._notices, True)
        for notice in (notice for notice, was_shown in due.items() if not was_shown):
            self._emitter.notify(notice)

    def _start_again(self, path: str) -> None:
        if self._started_in == os.getpid():
            self._files_need_start = self._is_reopened = True
            self._begin_again(self._started_at)
            self._emitter.notify(f"{path} was deleted or rotated away; writing to a new file")

    def _start(self, created: float, on_console: bool) -> None:
        """Writes the start record, if it is still due.

        A reader uses its time to tell a restart from processes that ran together.
        """
        identity, in_files, self._files_need_start = (
            self._emitter.plan.identity,
            self._files_need_start,
            False,
        )
        self._console_needs_start &= not on_console
        if not (in_files or on_console):
            return
        if in_files:
            self._before_start()
        record = stamped(self._start_record(), created)
        filed = copy_of(record, **{EVENT: {**record.__dict__[EVENT], **self._origin()}})
        on_console = on_console and (identity.launcher is not None or _LIGHTNING.isdisjoint(sys.modules))
        for output in self._outputs:
            shows = (
                isinstance(output.sink, ConsoleHandler) and output.threshold(LOGGER, identity) <= logging.INFO
            )
            if in_files and output.is_like_file:
                output.sink.take(filed)
            elif on_console and shows:
                output.sink.take(self._for_console(record, output.sink))
        if in_files:
            self._started_in = identity.pid
            notice = self._outages.check_folder() if self._outages else None
            if notice and self._emitter.plan.is_lead:
                self._notices.setdefault(notice, False)

    def _for_console(self, start: logging.LogRecord, console: Sink) -> logging.LogRecord:
        """The start record for a console.

        On a text console it says what is hidden, and where to find that.
        """
        if not (isinstance(console, ConsoleHandler) and console.is_text):
            return start
        plan, folder = self._emitter.plan, self._emitter.plan.run_dir
        words = _what_is_shown(plan, self._state.cwd) or start.msg + (f"; logs in {folder}" if folder else "")
        if localtime().tm_gmtoff:
            words += "; times are UTC"
        return copy_of(start, msg=words, **{EVENT: {"event": "start"}})

    def _start_record(self) -> logging.LogRecord:
        plan, state, gpus = self._emitter.plan, self._state, visible_gpus(os.environ)
        facts: dict[str, Any] = {"format": FORMAT_VERSION, "launcher": plan.identity.launcher, "gpus": gpus}
        facts.update(profile=plan.profile_name, run=plan.run, parent=state.parent, env=_masked(state.changed))
        more = {
            "live": plan.live and plan.live._asdict(),
            "some_ranks": plan.only_some_have_files,
            "folder": plan.run_dir,
            "launch": self._launch,
        }
        more["reopened"], self._is_reopened = self._is_reopened, False
        facts.update({key: value for key, value in more.items() if value})
        return own_record(LOGGER, logging.INFO, describe(plan.identity, gpus), **{"event": "start", **facts})

    def _origin(self) -> dict[str, Any]:
        """The facts that the start record has only in the files.

        The command line is masked even under `redact: false`.
        """
        command = Redactor(self._emitter.plan.redact or ()).command(self._state.command)
        facts: dict[str, Any] = {"command": command, "cwd": working_folder(), "user": host.user(os.environ)}
        more: dict[str, Any] = {
            "lead": self._emitter.plan.is_lead,
            "under": os.environ.get(run_notes.VARIABLE),
        }
        more.update(console=start_mark(), node=os.environ.get("SLURMD_NODENAME"))
        facts["job_id"] = scheduler_job(os.environ)
        return {**facts, **{key: value for key, value in more.items() if value}}


def _start_key(plan: Plan) -> object:
    return plan.identity, plan.profile_name, plan.run_dir


def _masked(changed: Changed) -> dict[str, Any]:
    return {
        name: {"old": old and "***", "new": new and "***"} if is_secret(name) else {"old": old, "new": new}
        for name, (old, new) in changed.items()
    }
