"""Chooses the run folder of a job whose ranks cannot talk to each other yet."""

from __future__ import annotations

from collections.abc import Mapping

from .._identity import launchers, run_id
from .._identity.identity import Placement
from .._identity.launch_tokens import launch_token, own_token
from .._identity.launchers import scheduler_job
from .._identity.process_state import ProcessState
from .._launcher.run_notes import SPARE_RUN
from .state import is_run_itself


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
    return run_id.numbered_run(job, token, environ, log_dir) if job and log_dir else run_id.safe_name(name)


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
    is_named = environ.get("DISTLOG_RUN_ID") or place.job or place.launcher in run_id.SELF_LAUNCHING
    if is_named or place.world_size == 1 or _token_on_one_node(environ, place):
        return None
    return launch_token(environ) or own_token()
