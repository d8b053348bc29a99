"""Imports run one way, also those inside functions and those for the type checker."""

import ast
import graphlib
from collections import defaultdict

from harness import ROOT

PACKAGE = ROOT / "distlogcfg"
READERS = {"_cli", "_lines", "_logs", "_reader", "_report", "_follower", "__main__"}


def imports():
    """For each module, those of ours that it imports."""
    paths = {".".join(it.relative_to(PACKAGE).with_suffix("").parts): it for it in PACKAGE.rglob("*.py")}
    found = defaultdict(set)
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            assert not isinstance(node, ast.Import) or not any("distlogcfg" in it.name for it in node.names)
            if isinstance(node, ast.ImportFrom) and node.level:
                base = [*module.split(".")[: -node.level], *filter(None, (node.module or "").split("."))]
                named = (".".join(it) for alias in node.names for it in (base, [*base, alias.name]))
                found[module].update(it for it in named if it in paths)
    return found


def packages():
    found = defaultdict(set)
    for module, others in imports().items():
        found[module.partition(".")[0]].update(it.partition(".")[0] for it in others)
    return {name: others - {name} for name, others in found.items()}


def test_there_is_no_circle_among_modules_or_among_packages():
    for graph in (imports(), packages()):
        assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 15


def test_each_package_keeps_to_its_layer():
    graph = packages()
    assert not graph["_waits"] and "_runtime" not in graph["_live"]
    assert graph["_records"].isdisjoint({"_sinks", "_capture", "_runtime"})
    assert all(others.isdisjoint(READERS) for name, others in graph.items() if name not in READERS)
    assert "_capture" not in graph["_reader"] and "_sinks" not in graph["_logs"]
    assert "_logs" not in graph["_follower"] | graph["_lines"]
