"""The public functions `apply`, `render` and `reset`, and the one session that they manage."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from ._capture.libraries import package_of_file
from ._capture.stock import logging_lock
from ._identity import launchers, process_state, torch_state
from ._identity.identity import ChildInfo, StatedRank
from ._identity.process_state import ProcessState
from ._identity.run_id import expected_run
from ._identity.tracker import tracker
from ._plan import to_dictconfig as rendering
from ._plan.resolve import resolve
from ._profile.problems import ProfileError
from ._profile.profile import Profile, ProfileSource
from ._records import context
from ._runtime.refusal import refuse, refuse_variables
from ._runtime.state import starting_state
from ._sinks.stream_kinds import screen_of

if TYPE_CHECKING:
    from ._runtime.session import Session

active: Session | None = None
"""The profile in force in this process. It is read and replaced under `logging_lock`."""


def apply(
    profile: ProfileSource | None = None, *, rank: int | None = None, world_size: int | None = None
) -> None:
    """Sets up logging for this process and the children that multiprocessing starts for it.

    `profile` is a name, a path or a mapping; with none, `default`. `DISTLOG_PROFILE` beats it.
    `rank` and `world_size` beat what the launcher says, and hold until `reset()`.

    A second call replaces the first one's profile. If `profile` is bad, it raises `ProfileError`
    and changes nothing. A mistake in the `DISTLOG_` variables only gives a message.
    """
    caller, stated = package_of_file(sys._getframe(1).f_code.co_filename), _stated_rank(rank, world_size)
    try:
        start(profile, stated, is_asked_for=True, caller=caller)
    except ProfileError as error:
        if _overrides().isdisjoint(os.environ):
            raise
        # Someone else may have set them for the whole cluster, so the program goes on as it would without.
        start(profile, stated, is_asked_for=True, caller=caller, ignored=_overrides())
        refuse_variables(str(error))


def start(
    profile: ProfileSource | None,
    stated: StatedRank | None,
    is_asked_for: bool,
    caller: str | None = None,
    ignored: Collection[str] = (),
) -> None:
    """Applies a profile, for `apply()` and for the start-up hook alike.

    `is_asked_for` is true if the program itself called `apply()`. `caller` is the installed package that made
    the call, if one did. The profile is loaded as if the variables in `ignored` were not set.
    """
    global active
    if active and tracker.child_info and torch_state.is_reimporting_main():
        return  # a spawned child is running its parent's call again, and has the result already
    loaded = _load(None if _named(ignored) else profile, ignored)
    if loaded.off:
        reset()
        tracker.set_explicit(stated)
        return
    try:
        import fcntl  # noqa: F401
    except ImportError:
        refuse("this system has no fcntl module, and only POSIX systems are supported")
        return
    from ._runtime.patch_table import install  # before the lock: an import may wait for another thread
    from ._runtime.session import Session

    with logging_lock:
        state, before = _state(), tracker.explicit
        if caller and caller not in state.packages:
            state = state._replace(packages=[*state.packages, caller])
        session = active or Session(state)
        tracker.set_explicit(stated)
        try:
            session.apply(loaded, state._replace(is_asked_for=is_asked_for))
        except ValueError:
            tracker.set_explicit(before)
            raise
        if session is not active:
            install(active := session)


def render(
    profile: ProfileSource | None = None, *, rank: int | None = None, world_size: int | None = None
) -> dict[str, Any]:
    """The `logging.config.dictConfig` dict of a profile for this process, as plain JSON data.

    With no profile, it is the one that `apply()` would take. Nothing is changed or opened.
    """
    supposed, loaded = tracker.with_stated_rank(_stated_rank(rank, world_size)), _load(profile)
    if loaded.off:
        return dict(rendering.UNCHANGED)
    plan = resolve(loaded, supposed.current(), expected_run(supposed, _state()), supposed.is_program())
    return rendering.with_rank(rendering.render(plan, screen_of(getattr(sys, plan.stream))), rank, world_size)


def reset() -> None:
    """Undoes `apply()`: handlers, levels, hooks, streams and environment. Without one, it does nothing."""
    global active
    with logging_lock:
        session, active = active, None
        if session:
            session.close()
        tracker.set_explicit(None)


def receive(profile: Profile, child_info: ChildInfo, state: ProcessState, fields: dict[str, Any]) -> None:
    """Applies the parent's profile in a spawned child, before the child imports any of the program's code."""
    global active
    from ._runtime.patch_table import install
    from ._runtime.session import Session

    context.fields = fields
    tracker.start_as_child(child_info._replace(variables=launchers.detect(os.environ)))
    session = active or Session(state)
    session.apply_or_degrade(profile, state)
    if session is not active:
        install(active := session)


def _stated_rank(rank: int | None, world_size: int | None) -> StatedRank | None:
    """Checks the arguments of `apply()`. With neither, the rank that an earlier call stated still holds."""
    for name, value, lowest in (("rank", rank, 0), ("world_size", world_size, 1)):
        if value is not None and (
            isinstance(value, bool) or not hasattr(value, "__index__") or value < lowest
        ):
            raise ValueError(f"{name} must be a whole number from {lowest} up, not {value!r}")
    if rank is not None and world_size is not None and rank >= world_size:
        raise ValueError(f"rank {rank} does not exist in a world of size {world_size}")
    if rank is None and world_size is None:
        return tracker.explicit
    return StatedRank(None if rank is None else int(rank), None if world_size is None else int(world_size))


def _state() -> ProcessState:
    session = active
    return starting_state(session.state if session else None)


def _overrides() -> set[str]:
    """The variables that replace the program's profile, or one of its keys."""
    from ._profile.keys import VARIABLES

    return {"DISTLOG_PROFILE", *VARIABLES}


def _named(ignored: Collection[str]) -> str:
    return "" if "DISTLOG_PROFILE" in ignored else os.environ.get("DISTLOG_PROFILE", "").strip()


def _load(source: ProfileSource | None, ignored: Collection[str] = ()) -> Profile:
    from ._profile.loader import load  # a spawned child never needs it

    state = _state()
    users = process_state.users_environment(os.environ, state.changed)
    environ = {name: value for name, value in users.items() if name not in ignored}
    if source is None:
        return load(_named(ignored) or "default", environ, state.cwd, "DISTLOG_PROFILE", runs_code=True)
    return load(source, environ, state.cwd, start=process_state.working_folder(), runs_code=True)
