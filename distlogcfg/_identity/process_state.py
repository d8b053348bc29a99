"""What a process keeps from one plan to the next, and passes on to the processes that it starts."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .console_files import Console
from .identity import Placement

VARIABLE = "_DISTLOG_PARENT"
_FORMAT = 3

Changed = Mapping[str, list[str | None]]
"""For each variable that a profile changed: the user's value, and the profile's."""


class ProcessState(NamedTuple):
    """A child of multiprocessing gets this with its start-up data, and any other program in
    `_DISTLOG_PARENT`."""

    cwd: str
    """The folder against which relative paths were first resolved."""
    settings: str
    """The values of the DISTLOG_ variables that held those paths."""
    changed: Changed
    place: Placement = Placement()
    variables: Placement = Placement()
    role: str = "main"
    host: str = ""
    pid: int = 0
    slurm_job: str = ""
    """Shows that the state belongs to another job.

    sbatch copies the environment into the job that it submits.
    """
    run: str | None = None
    lone_run: str | None = None
    """The run of the nearest script, this one or an ancestor, that no launcher started."""
    launched_run: str | None = None
    """The run of the ranks that this process starts as a launcher."""
    job_token: str | None = None
    """Names the dedup store that the job's processes on this host share."""
    console: Console | None = None
    is_asked_for: bool = False
    """True if the program itself called `apply()`. Records then go wherever it points stderr."""
    stack_file: str | None = None
    """The rank's file for stack dumps, to which its workers add theirs."""
    main: int | None = None
    """The pid of this process or of its nearest ancestor, whichever has the role `main`."""
    parent: int | None = None
    """The pid of the nearest `main` process above that one."""
    command: Sequence[str] = ()
    """The command line of this process, or of the one whose multiprocessing started it."""
    applied: str | None = None
    """Under `distlogcfg run`, the file to which a process writes to say that it has applied the profile."""
    console_group: str = ""
    """Shared by the processes that write to one console."""
    packages: Sequence[str] = ()
    """The installed packages that called `apply()`. They count as the program, and not as libraries."""
    open_files: Sequence[str] = ()
    """The files of the profile's own handlers that this process or an ancestor has opened."""
    spawns: int = 0
    """How often this process or an ancestor has started ranks through multiprocessing."""


def encode(state: ProcessState) -> str:
    return json.dumps([_FORMAT, *state], separators=(",", ":"))


def decode(environ: Mapping[str, str]) -> ProcessState | None:
    """The parent's state. None if there is none, or if another version wrote it."""
    try:
        version, *fields = json.loads(environ[VARIABLE])
        state = ProcessState(*fields)
        state = state._replace(place=Placement(*state.place), variables=Placement(*state.variables))
        if state.console:
            state = state._replace(console=Console(*(file and tuple(file) for file in state.console)))
    except (KeyError, ValueError, TypeError):
        return None
    return state if version == _FORMAT else None


def users_environment(environ: Mapping[str, str], changed: Changed) -> dict[str, str]:
    """The environment as it would be without any profile. A later change by the program stands."""
    original = dict(environ)
    for name, (users_value, our_value) in changed.items():
        if original.get(name) == our_value:
            original.pop(name, None)
            if users_value is not None:
                original[name] = users_value
    return original


def working_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it was removed
        return "/"


def path_settings(environ: Mapping[str, str]) -> str:
    """The values of the variables that may hold relative paths."""
    return "\n".join(environ.get(name, "") for name in ("DISTLOG_PROFILE", "DISTLOG_DIR"))


def is_run_itself(state: ProcessState) -> bool:
    """Whether this process is the very command that `distlogcfg run` started."""
    return (state.applied or "").startswith(f"/proc/{os.getppid()}/")
