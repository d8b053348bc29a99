"""Works out which processes write to one console, so that one copy of a warning can serve them all."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping, Sequence

from .._system.proc import read_proc
from .._system.signals import unless_from_signal
from .console_files import file_id

JOB_CONSOLE = ""
"""The group of all that write to a pipe or a terminal. A launcher joins those into one console."""
_JOINING_LAUNCHERS = ("SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK")
"""srun and MPI's launchers set these. They bring the output of all hosts to one console."""


def console_group() -> str:
    """Names the group of processes whose stderr goes where this one's does.

    A regular file is a group of its own, unless torchrun copies it to its own console.
    """
    try:
        status = os.fstat(2)
        if stat.S_ISREG(status.st_mode) and _is_copied_by_torchrun():
            status = os.stat(f"/proc/{os.getppid()}/fd/2")
        if stat.S_ISREG(status.st_mode):
            return f"file {status.st_ino}"
        return "nobody" if file_id(2) == file_id(os.devnull) else JOB_CONSOLE
    except unless_from_signal(OSError):
        return "nobody"


def reaches_other_hosts(console_group: str) -> bool:
    """Whether ranks on other hosts surely write to this console too.

    A pod's log or a terminal may be one host's.
    """
    return console_group != JOB_CONSOLE or any(name in os.environ for name in _JOINING_LAUNCHERS)


def _is_copied_by_torchrun() -> bool:
    """Whether `--tee` covers this rank's stderr, and `--local-ranks-filter` does not leave it out."""
    folder = os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))
    if not folder or file_id(2) != file_id(f"{folder}/stderr.log"):
        return False
    command, local_rank = read_proc(os.getppid(), "cmdline").split("\0"), os.path.basename(folder)
    tee = option(command, os.environ, "tee", "-t").split(",")
    chosen = option(command, os.environ, "local_ranks_filter").replace(" ", "")
    is_teed = any(item in ("2", "3", f"{local_rank}:2", f"{local_rank}:3") for item in tee)
    return is_teed and (not chosen or local_rank in chosen.split(","))


def option(command: Sequence[str], environ: Mapping[str, str], name: str, *short: str) -> str:
    """The value of one of torchrun's options, from its command line or its `PET_` variable.

    Empty if it has none.
    """
    spellings = (f"--{name}", f"--{name.replace('_', '-')}", *short)
    for position, argument in enumerate(command):
        flag, has_value, value = argument.partition("=")
        if flag in spellings:
            return value if has_value else "".join(command[position + 1 : position + 2])
    return environ.get(f"PET_{name.upper()}", "")
