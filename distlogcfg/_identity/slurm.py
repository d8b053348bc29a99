"""Tells a task of `srun` from the other processes that carry Slurm's variables.

`srun` and `sbatch` pass on the environment of the shell that they are called from, so the variables of an
interactive step also turn up in batch scripts and in other steps.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping

from .._system.proc import read_proc, stat_of

_FIRST_SPECIAL_STEP = 0xFFFFFFF0


def is_task(environ: Mapping[str, str]) -> bool:
    """Whether `srun` started this process.

    Slurm also counts a batch script and an interactive shell as steps.
    """
    step, tasks = _step(environ) or "0", environ.get("SLURM_STEP_NUM_TASKS")
    if tasks is None or not step.isdecimal() or len(step) > 10 or int(step) >= _FIRST_SPECIAL_STEP:
        return False
    if environ.get("SLURM_PROCID", "0") != "0":
        return True
    if environ.get("SLURM_PTY_PORT") and (tasks == "1" or _is_shell_job()):
        return False
    return not _is_batch_script(environ.get("SLURM_TASK_PID", ""))


def step_name(environ: Mapping[str, str]) -> str | None:
    """`JOB.STEP` in a task of `srun`, and otherwise None."""
    job, step = environ.get("SLURM_JOB_ID") or environ.get("SLURM_JOBID"), _step(environ)
    return f"{job}.{step}" if job and step and is_task(environ) else None


def _step(environ: Mapping[str, str]) -> str | None:
    return environ.get("SLURM_STEP_ID") or environ.get("SLURM_STEPID")


def _is_shell_job() -> bool:
    """Whether an interactive shell started this.

    That has a terminal, and gives each command a process group.
    """
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return os.getpgrp() != os.getsid(0)


@functools.cache
def _is_batch_script(task_pid: str) -> bool:
    """Whether the task is a batch script.

    The title of its parent, Slurm's daemon, says: `slurmstepd: [77.batch]`.
    """
    try:
        return ".batch]" in read_proc(stat_of(int(task_pid)).parent, "cmdline")
    except (OSError, ValueError, IndexError):
        return False
