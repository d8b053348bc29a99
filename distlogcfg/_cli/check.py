"""`distlogcfg check`: reports every mistake in some profiles."""

import argparse
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from inspect import signature
from logging.config import BaseConfigurator
from typing import Any

from .._common.suggestions import suggest
from .._identity.identity import Identity
from .._identity.process_state import working_folder
from .._plan.resolve import resolve
from .._profile.dictconfig import origin_of
from .._profile.env_vars import nccl_level_limit
from .._profile.import_path import home_of, importable
from .._profile.loader import inspect
from .._profile.problems import Problem
from .._profile.profile import Profile, Settings, tree, variants
from . import screen
from .target import users_environment

_DICTCONFIG_KEYS = (
    "class",
    "level",
    "formatter",
    "filters",
    ".",
    "handlers",
    "listener",
    "respect_handler_level",
    "queue",
)
_NOT_FOUND = (
    "its module is not installed, beside the profile or in this folder. "
    "If it lies beside the script, run this in the script's folder"
)


def check(arguments: argparse.Namespace) -> int:
    failed = False
    for name in arguments.profiles:
        profile, problems = inspect(name, users_environment(), working_folder(), origin=name)
        if arguments.world_size:
            problems += resolve(profile, Identity(0, 0, arguments.world_size, "", 0), None).warnings
        problems += [*_nccl_limits(profile), *dict.fromkeys(in_the_script(profile))]
        if arguments.resolve:
            problems += dict.fromkeys(_unresolved(profile))
        for problem in sorted(problems, key=_position):
            kind, style = ("error", "red") if problem.fatal else ("warning", "yellow")
            screen.say(f"{problem.origin}: {kind}: {problem.text}", style)
        if any(problem.fatal for problem in problems):
            failed = True
        else:
            screen.say(f"{name}: ok", "green")
    return 2 if failed else 0


def _nccl_limits(profile: Profile) -> Iterator[Problem]:
    """Warns of NCCL levels that not every version has, whatever is installed here.

    A profile is often checked away from the cluster.
    """
    for layer in profile.layers:
        setting = layer.settings.get(("env", "NCCL_DEBUG"))
        if setting and (limit := nccl_level_limit(setting.value[1])):
            yield Problem(setting.origin, f"{limit}; WARN works everywhere", fatal=False)


def _position(problem: Problem) -> tuple[str, int]:
    file, _, line = problem.origin.rpartition(":")
    return (file, int(line)) if line.isdecimal() else (problem.origin, 0)


def _imports(profile: Profile) -> Iterator[tuple[str, str, dict[str, Any] | None, Settings, str]]:
    """Each class and `ext://` name, with its origin and, for a handler's class, the handler."""
    for settings in variants(profile.layers):
        for part, components in tree(settings, "dictconfig").items():
            for name, component in components.items():
                for key, value in component.items():
                    if isinstance(value, str) and (key in ("class", "()") or value.startswith("ext://")):
                        handler = component if (part, key) == ("handlers", "class") else None
                        origin = origin_of(settings, part, name, key)
                        yield value.removeprefix("ext://"), origin, handler, settings, name


def in_the_script(profile: Profile) -> Iterator[Problem]:
    for target, origin, *_ in _imports(profile):
        if target.startswith("__main__."):
            text = f"{target} does not exist yet when DISTLOG_PROFILE is applied, before the script runs"
            yield Problem(origin, f"{text}; move it to a module beside the script, or call apply()", False)


def not_installed(profile: Profile) -> Iterator[Problem]:
    """Finds the classes whose modules are missing, without importing anything."""
    for target, origin, *_ in _imports(profile):
        top = target.partition(".")[0]
        if top not in sys.modules and not (home_of(top, _folders(profile)) or (top and find_spec(top))):
            yield Problem(origin, f"cannot import {target!r}: {_NOT_FOUND}")


def _folders(profile: Profile) -> list[str]:
    return [working_folder(), *profile.folders[1:]]


def _unresolved(profile: Profile) -> Iterator[Problem]:
    """Imports each class, and checks its arguments.

    Nothing is constructed, so no file or socket is opened.
    """
    for target, origin, handler, settings, name in _imports(profile):
        try:
            with importable(target, _folders(profile)):
                found = None if target.startswith("__main__.") else BaseConfigurator({}).resolve(target)
        except Exception as error:
            hint = (
                f"; {_NOT_FOUND}" if getattr(error.__cause__, "name", "") == target.partition(".")[0] else ""
            )
            yield Problem(origin, f"cannot import {target!r}: {error.__cause__ or error}{hint}")
            continue
        for unknown, hint in _unknown_arguments(found, handler) if found and handler else ():
            yield Problem(
                origin_of(settings, "handlers", name, unknown), f"{target} takes no {unknown!r}; {hint}"
            )


def _unknown_arguments(factory: Any, handler: dict[str, Any]) -> Iterator[tuple[str, str]]:
    try:
        parameters = signature(factory).parameters
    except (TypeError, ValueError):
        return
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        known = [*parameters, *_DICTCONFIG_KEYS]
        yield from ((key, suggest(key, known)) for key in handler if key not in known)
