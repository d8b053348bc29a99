"""What a start record says about how the process came to run."""

from __future__ import annotations

import os
import pwd
from collections.abc import Mapping

_JOB_IDS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "AWS_BATCH_JOB_ID")


def user(environ: Mapping[str, str]) -> str:
    """The user's name. The variables come first, since every rank's look-up may ask a server."""
    try:
        return environ.get("USER") or environ.get("LOGNAME") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run as a user that has no name
        return str(os.getuid())


def scheduler_job(environ: Mapping[str, str]) -> str | None:
    return next(filter(None, map(environ.get, _JOB_IDS)), None)
