"""Finds a profile's file from its name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping

from .problems import Problem

_INI = (".conf", ".ini", ".cfg")
SUFFIXES = (".yaml", ".yml", ".json", *_INI, ".toml")

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
# In a wheel the built-ins lie inside the package; in a checkout, beside it.
BUILT_IN = os.path.join(_PACKAGE, "configs")
if not os.path.isdir(BUILT_IN):
    BUILT_IN = os.path.join(os.path.dirname(_PACKAGE), "configs")


def is_path(reference: str) -> bool:
    return "/" in reference or reference.lower().endswith(SUFFIXES)


def is_file_config(text: str, path: str) -> bool:
    """Whether the text is in the format of `logging.config.fileConfig`. A `.conf` file may be YAML too."""
    section = r"[\w:. -]+" if path.lower().endswith(_INI) else "loggers"
    return "[" in text and bool(re.search(rf"(?:^|[\r\n])\[{section}\]", text))


def canonical(name: str) -> str:
    return name.strip().lower().replace("_", "-")


def name_of(path: str) -> str:
    return canonical(os.path.splitext(os.path.basename(path))[0])


def folders(environ: Mapping[str, str], problems: list[Problem]) -> list[str]:
    """The search path. It never holds the current folder: a profile is as trusted as code."""
    found = []
    for entry in filter(None, environ.get("DISTLOG_PATH", "").split(os.pathsep)):
        if os.path.isabs(folder := os.path.expanduser(entry)):
            found.append(folder)
        else:
            problems.append(Problem("DISTLOG_PATH", f"{entry!r} is not searched: it is not absolute", False))
    home = environ.get("XDG_CONFIG_HOME", "")
    if not os.path.isabs(home):
        home = os.path.expanduser("~/.config")
    found += [os.path.join(home, "distlog"), "/etc/distlog", BUILT_IN]
    return list(dict.fromkeys(os.path.normpath(folder) for folder in found if os.path.isabs(folder)))


def catalogue(search_path: list[str]) -> Iterator[tuple[str, str]]:
    """Yields the name and the path of each profile on the search path. The first of a name hides the rest."""
    for folder in search_path:
        try:
            entries = sorted(os.listdir(folder), key=_precedence)
        except OSError:
            continue
        for entry in entries:
            if entry.lower().endswith(SUFFIXES) and not entry.startswith("."):
                yield name_of(entry), os.path.join(folder, entry)


def _precedence(file: str) -> tuple[bool, bool, bool, str]:
    """Among files of one name in one folder, YAML comes first, then JSON, INI and TOML."""
    return file.endswith(".toml"), file.endswith(_INI), file.endswith(".json"), file
