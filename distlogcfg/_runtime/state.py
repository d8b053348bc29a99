"""Works out a process's `ProcessState`, from its parent's and from its own identity."""

from __future__ import annotations

import os
import sys

from .._identity.console_files import file_id, own_console
from .._identity.console_group import console_group
from .._identity.identity import Identity
from .._identity.process_state import ProcessState, is_run_itself, path_settings, working_folder
from .._identity.tracker import Tracker, tracker


def starting_state(own: ProcessState | None) -> ProcessState:
    """The state with which a call of `apply()` starts. `own` is that of the call before, if there was one."""
    settings = path_settings(os.environ)
    state = own or _inherited(settings)._replace(command=sys.orig_argv)
    # Relative paths keep their first meaning, here and in children, while the variables stay the same.
    return state if state.settings == settings else state._replace(cwd=working_folder(), settings=settings)


def _inherited(settings: str) -> ProcessState:
    """The part of the parent's state that holds for this process too."""
    identity, parent = tracker.current(), tracker.local_parent()
    if parent is None:
        return ProcessState(working_folder(), settings, tracker.parent.changed if tracker.parent else {})
    is_own_job = parent.role != "launcher"
    return parent._replace(
        run=parent.run if is_own_job else None,
        # The programs that a lone driver runs one after another must not silence each other's warnings.
        job_token=parent.job_token if is_own_job and identity.launcher else None,
        console=parent.console if is_own_job and identity.role != "main" else None,
        is_asked_for=False,
        launched_run=None,
        stack_file=parent.stack_file if is_own_job and identity.role != "main" else None,
    )


def with_console(state: ProcessState, tracker: Tracker) -> ProcessState:
    """Fills in the job's console.

    A rank and a launcher work out their own, and any other process keeps its parent's.
    """
    role, parent = tracker.current().role, tracker.local_parent()
    if role not in ("main", "launcher") or (state.console and state.console.stdout):
        return state
    python_parent = parent.pid if parent and parent.role != "launcher" else None
    is_shared = bool(tracker.child_info) or role == "launcher"
    if parent and parent.role == "launcher" and parent.console and not tracker.variables.launcher:
        is_shared |= parent.console.stdout == file_id(1)  # a job of one process gets no rank's variables
    own = own_console(tracker.variables, python_parent, is_shared, is_run_itself(state))
    # A test may have moved the descriptors since, and then set a rank's variables.
    if state.console and not own.stdout:
        return state
    return state._replace(console=own, console_group=console_group())


def with_identity(state: ProcessState, identity: Identity, run: str | None) -> ProcessState:
    """Fills in this process's identity and run, for its children to read."""
    if identity.role == "main" and identity.pid != state.main:
        state = state._replace(parent=state.main, main=identity.pid)
    is_lone = identity.role == "main" and identity.world_size == 1 and not tracker.place.final
    return state._replace(
        place=tracker.place,
        variables=tracker.own_variables(tracker.variables),
        role=identity.role,
        host=identity.host,
        pid=identity.pid,
        slurm_job=os.environ.get("SLURM_JOB_ID", ""),
        run=run,
        lone_run=run if is_lone else state.lone_run,
    )
