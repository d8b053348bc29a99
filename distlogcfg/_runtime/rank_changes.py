"""Patches that notice what can change a process's identity, so that no logging call has to check."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._capture.stock import Function
from .._identity import launchers, run_id
from .._identity.tracker import tracker
from .session import Session


def write_variable(session: Session, original: Function, environ: object, name: Any, *value: Any) -> None:
    """The patch for writes to `os.environ`. A change to a launcher's variable marks the identity as stale.

    More variables may be about to change, so the new plan waits for the next record.
    """
    original(environ, name, *value)
    if (os.fsdecode(name) if isinstance(name, bytes) else name) in launchers.WATCHED:
        tracker.forget()
        session.emitter.is_stale = True
        session.levels.forget()


def before_group(session: Session, original: Function, *arguments: Any, **keywords: Any) -> Any:
    """Exports this rank's variables before torch makes a process group.

    The patches are on two helpers that torch looks up at each call. So they also work for an
    `init_process_group` that the program imported by name.
    """
    session.refresh()
    return original(*arguments, **keywords)


def after_group(session: Session, original: Function, *arguments: Any, **keywords: Any) -> Any:
    """Takes the rank from a new process group."""
    result = original(*arguments, **keywords)
    session.refresh()
    return result


def start_program(session: Session, original: Function, *arguments: Any, **keywords: Any) -> None:
    """The patch for `Popen`.

    If the subprocess is a rank, this process is a launcher, and joins that rank's run.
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
