"""`apply`, `render` and `reset`."""

from __future__ import annotations

import os
import sys
from typing import Any

from ._identity import lineage, torch_facts
from ._identity.model import Claim
from ._identity.tracker import tracker
from ._plan import render as rendering
from ._plan.resolve import resolve
from ._process import session
from ._process.heritage import Heritage, inherit, run_of, working_folder
from ._process.session import Session
from ._profile.model import Profile, Source
from ._sinks.streams import screen_of


def apply(profile: Source | None = None, *, rank: int | None = None, world_size: int | None = None) -> None:
    """Sets up logging for this process and the children that multiprocessing starts for it.

    `profile` is a name, a path or a mapping; with none, `default`. `DISTLOG_PROFILE` beats it.
    `rank` and `world_size` beat what the launcher says, and hold until `reset()`.

    A second call replaces the first one's profile. On a bad profile it raises `ProfileError`
    and changes nothing.
    """
    claim = _claim(rank, world_size)
    if session.active and tracker.handed_over and torch_facts.is_reimporting_main():
        return  # a spawned child is running its parent's call again, and has the result already
    heritage = _heritage()
    loaded = _load(None if _named() else profile, heritage)
    if loaded.off:
        reset()
        tracker.explicit = claim
        return
    current = session.active or Session(heritage)
    before = tracker.explicit, current.heritage
    tracker.explicit, tracker.known, current.heritage = claim, None, heritage
    try:
        current.adopt(loaded)
    except ValueError:
        (tracker.explicit, current.heritage), tracker.known = before, None
        raise
    session.active = current


def render(
    profile: Source | None = None, *, rank: int | None = None, world_size: int | None = None
) -> dict[str, Any]:
    """The `logging.config.dictConfig` dict of a profile for this process, as plain JSON data.

    With no profile, it is the one that `apply()` would take. Nothing is changed or opened.
    """
    claim, heritage = _claim(rank, world_size), _heritage()
    loaded = _load(profile, heritage)
    if loaded.off:
        return dict(rendering.UNCHANGED)
    supposed = tracker.supposing(claim)
    plan = resolve(loaded, supposed.current(), run_of(supposed, heritage))
    config = rendering.render(loaded, plan, screen_of(getattr(sys, plan.value("console", "stream"))))
    return rendering.with_rank(config, rank, world_size)


def reset() -> None:
    """Undoes `apply()`: handlers, levels, hooks, streams and environment. Without one, it does nothing."""
    active, session.active = session.active, None
    if active:
        active.close()
    tracker.explicit = tracker.known = None


def _claim(rank: int | None, world_size: int | None) -> Claim | None:
    for name, value, lowest in (("rank", rank, 0), ("world_size", world_size, 1)):
        if value is not None and (
            isinstance(value, bool) or not hasattr(value, "__index__") or value < lowest
        ):
            raise ValueError(f"{name} must be a whole number from {lowest} up, not {value!r}")
    if rank is not None and world_size is not None and rank >= world_size:
        raise ValueError(f"rank {rank} does not exist in a world of size {world_size}")
    if rank is None and world_size is None:
        return tracker.explicit
    return Claim(None if rank is None else int(rank), None if world_size is None else int(world_size))


def _named() -> str:
    return os.environ.get("DISTLOG_PROFILE", "").strip()


def _heritage() -> Heritage:
    return inherit(tracker, session.active.heritage if session.active else None)


def _load(source: Source | None, heritage: Heritage) -> Profile:
    from ._profile.load import load  # with yaml, which a spawned child never needs

    changed = (
        session.active.environment.changed if session.active else tracker.note.changed if tracker.note else {}
    )
    environ = lineage.users_environment(os.environ, changed)
    if source is None:
        return load(_named() or "default", environ, heritage.cwd, "DISTLOG_PROFILE")
    return load(source, environ, heritage.cwd, start=working_folder())
