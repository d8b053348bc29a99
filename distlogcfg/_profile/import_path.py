"""Lets a profile name classes that lie in the script's folder or in the profile's own.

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
    """Puts the folder that holds a dotted name's module on `sys.path`, for the length of the block.

    `folders[0]` is the script's, and goes first as it would in Python. Any other goes after what is
    installed. Raises `ValueError` if the name is in the script itself, which an import would run.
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
