"""The files from which NCCL takes the variables that the environment lacks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple


class Line(NamedTuple):
    value: str
    place: str
    """The file and the line's number."""


def look_up(name: str, environ: Mapping[str, str]) -> Line | None:
    """Finds a variable in NCCL's own config files.

    NCCL takes the first value that it finds: in the user's file, and then in the system's.
    """
    if not name.startswith("NCCL_"):
        return None
    paths = environ.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf"), "/etc/nccl.conf"
    return next((lines[name] for lines in map(_read, paths) if name in lines), None)


@lru_cache(8)
def _read(path: str) -> dict[str, Line]:
    """Reads one of NCCL's config files. NCCL trims nothing, so `NCCL_DEBUG = INFO` sets no variable."""
    lines: dict[str, Line] = {}
    with suppress(OSError), open(path, errors="replace") as file:
        for number, line in enumerate(file, 1):
            name, equals, value = line.rstrip("\n").partition("=")
            if equals:
                lines.setdefault(name, Line(value, f"{path}:{number}"))
    return lines
