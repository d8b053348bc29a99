"""`distlogcfg run`"""

import argparse
import glob
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from time import monotonic

from .. import _memory_files
from .._identity import launchers, parent_state
from .._identity.console import own_console
from .._identity.model import Birth, Placement
from .._identity.run_id import safe_name
from .._identity.tracker import tracker
from .._parent import launch_mark, verdict
from .._parent.command import Command, Ending, end_like
from .._parent.launch import launch_of
from .._parent.leftovers import show_what_is_left
from .._plan.resolve import resolve
from .._profile.loader import load
from .._profile.model import Profile, without_components
from .._profile.problems import ProfileError
from .._records.content import EVENT, own_record
from .._records.endings import how
from .._records.redact import Redactor
from .._records.text import escape_controls, verdict_text
from .._runtime.state import path_settings
from .._sinks.emit import Emitter
from .._sinks.job_console import job_console
from .._sinks.outputs import Outputs
from .target import users_environment, warn

_MOST_BYTES = 4096
"""Kubernetes keeps no more of a termination message."""
_FOR_HELPERS = 30.0
"""Seconds for which helpers that are still filing a flood are waited for."""
_REMOTE_LAUNCHERS = ("srun", "mpirun", "mpiexec", "deepspeed", "jsrun", "flux", "ssh", "pdsh", "ray")
_NOT_APPLIED = (
    "no process applied the profile. The command may run no Python, or one in which distlogcfg is not "
    "installed (`distlogcfg doctor` checks that), or it may clear the environment, as sudo and docker do. "
    "Ranks on other hosts need DISTLOG_PROFILE and DISTLOG_RUN_ID (mpirun -x, .deepspeed_env), "
    "and a shared folder"
)


def run(arguments: argparse.Namespace) -> int:
    command = arguments.arguments[1:] if arguments.arguments[:1] == ["--"] else arguments.arguments
    if not command:
        raise ValueError("name a command, as in: distlogcfg run -- srun python train.py")
    name = arguments.profile or os.environ.get("DISTLOG_PROFILE", "").strip() or "live"
    profile = _profile(name, is_named_here=bool(arguments.profile))
    environ, job = {**os.environ, "DISTLOG_PROFILE": name if profile else "off"}, None
    with _without_harm():
        job = profile and _Job(profile, command, environ)
    try:
        started = Command(command, environ)
    except OSError as error:
        print(f"distlogcfg: cannot run {escape_controls(command[0])}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    ending, record = started.wait(), None
    with _without_harm():
        record = job.finish(ending) if job else None
    if arguments.verdict_file and (record or (ending.code and not (job and job.folder))):
        with _without_harm():
            _write_verdict(arguments.verdict_file, record, ending)
    return end_like(ending)


def _profile(name: str, is_named_here: bool) -> Profile | None:
    """A mistake on the command line stops the launch. One in a site's variable must not."""
    try:
        profile = load(name, users_environment(), parent_state.working_folder(), runs_code=True)
    except ProfileError as error:
        if is_named_here:
            raise
        warn([f"DISTLOG_PROFILE is ignored and logging is left as it is: {error}"])
        return None
    return None if profile.off else profile


@contextmanager
def _without_harm() -> Iterator[None]:
    """No fault in our own reporting may change how the job runs or ends."""
    try:
        yield
    except Exception as error:
        with suppress(OSError):
            os.write(2, f"distlogcfg: warning: {escape_controls(str(error))}\n".encode())


class _Job:
    """The launch as its parent sees it."""

    def __init__(self, profile: Profile, command: Sequence[str], environ: dict[str, str]) -> None:
        """Adds to `environ` what the command must know."""
        place = Placement("distlogcfg run", None, None, None)
        tracker.born(Birth("launcher", None, place, launchers.detect(os.environ)))
        self._profile, self._command = profile, command
        self._launch = launch_of(command, environ, resolve(profile, tracker.current(), None).log_dir)
        self._plan = resolve(profile, tracker.current(), safe_name(self._launch.run))
        self.folder = self._plan.run_dir
        self._applied = _memory_files.create("distlogcfg-applied")
        environ.update({"DISTLOG_RUN_ID": self._launch.run, parent_state.VARIABLE: self._state(environ)})
        if self.folder:
            with suppress(OSError):
                os.makedirs(self.folder, exist_ok=True)
                with open(f"{self.folder}/{(mark := f'.launch-{os.urandom(6).hex()}')}", "x"):
                    environ[launch_mark.VARIABLE] = mark
        self._mark = environ.get(launch_mark.VARIABLE)

    def _state(self, environ: dict[str, str]) -> str:
        """What the processes on this host learn from their parent."""
        who = self._plan.who
        state = parent_state.ProcessState(
            cwd=parent_state.working_folder(),
            settings=path_settings(environ),
            changed=tracker.parent.changed if tracker.parent else {},
            role="launcher",
            host=who.host,
            pid=who.pid,
            slurm_job=environ.get("SLURM_JOB_ID", ""),
            applied=f"/proc/{who.pid}/fd/{self._applied}",
        )
        return parent_state.encode(state)

    def finish(self, ending: Ending) -> logging.LogRecord | None:
        """Records how the command ended. Returns the verdict, if it gave one."""
        emitter, folder = self._emitter(), self.folder
        files = glob.glob(f"{glob.escape(folder)}/rank*.jsonl") if folder else []
        may_be_elsewhere = not folder and os.path.basename(self._command[0]).startswith(_REMOTE_LAUNCHERS)
        if not (files or os.fstat(self._applied).st_size or may_be_elsewhere):
            emitter.notify(_NOT_APPLIED)
        if folder is None:
            return None
        with suppress(OSError):
            os.unlink(f"{folder}/{self._mark}")
        host = None if self._launch.is_whole_job else self._plan.who.host
        show_what_is_left(self._profile, folder, host, monotonic() + _FOR_HELPERS)
        emitter.file(self._ended(ending))
        if not ending.code:
            return None
        with verdict.deadline_for(len(files)) as deadline:
            record = verdict.ask(folder, deadline, self._launch.is_whole_job)
            verdict.announce(emitter, record)
        emitter.outputs.close()
        return record

    def _emitter(self) -> Emitter:
        emitter = Emitter(lambda: None, lambda *_: None)
        console = own_console(Placement(), None, is_shared=False, is_wrapped=False)
        job_console.claim(console, False, lambda tap, text: False)  # keeps us out of a stdout that is data
        try:
            emitter.follow(self._plan, Outputs(self._plan, None, opens_files=False))
        except ProfileError:  # a class may be importable only from the script's folder
            plan = resolve(without_components(self._profile), self._plan.who, self._plan.run)
            emitter.follow(plan, Outputs(plan, None, opens_files=False))
        return emitter

    def _ended(self, ending: Ending) -> logging.LogRecord:
        command = Redactor(self._plan.redact or ()).command(self._command)
        record = own_record("distlogcfg", logging.INFO, f"the command ended with {how(ending.code)}")
        facts = {"event": "ended", "command": command, "whole_job": self._launch.is_whole_job}
        record.__dict__[EVENT] = {**facts, **ending._asdict()}
        return record


def _write_verdict(path: str, record: logging.LogRecord | None, ending: Ending) -> None:
    if record:
        text = verdict_text(record.getMessage(), record.__dict__[EVENT], _MOST_BYTES - 1)
    else:
        text = f"The command ended with {how(ending.code)}. Its profile keeps no files that could say why."
    with open(path, "w", encoding="utf-8") as file:
        file.write(f"{text}\n")
