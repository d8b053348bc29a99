"""The file with which `distlogcfg run` says, in the run folder, that it will give the verdict."""

from __future__ import annotations

import os

VARIABLE = "_DISTLOG_LAUNCH"
"""The file's name. Processes on other hosts get it too, and see the file only if the folder is shared."""


def is_watched_from_above(folder: str) -> bool:
    """Whether a `distlogcfg run` that started this process can read the same folder."""
    name = os.environ.get(VARIABLE)
    return bool(name) and os.path.exists(f"{folder}/{name}")
