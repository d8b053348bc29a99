"""Names a run and its files, in a way that all ranks agree on without talking."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from .._common.file_names import _MAX_NAME, safe_name
from .._system import paths
from .._system.signals import unless_from_signal
from . import launchers, run_id
from .identity import Placement
from .launch_tokens import launch_token, own_token
from .launchers import SELF_LAUNCHING, scheduler_job
from .process_state import ProcessState, is_run_itself
from .tracker import Tracker

_MOST_NUMBERED = 1000
# Their first process starts the others, and hands them its own run.


SPARE_RUN = "_DISTLOG_SPARE_RUN"
"""The same id, if ranks that have none of their own may take it as their run's."""


def run_name(environ: Mapping[str, str], place: Placement, inherited: str | None, pid: int) -> str:
    name = given_name(environ, place, inherited) or place.launcher
    return safe_name(name or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{pid}")


def given_name(environ: Mapping[str, str], place: Placement, inherited: str | None) -> str | None:
    """What the job's variables or its parent call the run. None if nothing does."""
    address, port = environ.get("MASTER_ADDR"), environ.get("MASTER_PORT")
    rendezvous = address and port and f"{address}-{port}"
    named = environ.get("DISTLOG_RUN_ID") or place.job
    if place.launcher in SELF_LAUNCHING:
        return named or inherited or rendezvous or None
    return named or rendezvous or inherited


def may_join_parent(environ: Mapping[str, str], place: Placement) -> bool:
    """Whether this job can take the run of the script that started it, so that they share a folder.

    All its ranks must be on this node, and nobody must be expecting its own name.
    """
    is_random = place.launcher == "openmpi" or (place.job or "").count("-") == 4  # torchrun's is a UUID
    if environ.get("DISTLOG_RUN_ID") or place.launcher is None or (place.job and not is_random):
        return False
    nodes = launchers.node_count(environ)
    return nodes == 1 if nodes else environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1")


def first_token(path: str, token: str) -> str | None:
    """Writes the token to the file unless one is there, and returns the first. It needs no lock.

    None if the folder cannot tell: it is full, say, or takes only one writer for a file.
    """
    try:
        paths.make_folders(os.path.dirname(path))
        with open(path, "ab+", buffering=0) as file:
            paths.check_shared(path)  # or the first process would fail to read, and later ones succeed
            if not file.tell():
                file.write(f"{token}\n".encode())
            file.seek(0)
            first, end, _ = file.read(2 * _MAX_NAME).partition(b"\n")
    except unless_from_signal(OSError):
        return None
    return first.decode(errors="replace") if end else None


def numbered_run(job: str, token: str, environ: Mapping[str, str], log_dir: str) -> str:
    """`JOB.run0` for a batch job's first launch, and so on. `token` stands for the launch.

    After a requeue the count begins again, so each launch finds its own folder. Where the folder cannot keep
    the count, or the numbers have run out, the name is `JOB.TOKEN`.
    """
    restarts = launchers.number(environ.get("SLURM_RESTART_COUNT")) or 0
    for number in range(_MOST_NUMBERED):
        name = safe_name(f"{job}.run{number}")
        first = first_token(f"{log_dir}/{name}/.restart{restarts}", token)
        if first == token:
            return name
        if first is None:
            break
    return safe_name(f"{job}.{token}")


def own_run(tracker: Tracker, state: ProcessState) -> str | None:
    who = tracker.current()
    if who.role == "launcher":
        return state.launched_run
    if state.run and (who.role != "main" or tracker.birth):
        return state.run
    return run_id.run_name(os.environ, tracker.place, state.run, who.pid)


def chosen_run(
    name: str, environ: Mapping[str, str], place: Placement, state: ProcessState, log_dir: str | None
) -> str:
    """The run of the script that started the job, if the job joins it; otherwise one for this launch alone.

    Only one job joins a script's folder, so the later jobs of a sweep get their own. `name` is what the job's
    variables call it.
    """
    lone, token = state.lone_run, _token_on_one_node(environ, place)
    may_join = lone and log_dir and (token or lone != name) and run_id.may_join_parent(environ, place)
    launch = f"{name} {token}"
    if lone and may_join and run_id.first_token(f"{log_dir}/{lone}/.job", launch) == launch:
        return lone
    if token:
        return run_of_launch(f"{name}-{token}", token, environ, log_dir)
    spare = environ.get(SPARE_RUN)
    if spare and _has_no_id(name, environ, place, state):
        return run_of_launch(spare, spare, environ, log_dir)
    return name


def run_of_launch(name: str, token: str, environ: Mapping[str, str], log_dir: str | None) -> str:
    """The run of a launch that no other shares a `token` with. In a batch job, launches are numbered."""
    job = scheduler_job(environ)
    return run_id.numbered_run(job, token, environ, log_dir) if job and log_dir else safe_name(name)


def _has_no_id(name: str, environ: Mapping[str, str], place: Placement, state: ProcessState) -> bool:
    """Of lone scripts, only the very command of `run` counts. Several under one `run` are not one job."""
    if place.launcher:
        return name == place.launcher
    return is_run_itself(state) and not run_id.given_name(environ, place, state.run)


def _token_on_one_node(environ: Mapping[str, str], place: Placement) -> str | None:
    if environ.get("DISTLOG_RUN_ID") or place.job or launchers.node_count(environ) != 1:
        return None
    return launch_token(environ)


def launch_in_shared_folder(environ: Mapping[str, str], place: Placement) -> str | None:
    """A token for this launch on this host, if another job could have the same run folder."""
    is_named = environ.get("DISTLOG_RUN_ID") or place.job or place.launcher in SELF_LAUNCHING
    if is_named or place.world_size == 1 or _token_on_one_node(environ, place):
        return None
    return launch_token(environ) or own_token()
