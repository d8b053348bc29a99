"""Fields that the program adds to its later records: those of the process, or of one asyncio task."""

from __future__ import annotations

import sys
from contextvars import ContextVar
from types import FrameType
from typing import Any

fields: dict[str, Any] = {}
"""The process's fields.

The dict is replaced and never changed, so that other threads can read it without a lock.
"""
_of_task: ContextVar[dict[str, Any] | None] = ContextVar("distlogcfg_fields", default=None)
"""The task's fields, which win over the process's. A value of None hides one of those."""
_UNBOUND = object()


def current() -> dict[str, Any]:
    own = _of_task.get()
    return _without({**fields, **own}, None) if own else fields


class Binding:
    """What `bind()` returns. Leaving its `with` block restores the fields that it set."""

    def __init__(self, changes: dict[str, Any], in_task: bool) -> None:
        self._swap = _swap_in_task if in_task else _swap
        self._previous = self._swap(changes)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        self._swap(self._previous)


def bind(**fields: Any) -> Binding:
    """Adds fields, such as `step=120`, to this process's later records, from every thread.

    Inside an asyncio task, they belong to that task and to those that it starts. `None` removes a field. In a
    `with` statement, the earlier values return on exit.
    """
    return Binding(fields, _is_in_task())


def _is_in_task() -> bool:
    if _of_task.get():
        return True  # also in a thread to which a task has handed its context
    try:
        if sys.modules["asyncio"].current_task() is None:
            return False
    except (KeyError, AttributeError, RuntimeError):
        return False
    # A notebook runs its cells in a task, but what their top-level code binds is meant for the process.
    frame: FrameType | None = sys._getframe() if hasattr(sys, "ps1") else None
    while frame and not str(frame.f_globals.get("__name__")).startswith("asyncio."):
        if frame.f_code.co_name == "<module>":
            return False
        frame = frame.f_back
    return True


def _swap(changes: dict[str, Any]) -> dict[str, Any]:
    global fields
    previous = {name: fields.get(name) for name in changes}
    fields = _without({**fields, **changes}, None)
    return previous


def _swap_in_task(changes: dict[str, Any]) -> dict[str, Any]:
    own = _of_task.get() or {}
    _of_task.set(_without({**own, **changes}, _UNBOUND))
    return {name: own.get(name, _UNBOUND) for name in changes}


def _without(values: dict[str, Any], absent: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not absent}
