"""Where the commands look for runs when they are given no path, or a run's id."""

import glob
import json
import os
import re
from contextlib import suppress

from .._common.file_names import safe_name
from .._reader.logs.discover import subfolders

_DEFAULT = "distlogs"
"""Where the built-in profiles keep their files."""
_LONGEST_START = 200_000


def default_folder() -> str:
    """The `file.dir` of the profile in force. `DISTLOG_DIR` beats it, as it does in a job."""
    folder = os.environ.get("DISTLOG_DIR")
    if not folder and os.environ.get("DISTLOG_PROFILE", "").strip():
        from .._identity.identity import Identity
        from .target import chosen_profile, plan_of, warn

        try:
            profile = chosen_profile(None)
            identity = Identity(0, 0, None, os.uname().nodename, os.getpid(), "main", None, 0, None)
            folder = None if profile.off else plan_of(profile, identity).log_dir
        except ValueError as error:
            warn([f"looking in ./{_DEFAULT}, since the profile cannot be read: {error}"])
    return os.path.relpath(folder) if folder == os.path.abspath(_DEFAULT) else folder or _DEFAULT


def located(names: list[str]) -> list[str]:
    """The paths that a command's inputs stand for. One that is no path may be a run's id, or its start."""
    return [_of_run_id(name) or name for name in names] or [default_folder()]


def _of_run_id(name: str) -> str | None:
    """The folder of the run with this id. A scheduler's job id stands for the latest of its launches."""
    if name == "-" or os.path.exists(name):
        return None
    parent = default_folder()
    if os.path.isdir(folder := f"{parent}/{safe_name(name)}"):
        return folder
    with suppress(OSError):
        for run in sorted(subfolders(parent), key=os.path.getmtime, reverse=True):
            if run.startswith(f"{folder}.") or _job_of(run) == name:
                return run
    named_parent, start = os.path.split(name)
    return _of_start_of_id(named_parent or parent, start) if start else None


def _of_start_of_id(parent: str, start: str) -> str | None:
    """The run whose id starts so.

    Raises `ValueError` if there are several. Job 418 does not match job 4182.
    """
    ids = []
    with suppress(OSError):
        ids = sorted(name for name in map(os.path.basename, subfolders(parent)) if name.startswith(start))
    if start.isdecimal():
        ids = [name for name in ids if not re.match(r"\d+(?:[._]|$)", name)]
    if len(ids) > 1:
        some = ", ".join(ids[:3]) + (", ..." if len(ids) > 3 else "")
        raise ValueError(f"the ids of {len(ids)} runs in {parent} start with {start}: {some}")
    return f"{parent}/{ids[0]}" if ids else None


def _job_of(run: str) -> object:
    """A run's job id, from the start record with which each rank's file begins."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        for path in glob.iglob(f"{glob.escape(run)}/rank*.jsonl"):
            with open(path, "rb") as file:
                return json.loads(file.readline(_LONGEST_START))["distlog"]["job_id"]
    return None
