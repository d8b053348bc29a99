"""Finds out which files are a process's console.

A program's stdout may instead be data, as in `N=$(python count.py)`. In doubt it counts as data, and no
profile touches it.
"""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Mapping
from typing import NamedTuple

from .._system import paths
from .._system.proc import read_proc, stat_of
from .._system.signals import quietly, unless_from_signal
from . import argv, launchers
from .identity import Placement

FileId = tuple[int, ...]
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish", "ash", "make"}


class Console(NamedTuple):
    """The files that are the job's console: those that a rank or a lone program began with.

    Children inherit it.
    """

    stdout: FileId | None = None
    """None unless stdout is surely the console. Only then may a profile hide prints."""
    stderr: FileId | None = None
    stdout_for_records: FileId | None = None
    """Stdout, unless a shell was seen to redirect it or to read it as data.

    Records may go there, as in a container, but prints stay as they are.
    """
    stdout_for_handlers: FileId | None = None
    """Stdout, unless a shell reads it as data. A profile's own handler that names stdout may write there."""


def file_id(file: int | str) -> FileId | None:
    """The inode and the device of a descriptor or a path. None if there is no such file."""
    try:
        return os.stat(file)[1:3]
    except unless_from_signal(OSError):
        return None


def own_console(
    variables: Placement, python_parent: int | None, is_shared: bool, is_wrapped: bool
) -> Console:
    """Works out the console of a launcher or a main process.

    `is_shared` says that its stdout is known to be the whole job's, as for a rank that multiprocessing
    started. `is_wrapped` says that its parent is `distlogcfg run`, and then the parent of `run` is examined.
    """
    ours = file_id(1)
    try:
        parent = stat_of(os.getppid()).parent if is_wrapped else os.getppid()
        stdout = ours if is_shared else _from_launcher(variables, parent, python_parent)
        # dash redirects its own stdout while the program runs, so there any file counts.
        is_own = ours == file_id(f"/proc/{parent}/fd/1") and not (_program(parent) == "dash" and _is_file(1))
        is_redirected = _program(parent) in _SHELLS and not is_own and ours != file_id(2)
        is_captured = _is_captured(parent)
    except unless_from_signal(OSError, IndexError, ValueError):  # an ancestor exited while we looked
        stdout, is_redirected, is_captured = None, False, False
    return Console(
        stdout=stdout,
        stderr=file_id(2),
        stdout_for_records=None if is_redirected or is_captured else ours,
        stdout_for_handlers=None if is_captured else ours,
    )


def _is_captured(pid: int) -> bool:
    """Whether this shell, or one above it, reads our output as data: `N=$(python count.py)`."""
    outputs = {file_id(1)}
    while _program(pid) in _SHELLS:
        own = file_id(f"/proc/{pid}/fd/1")
        held = {
            file_id(f"/proc/{pid}/fd/{number}") for number in os.listdir(f"/proc/{pid}/fd") if int(number) > 2
        }
        if (outputs & held) - {own, None}:
            return True
        outputs.add(own)
        pid = stat_of(pid).parent
    return False


def _from_launcher(variables: Placement, parent: int, python_parent: int | None) -> FileId | None:
    """This rank's standard output, if it is still the one that its launcher gave it.

    Between the launcher and us there may be shells and other processes of the same rank. If one
    of them has another standard output, it redirected ours: `N=$(python count.py)`.
    """
    ours = file_id(1)
    if ours is None or sys.flags.interactive or argv.program(sys.orig_argv)[0] in ("-c", "stdin"):
        return None
    if os.isatty(1):
        return ours
    if variables.launcher is None or not paths.is_folder("/proc/self/fd"):
        return ours if ours == file_id(2) else None  # apart from stderr, it is a lone program's result
    pid, shown_on = parent, (ours == file_id(2) and _behind_tee(parent)) or ours
    while pid > 1 and pid != python_parent and _is_wrapper(pid, variables):
        if file_id(f"/proc/{pid}/fd/1") != shown_on:
            return None
        pid = stat_of(pid).parent
    if file_id(f"/proc/{pid}/fd/1") == shown_on:
        return ours
    if pid == python_parent:
        return None
    # A launcher gives a pipe or a terminal, one file for both streams, or torchrun's --tee file.
    tee = os.path.join(os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", "/")), "stdout.log")
    return ours if not _is_file(1) or ours in (file_id(2), file_id(tee)) else None


def _behind_tee(parent: int) -> FileId | None:
    """Where our output goes on to, if we run as `python train.py 2>&1 | tee log`."""
    with quietly(OSError):  # not every kernel lists a process's children
        for sibling in map(int, read_proc(parent, f"task/{parent}/children").split()):
            if _program(sibling) == "tee" and file_id(f"/proc/{sibling}/fd/0") == file_id(1):
                return file_id(f"/proc/{sibling}/fd/1")
    return None


def _is_file(number: int) -> bool:
    return stat.S_ISREG(os.fstat(number).st_mode)


def _program(pid: int) -> str:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).removesuffix(" (deleted)")
    except unless_from_signal(OSError):
        return ""  # another user's process, such as Slurm's daemon


def _is_wrapper(pid: int, variables: Placement) -> bool:
    return _program(pid) in _SHELLS or (
        os.access(f"/proc/{pid}/environ", os.R_OK) and launchers.detect(_environ(pid)) == variables
    )


def _environ(pid: int) -> Mapping[str, str]:
    return dict(entry.partition("=")[::2] for entry in read_proc(pid, "environ").split("\0"))
