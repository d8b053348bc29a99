"""Notices the events that can change who a process is, so that no record has to check for them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._capture.stock import Function
from .._identity import launchers, run_id
from .._identity.tracker import tracker
from .session import Session


def write_variable(session: Session, original: Function, environ: object, name: Any, *value: Any) -> None:
    """Sets or removes a variable, and marks the identity as stale if a launcher's was changed.

    Other variables may be about to follow, so the new plan waits for the next record.
    """
    original(environ, name, *value)
    if (os.fsdecode(name) if isinstance(name, bytes) else name) in launchers.WATCHED:
        tracker.forget()
        session.emitter.is_stale = True
        session.levels.forget()


def before_group(session: Session, original: Function, *arguments: Any, **keywords: Any) -> Any:
    """Exports this rank's variables before a process group is made. torch looks this function and the next up
    at each call, so they also catch an `init_process_group` that was imported by name."""
    session.refresh()
    return original(*arguments, **keywords)


def after_group(session: Session, original: Function, *arguments: Any, **keywords: Any) -> Any:
    result = original(*arguments, **keywords)
    session.refresh()
    return result


def start_program(session: Session, original: Function, *arguments: Any, **keywords: Any) -> None:
    """Starts a subprocess, and notices if that is a rank.

    A launcher learns its ranks' run from the environment that it gives them.
    """
    environ = keywords.get("env") or os.environ
    try:
        place = launchers.detect(environ)
    except (TypeError, AttributeError):  # not an environment, which Popen will say
        place = None
    if place and tracker.starts_program(place):
        session.launches(run_id.run_of_new_rank(environ, place, session.state, session.plan.log_dir))
        if place.launcher == "torchrun" and session.plan.identity.role == "launcher":

            def start(own: Mapping[str, str]) -> None:
                original(*arguments, **{**keywords, "env": own})

            session.dedup.reconfigure_for_rank(place, environ)
            session.dedup.give_to_console(session.state.console_group, session.state.spawns)
            session.agent.start_rank(start, arguments[0], place, environ)
            return
    original(*arguments, **keywords)
    if (
        place
        and place.launcher == "lightning"
        and place.local_rank != launchers.detect(os.environ).local_rank
    ):
        session.launching_script.add_program(place.rank, arguments[0])
