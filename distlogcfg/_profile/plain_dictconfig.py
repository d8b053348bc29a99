"""Reads a plain dictConfig file as a profile.

Its levels become `level` and `loggers`, and its components go under `dictconfig`. Two more settings exist
only here, and have no key in a profile file. `feeds` says for each handler which loggers' records reach it,
and `logger_filters` names each logger's filters.
"""

from contextlib import suppress
from typing import Any

from .._common.suggestions import suggest
from .keys import COMPONENTS, LEVEL, logger_key
from .nodes import Node
from .problems import Invalid, Problem
from .profile import FALLBACK, Layer, Path, Setting, Settings
from .validators import FALSE, TRUE, Context, Keys, NamedValues, Value, ValueType, items_of


def _flag(node: Node, context: Context) -> bool:
    word = context.text(node, "true or false").lower()
    if word not in (*TRUE, *FALSE, "0", "1"):
        raise ValueError(f"{word!r} is not true or false")
    return word in (*TRUE, "1")


def _propagates(node: Node, context: Context) -> bool:
    """Reads a logger's `propagate`. As in stock logging, any quoted text is true, even `"no"`."""
    return bool(node.value) if node.quoted and "${" not in node.value else _flag(node, context)


def _version(node: Node, context: Context) -> int:
    if context.text(node) != "1":
        raise ValueError(f"{node.value!r} is not supported; dictConfig has only version 1")
    return 1


_FLAG = Value(_flag, {})
_NAMES = Value(lambda node, context: [context.text(item, "a name") for item in items_of(node)], {})
_ANYTHING = Value(lambda node, context: None, {})
_LOGGER_KEYS: dict[str, ValueType] = {
    "level": LEVEL,
    "handlers": _NAMES,
    "filters": _NAMES,
    "propagate": Value(_propagates, {}),
    "qualname": _ANYTHING,
}


class _Lenient(Keys):
    """A mapping in which an unknown key is at most a warning, since stock logging ignores such keys."""

    def __init__(self, keys: dict[str, ValueType]) -> None:
        super().__init__({name: (kind, "") for name, kind in keys.items()})

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        if isinstance(node.value, dict):
            for name, item in node.value.items():
                if name not in self.keys and (hint := suggest(name, self.keys)).startswith("did"):
                    context.problems.append(Problem(item.origin, f"{name!r} is ignored; {hint}", False, True))
            node = node._replace(
                value={name: child for name, child in node.value.items() if name in self.keys}
            )
        super().parse(node, path, context, out)


_LOGGER = _Lenient(_LOGGER_KEYS)
_PARTS = ("handlers", "formatters", "filters")
_TOP_KEYS: dict[str, ValueType] = {
    "version": Value(_version, {}),
    "disable_existing_loggers": _ANYTHING,
    "incremental": _FLAG,
    "root": _LOGGER,
    "loggers": NamedValues(_LOGGER, logger_key),
}


HandlersByLogger = dict[str, dict[str, Any]]
"""Each logger's `handlers` and `propagate`. A later file adds to those of an earlier one."""


def parse_plain(node: Node, context: Context, out: Settings, routes: HandlersByLogger) -> None:
    _components(node, context, out)
    entries = {name: child for name, child in node.value.items() if name not in _PARTS}
    if (loggers := entries.get("loggers")) and isinstance(loggers.value, dict):
        filled = {name: item for name, item in loggers.value.items() if item.value is not None}
        entries["loggers"] = loggers._replace(value=filled)
    found: Settings = {}
    _Lenient({**_TOP_KEYS, **dict.fromkeys(_PARTS, COMPONENTS)}).collect(
        Node(entries, node.origin), (), context, found
    )
    out[("level",)], out[("console",)] = Setting(30, node.origin), Setting(False, node.origin)
    out[("libraries",)] = Setting(0, node.origin)  # in stock logging, root's level holds for them too
    routes.setdefault("", {})["handlers"] = []
    for path, setting in (pair for pair in found.items() if len(pair[0]) > 1 and pair[1].value is not None):
        logger, key = path[1] if path[0] == "loggers" else "", path[-1]
        if key == "level" and (setting.value or not logger):
            out[("loggers", logger) if logger else ("level",)] = setting
        elif key == "filters":
            out[("logger_filters", logger)] = setting
        elif key in ("handlers", "propagate"):
            routes.setdefault(logger, {})[key] = setting.value
        if key in _PARTS:
            _check_names(path, setting, out, context)


def on_top_of(layers: list[Layer], own: Settings, routes: HandlersByLogger, origin: str) -> Settings:
    """Returns the settings of a plain dictConfig that lies over these layers.

    Its levels replace the layers' list of noisy loggers. `feeds` lists its handlers in the order in which a
    record meets them.
    """
    noisy = {path: Setting(None, origin) for layer in layers for path in layer.settings if path[0] == "noisy"}
    defined = [path[2] for path in own if path[:2] == ("dictconfig", "handlers")]
    defined += [path[1] for layer in layers for path in layer.settings if path[0] == "feeds"]
    reached = {logger: _reached(logger, routes) for logger in sorted(routes, reverse=True)}
    names = [*(name for logger in reached for name in routes[logger].get("handlers", ())), *defined]
    feeds = {name: {logger: name in handlers for logger, handlers in reached.items()} for name in names}
    feeds[FALLBACK] = {logger: not handlers for logger, handlers in reached.items()}
    return {**noisy, **own, **{("feeds", name): Setting(fed, origin) for name, fed in feeds.items()}}


def _reached(logger: str, routes: HandlersByLogger) -> list[str]:
    """The handlers that a logger's records reach, its ancestors' included."""
    route = routes.get(logger, {})
    above = _reached(logger.rpartition(".")[0], routes) if logger and route.get("propagate", True) else []
    return [*route.get("handlers", []), *above]


def _components(node: Node, context: Context, out: Settings) -> None:
    for name, item in node.value.items():
        if name in _PARTS and item.value is not None:
            COMPONENTS.collect(item, ("dictconfig", name), context, out)
        elif name not in (*_TOP_KEYS, *_PARTS):
            with suppress(Invalid):  # `cfg://` may refer to it
                out[("dictconfig", name)] = Setting(context.data(item, yes_no=True), item.origin)
    for path, setting in list(out.items()):
        # Another project's handler may have a folder of its own for a relative name, as Ray's has.
        kind = out.get((*path[:3], "class")) if path[1] == "handlers" and path[3:] == ("filename",) else None
        if kind and not str(kind.value).startswith("logging."):
            written = node.value["handlers"].value[path[2]].value["filename"]
            out[path] = setting._replace(value=written.value and context.text(written))


def _check_names(path: Path, setting: Setting, out: Settings, context: Context) -> None:
    defined = list(dict.fromkeys(at[2] for at in out if at[:2] == ("dictconfig", path[-1])))
    for name in (item for item in setting.value if item not in defined):
        text = f"{'.'.join(path)} names {name!r}, which is not defined; {suggest(name, defined)}"
        context.problems.append(Problem(setting.origin, text))
