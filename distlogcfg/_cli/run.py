"""`distlogcfg run`: runs a job under a profile. `_launcher/run_wrapper.py` does the recording."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from .._identity import process_state
from .._launcher.command import Command, CommandExit, end_like
from .._launcher.run_wrapper import WrappedJob
from .._profile.loader import load
from .._profile.problems import ProfileError
from .._profile.profile import Profile
from .._records.content import EVENT
from .._records.text import describe_exit, escape_controls, verdict_text
from .target import users_environment, warn

_MAX_BYTES = 4096
"""Kubernetes keeps no more of a termination message."""


def run(arguments: argparse.Namespace) -> int:
    command = arguments.arguments[1:] if arguments.arguments[:1] == ["--"] else arguments.arguments
    if not command:
        raise ValueError("name a command, as in: distlogcfg run -- srun python train.py")
    name = arguments.profile or os.environ.get("DISTLOG_PROFILE", "").strip() or "live"
    profile = _profile(name, is_named_here=bool(arguments.profile))
    environ, job = {**os.environ, "DISTLOG_PROFILE": name if profile else "off"}, None
    with _without_harm():
        job = profile and WrappedJob(profile, command, environ)
    try:
        started = Command(command, environ)
    except OSError as error:
        print(f"distlogcfg: cannot run {escape_controls(command[0])}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126
    ending, record = started.wait(), None
    with _without_harm():
        record = job.finish(ending) if job else None
    if arguments.verdict_file and (record or (ending.code and not (job and job.log_dir))):
        with _without_harm():
            _write_verdict(arguments.verdict_file, record, ending)
    return end_like(ending)


def _profile(name: str, is_named_here: bool) -> Profile | None:
    """Loads the profile.

    A mistake in one named on the command line stops the launch, but one in a site's variable must not.
    """
    try:
        profile = load(name, users_environment(), process_state.working_folder(), runs_code=True)
    except ProfileError as error:
        if is_named_here:
            raise
        warn([f"DISTLOG_PROFILE is ignored and logging is left as it is: {error}"])
        return None
    return None if profile.off else profile


@contextmanager
def _without_harm() -> Iterator[None]:
    """Turns any error into a warning. No fault in our own reporting may change how the job runs or ends."""
    try:
        yield
    except Exception as error:
        with suppress(OSError):
            os.write(2, f"distlogcfg: warning: {escape_controls(str(error))}\n".encode())


def _write_verdict(path: str, record: logging.LogRecord | None, ending: CommandExit) -> None:
    if record:
        text = verdict_text(record.getMessage(), record.__dict__[EVENT], _MAX_BYTES - 1)
    else:
        text = f"The command ended with {describe_exit(ending.code)}. "
        text += "Its profile keeps no files that could say why."
    with open(path, "w", encoding="utf-8") as file:
        file.write(f"{text}\n")
