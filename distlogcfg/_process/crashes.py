"""Makes one record of each exception that nobody catches."""

from __future__ import annotations

import io
import logging
import sys
import threading
from collections.abc import Callable, Iterator
from types import CellType, FunctionType
from typing import Any

from .._identity import torch_facts
from .._records.content import own_record
from .._records.values import safe_text
from .patches import Patches, without_undone

Report = Callable[[logging.LogRecord], bool]
"""Delivers a record, and returns whether a console showed it."""


def catch_crashes(patches: Patches, report: Report) -> None:
    """The hook that was there still runs, but the stock hook does not print the traceback again."""

    def in_main(original: Callable[..., None], kind: Any, error: Any, traceback: Any) -> None:
        interactive = hasattr(sys, "ps1") or isinstance(error, KeyboardInterrupt)
        shown = not interactive and _past_torch(lambda: _report(report, error, traceback, "crash"))
        _call_hook(original, sys.__excepthook__ if shown else None, kind, error, traceback)

    def in_thread(original: Callable[..., None], crash: Any) -> None:
        name = getattr(crash.thread, "name", "?")
        exits = isinstance(crash.exc_value, SystemExit)
        shown = not exits and _report(report, crash.exc_value, crash.exc_traceback, "crash", thread=name)
        _call_hook(original, threading.__excepthook__ if shown else None, crash)

    def unraisable(original: Callable[..., None], ignored: Any) -> None:
        place = safe_text(ignored.object, repr) if ignored.object is not None else ignored.err_msg
        shown = _report(report, ignored.exc_value, ignored.exc_traceback, "", place=place)
        _call_hook(original, sys.__unraisablehook__ if shown else None, ignored)

    patches.wrap(sys, "excepthook", in_main)
    patches.wrap(threading, "excepthook", in_thread)
    patches.wrap(sys, "unraisablehook", unraisable)


def guard_child(process: Any, report: Report) -> None:
    """multiprocessing prints a child's exception itself, and `mp.spawn` hides it behind `sys.exit(1)`."""
    run, is_rank = process.run, torch_facts.is_spawned_rank(process)

    def guarded() -> None:
        del process.run
        try:
            run()
        except SystemExit as leaving:
            cause, traceback = leaving.__context__, leaving.__traceback__
            # If the target itself called sys.exit, its frame follows ours, `run` and `_wrap`.
            if (
                is_rank
                and isinstance(cause, Exception)
                and _last(traceback).tb_frame.f_code.co_name == "_wrap"
            ):
                _report(report, cause, cause.__traceback__, "crash")
            raise
        except Exception as error:
            if not _report(report, error, error.__traceback__ and error.__traceback__.tb_next, "crash"):
                raise
            raise SystemExit(1) from None  # the exit code that multiprocessing would give

    process.run = guarded


def _report(report: Report, error: Any, traceback: Any, event: str, **where: Any) -> bool:
    try:
        last = _last(traceback)
        caller = (last.tb_frame.f_code.co_filename, last.tb_lineno) if last else ("distlogcfg", 0)
        summary = f"{type(error).__name__}: {safe_text(error)}".partition("\n")[0].removesuffix(": ")
        exc_info = (type(error), error, traceback)
        if not event:
            message = f"ignored {summary} in {where['place']}"
            return report(own_record("py.unraisable", logging.WARNING, message, caller, exc_info=exc_info))
        message = f"uncaught {summary}" + "".join(f" (in {key} {value})" for key, value in where.items())
        return report(
            own_record("distlogcfg", logging.CRITICAL, message, caller, None, exc_info, event=event, **where)
        )
    except Exception:
        return False


def _last(traceback: Any) -> Any:
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    return traceback


def _past_torch(action: Callable[[], bool]) -> bool:
    """torch's hook swaps sys.stderr for a buffer, and puts `[rank1]:` before each line in it."""
    stream = sys.stderr
    if isinstance(stream, io.StringIO):
        sys.stderr = sys.__stderr__
    try:
        return action()
    finally:
        sys.stderr = stream


def _call_hook(hook: Callable[..., None], muted: object, *arguments: Any) -> None:
    """`muted` is the stock hook. The wrappers of torch and Sentry, like most, hold it in a closure."""
    if without_undone(hook) is muted:
        return
    cells = [(cell, cell.cell_contents) for cell in _cells_holding(muted, hook)] if muted else []
    for cell, _ in cells:
        cell.cell_contents = lambda *arguments: None
    try:
        hook(*arguments)
    finally:
        for cell, stock in cells:
            cell.cell_contents = stock


def _cells_holding(wanted: object, function: object) -> Iterator[CellType]:
    pending, seen = [function], set()
    while pending:
        function = without_undone(pending.pop())
        if isinstance(function, FunctionType) and function not in seen:
            seen.add(function)
            for cell in function.__closure__ or ():
                if cell == CellType():  # empty
                    continue
                if without_undone(cell.cell_contents) is wanted:
                    yield cell
                pending.append(cell.cell_contents)
