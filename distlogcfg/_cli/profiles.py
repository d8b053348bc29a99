"""`distlogcfg profiles`: lists the profiles on the search path."""

import argparse
import os

from .._profile import nodes, search, yaml_nodes
from .._profile.problems import Invalid, Problem
from . import screen
from .target import warn


def profiles(arguments: argparse.Namespace) -> int:
    problems: list[Problem] = []
    winners: dict[str, str] = {}
    rows = []
    for name, path in search.catalogue(search.folders(os.environ, problems)):
        winner = winners.setdefault(name, path)
        rows.append((name, _description(path), path if winner == path else f"{path} (shadowed by {winner})"))
    warn(problems)
    screen.table(("profile", "description", "file"), sorted(rows, key=lambda row: row[0]))
    return 0


def _description(path: str) -> str:
    try:
        text = nodes.read_text(path)
        keys = None if search.is_file_config(text, path) else yaml_nodes.parse(text, path, []).value
    except Invalid as error:
        return f"(unreadable: {error.problem.text})"
    value = keys["description"].value if isinstance(keys, dict) and "description" in keys else ""
    return " ".join(value.split()) if isinstance(value, str) else ""
