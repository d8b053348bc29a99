"""Gives one launch of `distlogcfg run` its run id."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .._identity import launchers, origin
from .._identity.run_id import numbered_run, run_name
from .._identity.torchrun_options import option


class Launch(NamedTuple):
    run: str
    is_whole_job: bool
    """If not, the command is one node's or one rank's part of the job, and the others name the run alike."""


def launch_of(command: Sequence[str], environ: Mapping[str, str], log_dir: str | None) -> Launch:
    place, shared = launchers.detect(environ), _shared_id(command, environ)
    is_part = shared is not None or (place.launcher is not None and place.world_size != 1)
    if chosen := environ.get("DISTLOG_RUN_ID"):
        return Launch(chosen, not is_part)
    if place.launcher and (place.job or is_part):
        return Launch(run_name(environ, place, None, os.getpid()), not is_part)
    if shared:
        return Launch(shared, False)
    if (job := origin.scheduler_job(environ)) and log_dir:
        return Launch(numbered_run(job, os.urandom(8).hex(), environ, log_dir), not is_part)
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    return Launch(f"{stamp}-{os.urandom(3).hex()}", not is_part)


def _shared_id(command: Sequence[str], environ: Mapping[str, str]) -> str | None:
    """What the nodes have in common, if the command is one node's torchrun. None for any other command."""
    words = [os.path.basename(word) for word in command[:3]]
    is_torchrun = words[0] == "torchrun" or words[1:3] == ["-m", "torch.distributed.run"]
    if not is_torchrun or option(command, environ, "nnodes") in ("", "1", "1:1"):
        return None
    address = option(command, environ, "master_addr"), option(command, environ, "master_port")
    chosen = option(command, environ, "rdzv_id") or origin.scheduler_job(environ)
    return chosen or option(command, environ, "rdzv_endpoint") or "-".join(filter(None, address))
