"""Counts GPUs without touching CUDA, which would claim a context and break later forks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from itertools import takewhile


def visible_gpus(environ: Mapping[str, str], devices: str = "/dev") -> int:
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if name in environ:
            # The list ends at its first invalid entry, so "-1" and "" mean none.
            entries = (entry.strip() for entry in environ[name].split(","))
            return len(
                set(
                    takewhile(
                        lambda device: device.isdecimal() or device.startswith(("GPU-", "MIG-")), entries
                    )
                )
            )
    try:
        nodes = [name for name in os.listdir(devices) if name.startswith("nvidia") and name[6:].isdecimal()]
    except OSError:
        return 0
    return len(nodes)
