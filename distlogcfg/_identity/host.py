"""Facts about the host for the start record: the user's name, and the number of GPUs."""

from __future__ import annotations

import os
import pwd
from collections.abc import Mapping
from itertools import takewhile


def user(environ: Mapping[str, str]) -> str:
    """The user's name. The variables are tried first, since a look-up may ask a server from every rank."""
    try:
        return environ.get("USER") or environ.get("LOGNAME") or pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # a container may run as a user that has no name
        return str(os.getuid())


def visible_gpus(environ: Mapping[str, str], devices: str = "/dev") -> int:
    """Counts the GPUs without calling CUDA, which would make a context and break later forks."""
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if name in environ:
            # The list ends at its first invalid entry, so "-1" and "" mean none.
            entries = (entry.strip() for entry in environ[name].split(","))
            return len(set(takewhile(_is_device, entries)))
    try:
        nodes = [name for name in os.listdir(devices) if name.startswith("nvidia") and name[6:].isdecimal()]
    except OSError:
        return 0
    return len(nodes)


def _is_device(entry: str) -> bool:
    return entry.isdecimal() or entry.startswith(("GPU-", "MIG-"))
