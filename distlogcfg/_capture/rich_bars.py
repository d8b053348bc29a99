"""Hides rich's bars, which Lightning uses, leaves them to rich on a terminal, or turns them into records."""

from __future__ import annotations

import sys
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from .._sinks.emitter import Emitter
from .._sinks.stream_kinds import is_watched
from .._system.signals import quietly
from .stock import Function
from .tqdm_bars import Reporter, is_governed, note_position

_NOTE_INTERVAL = 0.02
"""Seconds between the notes of a position. Unlike tqdm, rich tells us of every move."""


class _Logged:
    """Makes the records of a bar that nobody watches."""

    def __init__(self, emitter: Emitter) -> None:
        self._reporter = Reporter(emitter)
        self._reported: dict[int, float] = {}
        """For each task that has not moved since its last record: its count."""

    def update(self, bar: Any, changed: int | None) -> None:
        """Writes a task's record when it is complete, now and then before that, and when the bar ends.

        `changed` is the task that has moved, or None when the bar ends.
        """
        is_due = changed is None or self._reporter.is_due()
        with quietly(Exception):  # a subclass that keeps other state
            for task in bar.tasks if is_due else [bar._tasks[changed]]:
                if self._reported.pop(task.id, None) != task.completed:
                    is_complete = task.total is not None and task.completed >= task.total
                    if not (task.visible and task.completed and (is_due or is_complete)):
                        continue
                    rate = task.completed / task.elapsed if task.elapsed else None
                    self._reporter.report(_label(task), _count(task.completed), _count(task.total), rate)
                self._reported[task.id] = task.completed


class _Noted:
    """Keeps where a bar's tasks stand, for a bar that is logged and for one that rich draws."""

    def __init__(self, emitter: Emitter) -> None:
        self._emitter, self._due = emitter, 0.0

    def update(self, bar: Any, changed: int | None) -> None:
        with quietly(Exception):
            for task in bar.tasks if changed is None else [bar._tasks[changed]]:
                if changed is None or task.finished or monotonic() >= self._due:
                    self._due, count = monotonic() + _NOTE_INTERVAL, _count(task.completed)
                    key, total = (id(bar), task.id), _count(task.total)
                    is_open = changed is not None and task.visible
                    note_position(self._emitter, key, bar.console.file, _label(task), count, total, is_open)


_listeners: WeakKeyDictionary[Any, list[_Logged | _Noted]] = WeakKeyDictionary()


def new(emitter: Emitter, original: Function, bar: Any, *args: Any, **kwargs: Any) -> None:
    original(bar, *args, **kwargs)
    plan, stream = emitter.current(), getattr(getattr(bar, "console", None), "file", None)
    if getattr(bar, "disable", True) or not is_governed(stream, plan):
        return
    bar.disable = not (plan.shows_progress and is_watched(stream))
    _listeners[bar] = [_Noted(emitter)] if plan.shows_progress and plan.run_dir else []
    if bar.disable and plan.shows_progress:
        _listeners[bar].append(_Logged(emitter))
        with quietly(AttributeError):
            # Otherwise `track` counts in a thread, which ends at once for a hidden bar.
            bar.live.auto_refresh = False


def change(original: Function, bar: Any, task_id: int, *args: Any, **kwargs: Any) -> None:
    original(bar, task_id, *args, **kwargs)
    for listener in _listeners.get(bar, ()):
        listener.update(bar, task_id)


def stop(original: Function, bar: Any) -> None:
    original(bar)
    for listener in _listeners.get(bar, ()):
        listener.update(bar, None)


def _label(task: Any) -> str:
    return str(sys.modules["rich.text"].Text.from_markup(task.description).plain)


def _count(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
