"""Tells the code of installed packages from the program's, for the profile's key `libraries`."""

from __future__ import annotations

import functools
import os
import re
import sys

from .._identity import argv
from .._system import paths

_INSTALL_FOLDERS = ("site-packages", "dist-packages")
LOGGING_PACKAGES = frozenset({"absl", "loguru", "structlog"})
"""They log on behalf of whoever calls them."""
_SCRIPT_HEAD = 4096
"""How much of a command's script is read. The ones that installers write have a few lines."""


@functools.lru_cache(4096)
def package_of_file(path: str) -> str | None:
    """The installed package that a source file belongs to."""
    folders = path.split(os.sep)
    for position in range(len(folders) - 2, -1, -1):
        if folders[position] in _INSTALL_FOLDERS:
            return folders[position + 1].removesuffix(".py")
    return None


def package_of_logger(name: str) -> str | None:
    """The installed package that a logger is named after, if the program has imported it."""
    package = name.partition(".")[0]
    path = getattr(sys.modules.get(package), "__dict__", {}).get("__file__")
    if not isinstance(path, str) or package.startswith("__"):
        return None
    return package_of_file(path)


def packages_of_main() -> list[str]:
    """The installed packages that are the program itself, because Python was started to run them."""
    kind, target = argv.program(sys.orig_argv)
    if kind == "-m":
        return [target.partition(".")[0]]
    if kind != "script":
        return []
    if package := package_of_file(os.path.abspath(target)):
        return [package]
    if target.endswith(".py") or not paths.is_file(target):
        return []
    try:  # a command that an installer wrote imports the function that it runs
        with open(target, errors="replace") as script:
            return re.findall(r"(?m)^\s*from (\w+)[\w.]* import ", script.read(_SCRIPT_HEAD))
    except OSError:
        return []
