"""Hands the profile and an identity to each child process, whether it is forked or spawned."""

from __future__ import annotations

import os
import pickle
import sys
import threading
from functools import partial
from typing import Any

from .._capture.stock import Function
from .._identity import launchers, torch_state
from .._identity.identity import ChildInfo
from .._identity.tracker import tracker
from .._records import context
from .._records.content import clean_fields
from .session import Session

# Runs in a spawned child as it unpickles its instructions, before any import of the program's.
# It is source rather than a function of ours so that a child that cannot import us still starts.
_RECEIVE = """
try:
    import pickle, sys
    sys.path[:] = path
    from distlogcfg._api import receive
    receive(*pickle.loads(payload))
except Exception as error:
    print(f"distlogcfg: a child process runs without the profile: {error!r}", file=sys.stderr)
"""


class _Handover:
    """Unpickling this runs `_RECEIVE`."""

    def __init__(self, payload: bytes) -> None:
        self._names = {"payload": payload, "path": list(sys.path)}

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_RECEIVE, self._names)


class _Starting(threading.local):
    child_info: ChildInfo | None = None
    """For the child that this thread is starting through multiprocessing."""
    forking: ChildInfo | None = None
    """For the child that this thread is forking."""


_starting = _Starting()
_latest: list[Session] = []
_registered = [0]
"""For each time that our fork hook was registered, how many modules there were."""


def watch_forks(session: Session) -> None:
    _latest[:] = [session]


def _child_info_of(session: Session, process: object) -> ChildInfo:
    role = session.emitter.current().identity.role
    session.dedup.hold()
    return torch_state.child_info_of(process, role, tracker.place, tracker.variables)


def start(session: Session, original: Function, process: object) -> None:
    """The patch for `Process.start`. It works out what the child will be."""
    _starting.child_info = _child_info_of(session, process)
    if _starting.child_info.role == "main":
        session.spawns_rank(_starting.child_info.place)
    try:
        original(process)
    finally:
        _starting.child_info = None


def preparation_data(session: Session, original: Function, *arguments: Any) -> Any:
    """The patch that adds the profile to the data with which a spawned child starts."""
    data = original(*arguments)
    if _starting.child_info:
        handed = session.profile, _starting.child_info, session.state, clean_fields(context.current())
        data["distlogcfg"] = _Handover(pickle.dumps(handed))
    return data


def bootstrap(session: Session, original: Function, process: object, *arguments: Any, **keywords: Any) -> Any:
    """The patch that runs a child of multiprocessing.

    It records how the child ends, since a forked one runs no atexit hook.
    """
    if tracker.child_info is None:
        session.refresh()  # applied while the script was re-imported, before its target was known
    session.crashes.guard_child(process)
    try:
        return original(process, *arguments, **keywords)
    finally:
        session.finish()


def _before_fork() -> None:
    for session in (entry for entry in _latest if entry.emitter.is_open):
        _starting.forking = _starting.child_info or _child_info_of(session, None)
        # The child builds the profile's own handlers again, and they may need locks that their libraries'
        # fork hooks have yet to reset. Hooks run in the order of their registration.
        if session.profile.has_components and _registered[-1] < len(sys.modules):
            _registered.append(len(sys.modules))
            os.register_at_fork(after_in_child=partial(_in_forked_child, len(_registered)))


def _in_forked_child(registration: int = 1) -> None:
    """Applies the profile in a forked child.

    If the hook was registered several times, only the last one acts.
    """
    if registration != len(_registered):
        return
    child_info, _starting.child_info = _starting.forking, None
    for session in (entry for entry in _latest if child_info and entry.emitter.is_open):
        session.after_fork()
        tracker.start_as_child(child_info._replace(variables=launchers.detect(os.environ)))  # type: ignore[union-attr]
        session.apply_or_degrade(session.profile, session.state)


# These cannot be unregistered, so they do nothing after `reset()`.
os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
