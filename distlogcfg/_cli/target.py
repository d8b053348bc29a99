"""The profile and the process that a command is asked about."""

import argparse
import os
import sys
from collections.abc import Iterable, Iterator

from .._common.ranks import Selector
from .._identity import process_state, run_id
from .._identity.identity import Identity
from .._identity.process_state import working_folder
from .._identity.tracker import tracker
from .._plan.plan import Plan
from .._plan.resolve import resolve
from .._profile.loader import load
from .._profile.problems import Problem
from .._profile.profile import Profile
from .._records.text import escape_controls


def users_environment() -> dict[str, str]:
    """The environment without what a profile exported, in case the command runs inside a job."""
    return process_state.users_environment(os.environ, tracker.parent.changed if tracker.parent else {})


def chosen_profile(name: str | None, runs_code: bool = False) -> Profile:
    source, origin = (name, "profile") if name else (os.environ.get("DISTLOG_PROFILE", ""), "DISTLOG_PROFILE")
    return load(source, users_environment(), working_folder(), origin, runs_code=runs_code)


def chosen_process(arguments: argparse.Namespace, rank: int | None = None) -> Identity:
    """The identity that the options describe.

    Without --rank it is this process's own, with the calling shell's pid.
    """
    identity = tracker.current()
    rank = arguments.rank if rank is None else rank
    if rank is not None and (rank != identity.rank or not identity.launcher or arguments.ranks_per_node):
        local_rank = rank % arguments.ranks_per_node if arguments.ranks_per_node else 0 if rank == 0 else None
        identity = identity._replace(
            rank=rank, local_rank=local_rank, world_size=identity.world_size if identity.launcher else None
        )
    identity = identity._replace(
        world_size=arguments.world_size or identity.world_size,
        local_rank=identity.local_rank if arguments.local_rank is None else arguments.local_rank,
        host=arguments.host or identity.host,
        pid=os.getppid(),
        role=arguments.role,
        worker=0 if arguments.role == "worker" else None,
    )
    if identity.world_size is not None and (identity.rank or 0) >= identity.world_size:
        raise ValueError(f"rank {identity.rank} does not exist in a world of size {identity.world_size}")
    return (
        identity._replace(rank=None, local_rank=None, world_size=None)
        if identity.role == "launcher"
        else identity
    )


def unknowns(profile: Profile, identity: Identity, arguments: argparse.Namespace) -> Iterator[str]:
    """Warnings for each thing that the profile selects by and that the options did not give."""
    matches = [layer.match for layer in profile.layers]
    if identity.world_size is None and any("last" in selector.words for selector in selectors(profile)):
        yield "the profile selects the last rank; give --world-size to see its effect"
    by_node = any(selector.local_spans for selector in selectors(profile)) or any(
        "local_ranks" in match for match in matches
    )
    if by_node and identity.local_rank is None:
        yield "the profile selects local ranks; give --local-rank or --ranks-per-node to see their effect"
    if any("hosts" in match for match in matches) and not (arguments.host or identity.launcher):
        yield "the profile selects hosts; give --host to see it on another than this one"


def selectors(profile: Profile) -> Iterator[Selector]:
    for layer in profile.layers:
        for setting in (layer.settings.get(("lead",)), layer.match.get("ranks")):
            if setting:
                yield setting.value


def plan_of(profile: Profile, identity: Identity) -> Plan:
    return resolve(profile, identity, run_id.run_name(os.environ, tracker.variables, None, os.getppid()))


def warn(problems: Iterable[Problem | str]) -> None:
    for problem in problems:
        print(f"distlogcfg: warning: {escape_controls(str(problem))}", file=sys.stderr)
