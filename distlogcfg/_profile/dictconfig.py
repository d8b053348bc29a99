"""Checks the handlers, formatters and filters under `dictconfig`, without importing them."""

from __future__ import annotations

import logging
import re
import sys
from collections.abc import Iterator
from typing import Any

from .._common.suggestions import suggest
from .problems import Problem
from .profile import OWN_SINKS, Layer, Settings, tree, variants

OWN_FORMATTERS = ("distlog_json", "distlog_text")
REFERENCES = {"formatter": "formatters", "filters": "filters", "target": "handlers", "handlers": "handlers"}
"""The keys with which a handler names other components, and where those are defined."""
EXPRESSION = "python://"
"""Starts Python source from a fileConfig file, such as the call of a handler that takes `io.StringIO()`."""


def evaluate(source: str) -> Any:
    """Runs Python source from a fileConfig file, as `fileConfig` itself does.

    A profile is as trusted as code.
    """
    return eval(source, dict(vars(logging)))


def listed(handler: dict[str, Any], key: str) -> list[Any]:
    value = handler.get(key)
    return [] if value is None else list(value) if isinstance(value, (list, tuple)) else [value]


def references(handler: dict[str, Any], key: str) -> list[str]:
    """The names of the components that a handler refers to under this key, also through `cfg://`."""
    names = (name for name in listed(handler, key) if isinstance(name, str))
    plain = (
        re.sub(rf"^cfg://{REFERENCES[key]}(?:\.|\[)([\w-]+)\]?$", r"\1", name) if "://" in name else name
        for name in names
    )
    return [name for name in plain if "://" not in name]


def inner_handlers(handler: dict[str, Any]) -> list[str]:
    """The names of the handlers to which this one, a buffer or a queue, passes its records."""
    return [*references(handler, "target"), *references(handler, "handlers")]


def kind_of(component: dict[str, Any]) -> str:
    """The dotted name of a component's class or factory."""
    factory = str(dict.get(component, "()", EXPRESSION))  # as written, also while it is being configured
    return str(component.get("class")) if factory.startswith(EXPRESSION) else factory


def is_on_console(handler: dict[str, Any]) -> bool:
    """Whether a handler's entry says that it writes to stdout or stderr."""
    stream = handler.get("stream", "ext://sys.stderr" if kind_of(handler) == "logging.StreamHandler" else "")
    is_call = "()" in handler and "class" in handler
    return not is_call and (
        str(stream).startswith("ext://sys.") or str(handler.get("filename")).startswith("/dev/std")
    )


def rotates(handler: dict[str, Any]) -> bool:
    return "Rotating" in kind_of(handler)


def truncates(handler: dict[str, Any]) -> bool:
    return str(handler.get("mode", "a")).startswith("w")


def origin_of(settings: Settings, *path: str) -> str:
    """Where a component, or one of its keys, was set."""
    full = ("dictconfig", *path)
    return next(setting.origin for key, setting in settings.items() if key[: len(full)] == full)


def check_components(layers: list[Layer], problems: list[Problem]) -> None:
    for settings in variants(layers):
        config = tree(settings, "dictconfig")
        for part in ("handlers", "formatters", "filters"):
            for name in config.get(part, ()):
                if name.startswith("distlog_"):
                    text = f"{name!r}: names that start with distlog_ are reserved"
                    problems.append(Problem(origin_of(settings, part, name), text))
        for name, handler in config.get("handlers", {}).items():
            for key, text, fatal in _handler_faults(handler, config):
                origin = origin_of(settings, "handlers", name, *key)
                problems.append(
                    Problem(origin, f"handler {name!r} {text}", fatal, ("feeds", name) in settings)
                )
        for sink in OWN_SINKS:
            for key, text, _ in _undefined(tree(settings, sink), config):
                problems.append(Problem(settings[(sink, *key)].origin, f"{sink}.{key[0]} {text}"))
    problems += _unused_filters(layers)


def _unused_filters(layers: list[Layer]) -> Iterator[Problem]:
    settings = [item for layer in layers for item in layer.settings.items()]
    used = {
        name
        for path, component in settings
        for name in references({"filters": component.value}, "filters")
        if path[-1] == "filters"
        or path[0] == "logger_filters"
        or f"cfg://filters.{name}" in str(component.value)
    }
    is_plain = any(path[0] == "feeds" for path, _ in settings)
    for path, setting in settings:
        if path[:2] == ("dictconfig", "filters") and path[2] not in used and setting.value is not None:
            used.add(path[2])
            where = "a handler or a logger" if is_plain else "`console`, `file` or a handler"
            text = f"nothing uses the filter {path[2]!r}; name it in the `filters` of {where}"
            yield Problem(setting.origin, text, False, is_plain)


def _undefined(handler: dict[str, Any], config: dict[str, Any]) -> Iterator[tuple[list[str], str, bool]]:
    for key, part in REFERENCES.items():
        defined = [*config.get(part, {}), *(OWN_FORMATTERS if part == "formatters" else ())]
        for name in references(handler, key):
            if name not in defined:
                yield [key], f"names {name!r}, which is not under {part}; {suggest(name, defined)}", True


def _handler_faults(handler: dict[str, Any], config: dict[str, Any]) -> Iterator[tuple[list[str], str, bool]]:
    if not isinstance(handler.get("class") or handler.get("()"), str):
        yield [], "needs a `class`, such as logging.StreamHandler", True
    yield from _undefined(handler, config)
    is_queue = kind_of(handler) == "logging.handlers.QueueHandler"
    if is_queue and "handlers" in handler and sys.version_info < (3, 12):
        yield ["handlers"], "is a QueueHandler with `handlers`, which needs Python 3.12 or later", True
    filename = str(handler.get("filename", "{rank}"))
    may_truncate = truncates(handler) and not kind_of(handler).startswith("logging.")  # we empty theirs once
    if "{rank}" not in filename and "{pid}" not in filename and (rotates(handler) or may_truncate):
        verb = "rotates" if rotates(handler) else "may truncate"
        yield ["filename"], f"{verb} {filename!r}, which all ranks share; put {{rank}} in its name", False
