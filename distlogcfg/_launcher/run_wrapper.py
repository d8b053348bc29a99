"""The work of `distlogcfg run` before and after its command: it records the ending, and gives the verdict."""

from __future__ import annotations

import glob
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic, time
from typing import Any

from .._common.console_marks import end_mark, start_mark
from .._identity import launchers, process_state
from .._identity.console_files import own_console
from .._identity.console_group import console_group, reaches_other_hosts
from .._identity.identity import Placement, as_launcher
from .._identity.process_state import path_settings
from .._identity.run_id import run_without_ranks
from .._identity.tracker import tracker
from .._native.recovery import recover_output
from .._plan.plan import Plan
from .._plan.resolve import resolve
from .._profile.problems import ProfileError
from .._profile.profile import Profile, without_components
from .._records.content import EVENT, own_record
from .._records.redaction.redactor import Redactor
from .._records.text import describe_exit
from .._sinks.dedup.store import STORE_FOLDER, DedupStore, StoreFolder
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console
from .._sinks.outputs import Outputs
from .._system import memory_files
from . import verdict
from .command import CommandExit
from .run_notes import Launch, is_watched_from_above, note_run

_RECOVERY_TIMEOUT = 30.0
"""Seconds to wait for followers that are still making records of a flood of output."""
_REMOTE_LAUNCHERS = ("srun", "mpirun", "mpiexec", "deepspeed", "jsrun", "flux", "ssh", "pdsh", "ray")
_NOT_APPLIED = (
    "no process applied the profile. The command may run no Python, or one in which distlogcfg is not "
    "installed (`distlogcfg doctor` checks that), or it may clear the environment, as sudo and docker do. "
    "Ranks on other hosts need DISTLOG_PROFILE and _DISTLOG_LAUNCH (mpirun -x, .deepspeed_env), "
    "and a shared folder"
)


class WrappedJob:
    """The job that one `distlogcfg run` starts."""

    def __init__(self, profile: Profile, command: Sequence[str], environ: dict[str, str]) -> None:
        """Adds to `environ` what the command must know."""
        tracker.start_as_child(as_launcher("distlogcfg run", launchers.detect(os.environ)))
        self._profile, self._command = profile, command
        self._identity, self._started_at = tracker.current(), time()
        self.log_dir = resolve(profile, self._identity, None).log_dir
        self._launch, self._console = Launch(self.log_dir), start_mark()
        self._applied = memory_files.create("distlogcfg-applied")
        environ.update(self._launch.variables(environ))
        environ[process_state.VARIABLE] = self._state(environ)

    def _state(self, environ: dict[str, str]) -> str:
        """What the processes on this host learn from their parent."""
        identity = self._identity
        state = process_state.ProcessState(
            cwd=process_state.working_folder(),
            settings=path_settings(environ),
            changed=tracker.parent.changed if tracker.parent else {},
            role="launcher",
            host=identity.host,
            pid=identity.pid,
            slurm_job=environ.get("SLURM_JOB_ID", ""),
            applied=f"/proc/{identity.pid}/fd/{self._applied}",
        )
        return process_state.encode(state)

    def finish(self, ending: CommandExit) -> logging.LogRecord | None:
        """Records how the command ended in each run that it made. Returns the last verdict, if any."""
        hosts = {run: own for run, own in self._launch.take_runs().items() if self._files_of(run, "*")}
        if not (any(self._files_of(run, "rank*") for run in hosts) or self._may_be_applied()):
            with self._emitter(resolve(self._profile, self._identity, None)) as emitter:
                emitter.notify(_NOT_APPLIED)
        if not self.log_dir:
            return None
        runs = list(hosts) or [run_without_ranks(self._launch.id, self.log_dir)]
        until = monotonic() + _RECOVERY_TIMEOUT
        plans = {
            str(plan.run_dir): plan for plan in (resolve(self._profile, self._identity, run) for run in runs)
        }
        for number, (folder, plan) in enumerate(plans.items()):
            note_run(plan)  # for a `run` above this one
            recover_output(self._profile, folder, hosts.get(runs[number], ()), until)
            with self._emitter(plan) as emitter:
                emitter.write_to_file(self._ended(ending, plan, number, len(runs) - number - 1))
        return self._give_verdicts(plans, ending.code)

    def _may_be_applied(self) -> bool:
        """Whether some process may have applied the profile.

        Without files, only those on this host can say so.
        """
        is_remote = os.path.basename(self._command[0]).startswith(_REMOTE_LAUNCHERS)
        return bool(os.fstat(self._applied).st_size) or (is_remote and not self.log_dir)

    def _give_verdicts(self, plans: dict[str, Plan], code: int) -> logging.LogRecord | None:
        """Shows the verdict on each run that failed, and returns the last.

        A command may go on after one, and exit with 0.
        """
        folders = list(plans)
        records = verdict.ask(folders, code != 0, plans[folders[-1]].redact)
        if code and not records and len(folders) > 1:
            words = (
                f"The command ended with {describe_exit(code)}, and none of its {len(folders)} runs failed."
            )
            records[folders[-1]] = verdict.record_of(folders[-1], words)
        for folder, record in records.items():
            if not is_watched_from_above(plans[folder]):
                with self._emitter(plans[folder]) as emitter:
                    self._agree_with_other_tasks(emitter, folder)
                    verdict.announce(emitter, self._profile, record)
        return next(reversed(records.values()), None)

    def _agree_with_other_tasks(self, emitter: Emitter, folder: str) -> None:
        """Shares a dedup store with the other tasks of an srun that starts one `run` for each node or rank.

        They have one console, which needs the verdict once.
        """
        console, reader = emitter.outputs.console, console_group()
        if (
            console
            and console.dedup
            and launchers.detect(os.environ).world_size != 1
            and reaches_other_hosts(reader)
        ):
            emitter.console_dedup_store = DedupStore(
                [StoreFolder(f"{folder}/{STORE_FOLDER}", self._started_at)], reader
            )
            console.dedup.failures.share(
                emitter.console_dedup_store, emitter.console_dedup_store, lambda: None
            )

    def _files_of(self, run: str, name: str) -> list[str]:
        return glob.glob(f"{glob.escape(f'{self.log_dir}/{run}')}/{name}.jsonl")

    @contextmanager
    def _emitter(self, plan: Plan) -> Iterator[Emitter]:
        emitter = Emitter(lambda: None, lambda *_: None)
        console = own_console(Placement(), None, is_shared=False, is_wrapped=False)
        job_console.install(console, False, lambda hook, text: False)  # keeps us out of a stdout that is data
        try:
            emitter.reconfigure(plan, Outputs(plan, None, opens_files=False))
        except ProfileError:  # a class may be importable only from the script's folder
            plan = resolve(without_components(self._profile), plan.identity, plan.run)
            emitter.reconfigure(plan, Outputs(plan, None, opens_files=False))
        yield emitter
        emitter.outputs.close()

    def _ended(
        self, ending: CommandExit, plan: Plan, earlier_runs: int, later_runs: int
    ) -> logging.LogRecord:
        record = own_record(
            "distlogcfg", logging.INFO, f"the command ended with {describe_exit(ending.code)}"
        )
        facts: dict[str, Any] = {
            "event": "ended",
            "command": Redactor(plan.redact or ()).command(self._command),
        }
        if not (earlier_runs or later_runs):  # otherwise the console has other runs' lines too
            facts.update(console=self._console, console_end=end_mark())
        runs = {"id": self._launch.id, "earlier_runs": earlier_runs, "later_runs": later_runs}
        record.__dict__[EVENT] = {**facts, **runs, **ending._asdict()}
        return record
