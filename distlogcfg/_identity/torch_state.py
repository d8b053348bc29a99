"""What torch and multiprocessing know about this process, read without importing either.

The private names here are `Process._target`, `._args` and `._inheriting`, and torch's `_wrap` and
`_worker_loop`. Without them a process is a plain `child`.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from .._system.signals import unless_from_signal
from . import launchers
from .identity import ChildInfo, Placement, StatedRank, has_peers, spawned_rank

C10D = "torch.distributed.distributed_c10d"


def process_group() -> StatedRank | None:
    """This process's rank in torch's default group. None if there is no such group."""
    try:
        c10d = sys.modules[C10D]
        return StatedRank(c10d.get_rank(), c10d.get_world_size()) if c10d.is_initialized() else None
    except unless_from_signal(Exception):  # not imported, or halfway through
        return None


def current_child() -> Any:
    """This process's `multiprocessing.Process`, if multiprocessing started it."""
    module = sys.modules.get("multiprocessing.process")
    if module is None or not hasattr(module, "parent_process"):
        return None
    return module.current_process() if module.parent_process() or is_reimporting_main() else None


def is_reimporting_main() -> bool:
    """True in a spawned child while it runs the top level of its parent's script again."""
    current = getattr(sys.modules.get("multiprocessing.process"), "current_process", None)
    return bool(current and getattr(current(), "_inheriting", False))


def is_spawned_rank(process: Any) -> bool:
    target = getattr(process, "_target", None)
    name = getattr(target, "__module__", None), getattr(target, "__name__", None)
    return name == ("torch.multiprocessing.spawn", "_wrap")


def child_info_of(process: Any, role: str, place: Placement, variables: Placement) -> ChildInfo:
    """Works out a new child's role and placement from its parent's.

    `process` is the child's `multiprocessing.Process`, or None after a plain `os.fork`.
    """
    if is_spawned_rank(process) and (role == "launcher" or (role != "worker" and not has_peers(place))):
        index = _argument(process, "i")
        if index is not None and (planned := _planned_by_elastic(process, index)):
            return ChildInfo("main", None, planned, variables)
        if index is not None:
            parent = Placement() if role == "launcher" else place
            return ChildInfo("main", None, spawned_rank(parent, index, _spawn_count()), variables)
    if role == "launcher":
        return ChildInfo(role, None, place, variables)
    if getattr(getattr(process, "_target", None), "__name__", None) == "_worker_loop":
        worker = _argument(process, "worker_id")
        if worker is not None:
            return ChildInfo("worker", worker, place, variables)
    return ChildInfo("child", None, place, variables)


def _planned_by_elastic(process: Any, index: int) -> Placement | None:
    """The place of a rank that `elastic_launch` starts for a function, before it sets its variables."""
    try:
        function, _, arguments = process._args[:3]
        if function.__module__ != "torch.distributed.elastic.multiprocessing.api":
            return None
        variables = arguments[function.__code__.co_varnames.index("envs") - 1][index]
        return launchers.detect({**os.environ, **variables})
    except (AttributeError, ValueError, LookupError, TypeError):
        return None


def _argument(process: Any, name: str) -> int | None:
    try:
        value = process._args[process._target.__code__.co_varnames.index(name)]
    except (AttributeError, ValueError, IndexError):
        return None
    return value if isinstance(value, int) else None


def _spawn_count() -> int | None:
    """Finds `nprocs` in the `mp.spawn` call on the stack. torch does not pass it to the children."""
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == "torch.multiprocessing.spawn":
            count = frame.f_locals.get("nprocs")
            if isinstance(count, int):
                return count
        frame = frame.f_back
    return None
