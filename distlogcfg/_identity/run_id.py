"""Chooses a run's id, which is the name of its folder. The ranks must agree on it before they can talk.

`run_name` reads a name from the job's variables. That is the id if it is the user's or the launcher's own.
A name such as `localhost-29500` would recur, so `_folder_for_launch` goes on to give each launch a folder.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from .._common.file_names import safe_name
from .._system import paths
from .._system.signals import unless_from_signal
from . import launchers
from .identity import Placement
from .launch_tokens import launch_token, own_token
from .process_state import ProcessState, is_run_itself
from .tracker import Tracker

SPARE_RUN = "_DISTLOG_SPARE_RUN"
"""In this variable `distlogcfg run` offers its own id to ranks that have none."""
_MAX_NUMBERED = 1000
_LONGEST_TOKEN = 200


def choose_run(tracker: Tracker, state: ProcessState, log_dir: str | None) -> str | None:
    """This process's run. It may reserve a folder in `log_dir`. None for a launcher with no ranks yet."""
    name = expected_run(tracker, state)
    if name and tracker.current().role == "main" and not tracker.child_info:
        return _folder_for_launch(name, os.environ, tracker.place, state, log_dir)
    return name


def expected_run(tracker: Tracker, state: ProcessState) -> str | None:
    """This process's run, as far as that can be said without touching a file."""
    identity = tracker.current()
    if identity.role == "launcher":
        return state.launched_run
    if state.run and (identity.role != "main" or tracker.child_info):
        return state.run
    return run_name(os.environ, tracker.place, state.run, identity.pid)


def run_of_new_rank(
    environ: Mapping[str, str], place: Placement, state: ProcessState, log_dir: str | None
) -> str:
    """In a launcher: the run that the rank will choose, which it is about to start with this environment."""
    name = run_name(environ, place, state.lone_run, os.getpid())
    return _folder_for_launch(name, environ, place, state, log_dir)


def new_launch_id() -> str:
    """The id of one `distlogcfg run`."""
    return f"{_now()}-{os.urandom(3).hex()}"


def run_without_ranks(launch_id: str, log_dir: str | None) -> str:
    """The run in which `distlogcfg run` records the end of a command that made no run itself."""
    if named := os.environ.get("DISTLOG_RUN_ID"):
        return safe_name(named)
    return _unique_name(launch_id, launch_id, os.environ, log_dir)


# The name that the variables give.


def run_name(environ: Mapping[str, str], place: Placement, inherited: str | None, pid: int) -> str:
    """What the variables or the parent call the run; else the launcher's name; else the time and the pid."""
    return safe_name(_given_name(environ, place, inherited) or place.launcher or f"{_now()}-{pid}")


def _given_name(environ: Mapping[str, str], place: Placement, inherited: str | None) -> str | None:
    address, port = environ.get("MASTER_ADDR"), environ.get("MASTER_PORT")
    rendezvous = address and port and f"{address}-{port}"
    named = environ.get("DISTLOG_RUN_ID") or place.job
    if place.launcher in launchers.SELF_LAUNCHING:
        return named or inherited or rendezvous or None
    return named or rendezvous or inherited


def _now() -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime())


# A folder for each launch.


def _folder_for_launch(
    name: str, environ: Mapping[str, str], place: Placement, state: ProcessState, log_dir: str | None
) -> str:
    """Turns the name that a job's variables give into its run id. The first case that fits wins."""
    script_run, token = state.lone_run, _token_on_one_node(environ, place)
    # The first job that a script starts shares the script's folder. A sweep's later jobs get their own.
    if script_run and log_dir and (token or script_run != name) and _may_join_script(environ, place):
        launch = f"{name} {token}"
        if _first_token(f"{log_dir}/{script_run}/.job", launch) == launch:
            return script_run
    # The ranks of a job on one node can all see the process that started them.
    if token:
        return _unique_name(f"{name}-{token}", token, environ, log_dir)
    # A job with no id takes that of the `distlogcfg run` above it.
    spare = environ.get(SPARE_RUN)
    if spare and _has_no_id(name, environ, place, state):
        return _unique_name(spare, spare, environ, log_dir)
    return name


def _may_join_script(environ: Mapping[str, str], place: Placement) -> bool:
    """Whether all the job's ranks are on this node, and nobody expects a folder of the job's own name."""
    is_random = place.launcher == "openmpi" or (place.job or "").count("-") == 4  # torchrun's is a UUID
    if environ.get("DISTLOG_RUN_ID") or place.launcher is None or (place.job and not is_random):
        return False
    nodes = launchers.node_count(environ)
    return nodes == 1 if nodes else environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1")


def _token_on_one_node(environ: Mapping[str, str], place: Placement) -> str | None:
    """The launch's token, if the job has no id and runs on this node alone."""
    if environ.get("DISTLOG_RUN_ID") or place.job or launchers.node_count(environ) != 1:
        return None
    return launch_token(environ)


def _has_no_id(name: str, environ: Mapping[str, str], place: Placement, state: ProcessState) -> bool:
    """Whether nothing names the job.

    A script with no launcher counts only if it is the command of `run` itself, since several scripts under
    one `run` are not one job.
    """
    if place.launcher:
        return name == place.launcher
    return is_run_itself(state) and not _given_name(environ, place, state.run)


def _unique_name(name: str, token: str, environ: Mapping[str, str], log_dir: str | None) -> str:
    """The name as it is, or in a batch job the launch's number. `token` stands for the launch."""
    job = launchers.scheduler_job(environ)
    return numbered_run(job, token, environ, log_dir) if job and log_dir else safe_name(name)


def numbered_run(job: str, token: str, environ: Mapping[str, str], log_dir: str) -> str:
    """`JOB.run0` for a batch job's first launch, and so on. `token` stands for the launch.

    After a requeue the count begins again, so each launch finds its own folder. Where the folder cannot keep
    the count, or the numbers have run out, the name is `JOB.TOKEN`.
    """
    restarts = launchers.number(environ.get("SLURM_RESTART_COUNT")) or 0
    for number in range(_MAX_NUMBERED):
        name = safe_name(f"{job}.run{number}")
        first = _first_token(f"{log_dir}/{name}/.restart{restarts}", token)
        if first == token:
            return name
        if first is None:
            break
    return safe_name(f"{job}.{token}")


def _first_token(path: str, token: str) -> str | None:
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
            first, end, _ = file.read(_LONGEST_TOKEN).partition(b"\n")
    except unless_from_signal(OSError):
        return None
    return first.decode(errors="replace") if end else None


# Jobs on several nodes that have no id. Two of them can get the same folder, and the user is told.


def launch_in_shared_folder(environ: Mapping[str, str], place: Placement) -> str | None:
    """A token for this launch on this host, if another job could have the same run folder."""
    is_named = environ.get("DISTLOG_RUN_ID") or place.job or place.launcher in launchers.SELF_LAUNCHING
    if is_named or place.world_size == 1 or _token_on_one_node(environ, place):
        return None
    return launch_token(environ) or own_token()


def is_second_launch(run_dir: str, token: str) -> bool:
    """Whether another launch has used this folder before."""
    return _first_token(f"{run_dir}/.launch", token) not in (None, token)
