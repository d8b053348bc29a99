"""What `distlogcfg run` and the processes under it tell each other.

`run` cannot know from its command's words what that will start: one job, several, or a node's part of one. So
the ranks choose their run folder as they would without it. Each then leaves a note, an empty file named `RUN
HOST`, in a hidden folder next to the runs. On another host that works only if the log folder is shared.
"""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._common.file_names import safe_name
from .._identity import launchers
from .._identity.run_id import SPARE_RUN, new_launch_id
from .._plan.plan import Plan
from .._system import paths
from .._system.signals import quietly

VARIABLE = "_DISTLOG_LAUNCH"
"""The id of the `run` above this process."""


class Launch:
    """The id of one `distlogcfg run`, and the notes that the processes under it leave."""

    def __init__(self, log_dir: str | None) -> None:
        self.id = new_launch_id()
        self._log_dir = log_dir
        if log_dir:
            with quietly(OSError):
                paths.make_folders(_folder_of_notes(log_dir, self.id))

    def variables(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The variables for the command.

        If `run` wraps only one of several ranks, its id cannot serve as the run's.
        """
        place = launchers.detect(environ)
        is_one_of_several = place.launcher is not None and place.world_size != 1
        return {VARIABLE: self.id, SPARE_RUN: "" if is_one_of_several else self.id}

    def take_runs(self) -> dict[str, set[str]]:
        """The runs that the command began, oldest first, each with its hosts. This removes the notes."""
        runs: dict[str, set[str]] = {}
        if self._log_dir:
            folder = _folder_of_notes(self._log_dir, self.id)
            with quietly(OSError):
                for note in sorted(os.scandir(folder), key=lambda note: note.stat().st_mtime_ns):
                    run, _, host = note.name.partition(" ")
                    runs.setdefault(run, set()).add(host)
                    with quietly(OSError):  # an object store may refuse
                        os.unlink(note)
                os.rmdir(folder)
        return runs


def note_run(plan: Plan) -> None:
    """Tells the `run` above this process, if there is one, which run the process belongs to."""
    if note := _note_of(plan):
        with quietly(OSError):
            os.close(os.open(note, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))


def is_watched_from_above(plan: Plan) -> bool:
    """Whether a `run` above this process will give the verdict on its run."""
    note = _note_of(plan)
    return note is not None and paths.exists(note)


def _note_of(plan: Plan) -> str | None:
    above = os.environ.get(VARIABLE)
    if not (above and plan.log_dir and plan.run):
        return None
    return f"{_folder_of_notes(plan.log_dir, above)}/{plan.run} {safe_name(plan.identity.host)}"


def _folder_of_notes(log_dir: str, launch: str) -> str:
    return f"{log_dir}/.launch-{safe_name(launch)}"
