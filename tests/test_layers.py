"""Imports run one way, also those inside functions and those for the type checker."""

import ast
import graphlib
from collections import Counter, defaultdict

from harness import ROOT

PACKAGE = ROOT / "distlogcfg"
READERS = {"_cli", "_reader", "__main__"}


def imports():
    """For each module, those of ours that it imports."""
    paths = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")
    }
    found = defaultdict(set)
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            assert not isinstance(node, ast.Import) or not any(
                "distlogcfg" in alias.name for alias in node.names
            )
            if isinstance(node, ast.ImportFrom) and node.level:
                base = [*module.split(".")[: -node.level], *filter(None, (node.module or "").split("."))]
                named = (".".join(parts) for alias in node.names for parts in (base, [*base, alias.name]))
                found[module].update(name for name in named if name in paths)
    return found


def packages():
    found = defaultdict(set)
    for module, others in imports().items():
        found[module.partition(".")[0]].update(name.partition(".")[0] for name in others)
    return {name: others - {name} for name, others in found.items()}


def test_there_is_no_cycle_among_modules_or_among_packages():
    for graph in (imports(), packages()):
        assert len(list(graphlib.TopologicalSorter(graph).static_order())) > 10


def test_each_package_keeps_to_its_layer():
    graph = packages()
    assert not graph["_system"] and graph["_common"] == {"_system"}
    assert graph["_records"].isdisjoint({"_sinks", "_capture", "_runtime"})
    assert all("_runtime" not in graph[feature] for feature in ("_live", "_native", "_launcher"))
    assert all(others.isdisjoint(READERS) for name, others in graph.items() if name not in READERS)
    assert graph["_reader"] <= {"_common", "_system", "_records"}


def test_the_stages_of_the_reader_run_one_way():
    later_stages = {"logs": ("_reader.diagnosis", "_reader.report"), "diagnosis": ("_reader.report",)}
    for module, others in imports().items():
        for stage, later in later_stages.items():
            if module.startswith(f"_reader.{stage}."):
                assert not [other for other in others if other.startswith(later)], module


def test_no_two_files_have_one_name():
    names = Counter(path.name for path in PACKAGE.rglob("*.py") if path.name != "__init__.py")
    assert [name for name, count in names.items() if count > 1] == []
