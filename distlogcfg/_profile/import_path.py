"""Imports a profile's classes from beside the script or the profile.

While Python starts, the script's folder is not yet on `sys.path`.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder

from .._identity import argv


def script_folder() -> str:
    """What Python puts first on `sys.path`, or '' for nothing."""
    kind, script = argv.program(sys.orig_argv)
    if getattr(sys.flags, "safe_path", sys.flags.isolated):
        return ""
    try:
        return os.path.dirname(os.path.realpath(script)) if kind == "script" else os.getcwd()
    except OSError:
        return ""


def home_of(name: str, folders: Iterable[str]) -> str | None:
    """The first folder with the module that a dotted name starts with."""
    top = name.partition(".")[0]
    specs = (
        (folder, PathFinder.find_spec(top, [folder]))
        for folder in folders
        if folder and top not in sys.modules
    )
    return next((folder for folder, spec in specs if spec), None)


@contextmanager
def importable(name: str, folders: Sequence[str]) -> Iterator[None]:
    """Makes a module beside the script or the profile importable, for the length of the block. The first
    folder is the script's, and only that one comes before what is installed.

    Raises `ValueError` if importing the name would run the script.
    """
    folder, top = home_of(name, folders), name.partition(".")[0]
    if folder is None or folder in sys.path:
        yield
        return
    kind, script = argv.program(sys.orig_argv)
    if kind == "script" and os.path.realpath(script) == os.path.join(folder, f"{top}.py"):
        raise ValueError(f"{name} is in the script, which has not run yet; move it to a module of its own")
    sys.path.insert(0 if folder == folders[0] else len(sys.path), folder)
    try:
        yield
    finally:
        sys.path.remove(folder)
