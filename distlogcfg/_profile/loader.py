"""Loads a profile: follows `extends`, and stacks the files and then the `DISTLOG_` variables as layers."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._common.suggestions import suggest
from . import keys, nodes, search
from .dictconfig import check_components
from .import_path import script_folder
from .nodes import Node
from .problems import Invalid, Problem, ProfileError
from .profile import (
    Layer,
    Profile,
    ProfileSource,
    ReloadSource,
    Setting,
    Settings,
    names_component,
    version_of,
)
from .validators import Context

_MAX_CHAIN = 32


def load(
    source: ProfileSource,
    environ: Mapping[str, str],
    cwd: str,
    origin: str = "profile",
    start: str | None = None,
    runs_code: bool = False,
) -> Profile:
    """Loads a profile.

    Raises `ProfileError` with every mistake found. The arguments are those of `inspect`.
    """
    profile, problems = inspect(source, environ, cwd, origin, start, runs_code)
    if any(problem.fatal for problem in problems):
        raise ProfileError._of(problems)
    return profile


def inspect(
    source: ProfileSource,
    environ: Mapping[str, str],
    cwd: str,
    origin: str = "profile",
    start: str | None = None,
    runs_code: bool = False,
) -> tuple[Profile, list[Problem]]:
    """Loads as much of a profile as it can, and returns that with every mistake and warning.

    `origin` says, for error messages, who named the source. Relative paths in the profile start at `cwd`. The
    source's own path starts at `start`, if that is given. The `args` of a fileConfig file are evaluated only
    with `runs_code`.
    """
    loader = _Loader(environ, cwd, start or cwd, runs_code)
    name = loader.add_source(source, origin)
    problems = loader.context.problems
    if not loader.off:
        loader.add_variables()
        _check_run_dir(loader.layers, problems)
        if any(names_component(path) for layer in loader.layers for path in layer.settings):
            check_components(loader.layers, problems)
    problems = list(dict.fromkeys(problems))
    warnings = tuple(problem for problem in problems if not problem.fatal)
    profile = Profile(name, tuple(loader.layers), warnings, loader.off, folders=loader.folders())
    if any(("live",) in layer.settings for layer in loader.layers[1:]):
        profile = profile._replace(origin=ReloadSource(loader.source, loader.start, loader.files))
    return profile, problems


class _Loader:
    def __init__(self, environ: Mapping[str, str], cwd: str, start: str, runs_code: bool) -> None:
        self.start, self.runs_code = start, runs_code
        self.context = Context(environ, cwd)
        self.catalogue = list(search.catalogue(search.folders(environ, self.context.problems)))
        self.layers = [Layer(keys.DEFAULTS, {})]
        self.done: set[str] = set()
        self.chain: list[str] = []
        self.off = False
        self.routes: dict[str, dict[str, Any]] = {}
        self.source: object = None
        self.files: dict[str, object] = {}

    def add_source(self, source: ProfileSource | Node, origin: str) -> str:
        self.source = source
        if isinstance(source, (Mapping, Node)):
            try:
                node = source if isinstance(source, Node) else nodes.from_python(source, origin)
                self.source = node
                self.add_document(node, None)
            except Invalid as error:
                self.context.problems.append(error.problem)
            return "<mapping>"
        if isinstance(source, os.PathLike):
            references = [os.path.join(self.start, os.path.expanduser(source))]
        elif isinstance(source, str):
            references = [part.strip() for part in source.split(",") if part.strip()] or ["default"]
        else:
            references = []
            self.context.problems.append(Problem(origin, f"{source!r} is not a name, a path or a mapping"))
        for reference in references:
            self.add_reference(reference, origin, None)
        return ",".join(
            reference if search.is_path(reference) else search.canonical(reference)
            for reference in references
        )

    def add_reference(self, reference: str, origin: str, referrer: str | None) -> None:
        try:
            self.add_file(self.find(reference, origin, referrer), origin)
        except Invalid as error:
            self.context.problems.append(error.problem)

    def find(self, reference: str, origin: str, referrer: str | None) -> str:
        if search.is_path(reference):
            base = os.path.dirname(referrer) if referrer else self.start
            path = os.path.normpath(os.path.join(base, os.path.expanduser(reference)))
            if not os.path.exists(path):
                raise Invalid(origin, f"the profile file {path!r} does not exist")
            return path
        name, entries = search.canonical(reference), self.catalogue
        if referrer and os.path.dirname(referrer) == search.BUILT_IN:
            entries = [entry for entry in entries if os.path.dirname(entry[1]) == search.BUILT_IN]
        files = [path for found, path in entries if found == name]
        # A file that extends its own name means the next file of that name on the search path.
        waiting = [path for path in files if os.path.realpath(path) in self.chain]
        if waiting:
            files = files[files.index(waiting[-1]) + 1 :] or waiting
        if not files:
            hint = suggest(name, sorted({found for found, _ in entries}))
            raise Invalid(origin, f"unknown profile {reference!r}; {hint}")
        return files[0]

    def add_file(self, path: str, origin: str) -> None:
        real = os.path.realpath(path)
        if real in self.chain:
            cycle = " -> ".join(map(os.path.basename, [*self.chain[self.chain.index(real) :], real]))
            raise Invalid(origin, f"`extends` makes a cycle: {cycle}")
        if len(self.chain) >= _MAX_CHAIN:
            raise Invalid(origin, f"`extends` passes the limit of {_MAX_CHAIN} files deep")
        if real in self.done:
            return
        self.done.add(real)
        self.chain.append(real)
        if os.path.dirname(path) != search.BUILT_IN:
            self.files[path] = version_of(path)
        try:
            self.add_document(self.read(path), path)
        finally:
            self.chain.pop()
        if path == os.path.join(search.BUILT_IN, "off.yaml"):
            self.off = True

    def read(self, path: str) -> Node:
        text = nodes.read_text(path)
        if path.lower().endswith(".toml"):
            from . import toml_nodes

            return toml_nodes.parse(text, path)
        if search.is_file_config(text, path):
            from . import file_config

            return file_config.parse(text, path, self.folders() if self.runs_code else None)
        from . import yaml_nodes  # a worker gets its profile parsed, and never imports yaml

        return yaml_nodes.parse(text, path, self.context.problems)

    def folders(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([script_folder(), *map(os.path.dirname, self.files)]))

    def add_document(self, node: Node, path: str | None) -> None:
        settings: Settings = {}
        entries = node.value if isinstance(node.value, dict) else {}
        if "version" in entries and (
            entries.keys() & {"handlers", "root", "loggers"} or not entries.keys() & keys.PROFILE.keys
        ):
            self.add_plain(node, path)
            return
        if node.value is not None:
            keys.PROFILE.collect(node, (), self.context, settings)
        implied = Setting(() if "extends" in entries else ("default",), node.origin)
        parents = settings.pop(("extends",), implied)
        for parent in parents.value:
            # A mapping that went through a YAML 1.1 parser has `off` as false.
            self.add_reference("off" if parent == "false" else parent, parents.origin, path)
        settings.pop(("description",), None)
        rules = settings.pop(("rules",), Setting([], "")).value
        if settings or rules:
            self.layers += [Layer(settings, {}), *rules]
            self.off = False

    def add_plain(self, node: Node, path: str | None) -> None:
        from .plain_dictconfig import on_top_of, parse_plain

        settings: Settings = {}
        parse_plain(node, self.context, settings, self.routes)
        if "extends" not in node.value:
            self.add_reference("default", node.origin, path)
        self.layers.append(Layer(on_top_of(self.layers, settings, self.routes, node.origin), {}))
        self.off = False

    def add_variables(self) -> None:
        settings: Settings = {}
        for name, (path, kind) in keys.VARIABLES.items():
            if value := self.context.environ.get(name, "").strip():
                kind.collect(Node(value.replace("${", "$${"), name), path, self.context, settings)
        if ("file", "dir") in settings:
            settings[("file",)] = Setting(True, "DISTLOG_DIR")
        if ("console", "format") in settings:
            settings[("console", "formatter")] = Setting(None, "DISTLOG_FORMAT")
        kept = self.context.environ.get("DISTLOG_KEEP_ENV", "").replace(",", " ").split()
        for layer in self.layers:
            for path in layer.settings:
                if path[0] == "env" and (path[1] in kept or "all" in map(str.lower, kept)):
                    settings[path] = Setting(("keep", None), "DISTLOG_KEEP_ENV")
        self.layers.append(Layer(settings, {}))


def _check_run_dir(layers: list[Layer], problems: list[Problem]) -> None:
    settings = [item for layer in layers for item in layer.settings.items()]
    if not any(path == ("file", "dir") and setting.value for path, setting in settings):
        for path, setting in settings:
            if path == ("live",) and setting.value:
                text = "`stacks` and `set` need a run folder; add `file: {dir: ...}` or set DISTLOG_DIR"
                problems.append(Problem(setting.origin, text, fatal=False))
            if path[0] in ("env", "dictconfig") and "{run_dir}" in str(setting.value):
                text = f"{'.'.join(path)} uses {{run_dir}}, which needs `file: {{dir: ...}}` or DISTLOG_DIR"
                problems.append(Problem(setting.origin, text))
