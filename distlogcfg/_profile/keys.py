"""Every key of a profile, defined once for the validator and the JSON Schema."""

from __future__ import annotations

import logging
import re
from typing import Any

from .._common import levels
from .._common.ranks import WORDS, Selector, parse_selector
from .._common.suggestions import suggest
from .._identity.identity import ROLES
from . import env_vars
from .nodes import Node
from .problems import Invalid, Problem
from .profile import Layer, Path, Setting, Settings
from .validators import (
    SCALAR,
    SIZE_PATTERN,
    TRUE,
    WITH_VARIABLE,
    Context,
    Keys,
    NamedValues,
    Names,
    Patterns,
    PlainData,
    Value,
    ValueType,
    any_case,
    choice,
    count,
    is_false,
    items_of,
    one_or_more,
    seconds,
    size,
    wrong_type,
)


def _level(node: Node, context: Context) -> int:
    text = context.text(node, "a level")
    try:
        return levels.parse_level(text)
    except ValueError:
        if isinstance(added := logging.getLevelName(text), int):  # by the program, before its `apply()`
            return added
        raise ValueError(f"{text!r} is not a level; {suggest(text, levels.NAMES)}") from None


LEVEL = Value(
    _level,
    {
        "anyOf": [
            {"enum": [*levels.NAMES, False]},
            any_case((*levels.NAMES, "WARN", "FATAL", "NO")),
            {"type": "integer", "minimum": 0},
            WITH_VARIABLE,
        ]
    },
)


def _texts(node: Node, context: Context) -> tuple[str, ...]:
    parts = (part.strip() for item in items_of(node) for part in context.text(item).split(","))
    return tuple(part for part in parts if part)


def _selector(*words: str) -> Value:
    def convert(node: Node, context: Context) -> Selector:
        return parse_selector([context.text(item, "ranks") for item in items_of(node)], words)

    part = rf"\s*((local\s*:\s*)?[0-9]+(\s*-\s*[0-9]+)?|{any_case(words)['pattern'][1:-1]})\s*"
    text = {"type": "string", "pattern": f"^{part}(,{part})*,?$"}
    return Value(convert, one_or_more({"anyOf": [{"type": "integer", "minimum": 0}, text, WITH_VARIABLE]}))


def _roles(node: Node, context: Context) -> tuple[str, ...]:
    return tuple(_ROLE.convert(item, context) for item in items_of(node))


def _folder(node: Node, context: Context) -> str:
    text = "" if is_false(node) else context.text(node, "a folder")
    if "\0" in text or re.search(r"\{(run_dir|rank|local_rank|host|pid)\}", text):
        raise ValueError(f"{text!r} is not a plain path; the run's folder and each rank's file go below it")
    if bare := re.search(r"(?<!\$)\$(\w+)", str(node.value)):
        context.problems.append(
            Problem(node.origin, f"{bare[0]} is not expanded; write ${{{bare[1]}}}", False)
        )
    return text and context.absolute(text)


def _period(node: Node, context: Context) -> float:
    if not 0.01 <= (number := seconds(node, context)) <= 86_400:
        raise ValueError(f"{node.value!r} is not valid; write a number of seconds from 0.01 to 86400")
    return number


def _hosts(node: Node, context: Context) -> tuple[str, ...]:
    globs = _texts(node, context)
    for glob in globs:
        if re.search(r"\[[^\]]*(\d\d-|-\d\d)|\[[^\]]*$", glob):
            raise ValueError(f"{glob!r} is a host list, not a glob; write for example 'gpu-b0[1-4]'")
    return globs


class _Variable(ValueType):
    """An entry under `env`. It becomes `(action, value)`, where the action is set, default or keep."""

    def __init__(self) -> None:
        forms = {"default": SCALAR, "keep": {"const": True}}
        mapping = {"type": "object", "properties": forms, "additionalProperties": False, "maxProperties": 1}
        self.schema = {"anyOf": [SCALAR, mapping]}

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        name, action, item = path[-1], "set", node
        if not (name.isascii() and name.isidentifier()):
            raise Invalid(node.origin, f"{name!r} is not a variable name")
        if name.lstrip("_").startswith("DISTLOG_"):
            raise Invalid(
                node.origin, "a profile cannot set distlogcfg's own variables; use the matching key"
            )
        if isinstance(node.value, dict):
            action, item = next(iter(node.value.items()), ("", node))
            keeps = action == "keep" and str(item.value).lower() in TRUE
            if len(node.value) != 1 or not (keeps or action == "default"):
                raise wrong_type(
                    node, "a value (quoted if it holds braces), null, {default: X} or {keep: true}"
                )
        value = None if item.value is None or action == "keep" else self._value(name, item, context)
        out[path] = Setting((action, value), node.origin)

    def _value(self, name: str, node: Node, context: Context) -> str | None:
        text = context.text(node)
        if "\0" in text:
            raise Invalid(node.origin, "a value cannot hold a NUL character")
        try:
            value = env_vars.normalise(name, text)
        except ValueError as error:
            raise Invalid(node.origin, str(error)) from None
        is_path = name in env_vars.KNOWN and env_vars.KNOWN[name].is_path
        return context.absolute(value) if value and is_path else value


class _Component(PlainData):
    """A dictConfig handler, formatter or filter."""

    def __init__(self) -> None:
        self.schema = {"type": "object"}

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        if len(path) == 3 and node.value is not None and not isinstance(node.value, dict):
            raise wrong_type(node, "a mapping")
        if isinstance(node.value, dict) and getattr(node.value.get("style"), "value", None) == "$":
            node = Node({key: _literal(item) for key, item in node.value.items()}, node.origin)
        super().parse(node, path, context, out)

    def leaf(self, node: Node, path: Path, context: Context) -> Any:
        if node.value is not None and path[3:] == ("level",):
            try:
                return levels.level_name(_level(node, context))
            except ValueError as error:
                raise Invalid(node.origin, str(error)) from None
        if node.value is not None and path[3:] == ("filename",) and "://" not in str(node.value):
            return context.absolute(context.text(node, "a file name"))
        return context.data(node, yes_no=True)


def _literal(node: Node) -> Node:
    """Escapes `${`. In a `$`-style format, `${message}` is a record's attribute and not a variable."""
    return node._replace(value=node.value.replace("${", "$${")) if isinstance(node.value, str) else node


class _Rules(ValueType):
    def __init__(self, rule: Keys) -> None:
        self.rule = rule
        self.schema = {"type": "array", "items": rule.schema}

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        if not isinstance(node.value, list):
            raise wrong_type(node, "a list of rules")
        layers = []
        for item in node.value:
            found: Settings = {}
            if item.value is not None:
                self.rule.collect(item, (), context, found)
            for key, value in item.value.items() if isinstance(item.value, dict) else ():
                if key in _MATCH and value.value is None:
                    text = f"`{key}` is empty; remove it to match every process"
                    context.problems.append(Problem(value.origin, text))
            match = {key: found.pop((key,)) for key in _MATCH if (key,) in found}
            layers.append(Layer({key: value._replace(in_rule=True) for key, value in found.items()}, match))
        out[path] = Setting(layers, node.origin)


def logger_key(name: str) -> str:
    """A logger's key in a table of levels. Root's is '', and `name.*` means the same as `name`."""
    return "" if name in ("root", "*") else name.removesuffix(".*")


_ROLE = choice(*ROLES)
_TEXTS = Value(_texts, one_or_more({"type": ["string", "boolean"]}))
COMPONENTS = NamedValues(_Component())
FORMAT = choice("auto", "json", "text", "gcp", "ecs")
SIZE = Value(
    size,
    {
        "anyOf": [
            {"type": "integer", "minimum": 10_000},
            {"type": "string", "pattern": f"^{SIZE_PATTERN}$"},
            {"enum": [False, "off", "no"]},
            WITH_VARIABLE,
        ]
    },
)
FOLDER = Value(_folder, {"anyOf": [{"type": "string"}, {"const": False}]})
LEAD = _selector("all", "last")
PRINTS = choice("show", "log", true="show", false="log")

_MATCH: dict[str, tuple[ValueType, str]] = {
    "ranks": (_selector(*WORDS), "Matches these ranks."),
    "local_ranks": (_selector("all"), "Matches these ranks of each node."),
    "hosts": (Value(_hosts, _TEXTS.schema), "Matches host names, as globs."),
    "role": (Value(_roles, one_or_more(_ROLE.schema)), "Matches processes with this role."),
}
_PARTS: dict[str, tuple[ValueType, str]] = {
    "filters": (_TEXTS, "Names of filters under `dictconfig`. They cannot drop an error."),
    "formatter": (
        Value(lambda node, context: context.text(node, "a name"), {"type": "string"}),
        "The name of a formatter under `dictconfig`.",
    ),
}
_CONSOLE: dict[str, tuple[ValueType, str]] = {
    "format": (FORMAT, "auto is text on a terminal or in a notebook, and JSON elsewhere."),
    "stream": (choice("stderr", "stdout"), "Where the console is."),
    **_PARTS,
}
_FILE: dict[str, tuple[ValueType, str]] = {
    "dir": (FOLDER, "Run folders go here. Files are off while there is none."),
    "level": (LEVEL, "Files get this level from every process, and all that the console shows."),
    "max_size": (
        SIZE,
        "Such as 500MB. A rank's files then stay within about twice that. false for no bound.",
    ),
    **_PARTS,
}
_LAST_WORDS: dict[str, tuple[ValueType, str]] = {
    "lines": (
        Value(count, {"anyOf": [{"type": "integer", "minimum": 0, "maximum": 10_000}, WITH_VARIABLE]}),
        "How many are kept.",
    ),
    "level": (
        LEVEL,
        "Hidden records from this level are kept too, and so must be made. Off keeps only prints.",
    ),
}
_SECONDS = Value(_period, {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, WITH_VARIABLE]})
_SECONDS_OR_OFF = Value(
    seconds, {"anyOf": [{"type": "number", "minimum": 0}, {"enum": [False, "off", "no"]}, WITH_VARIABLE]}
)
_LIVE: dict[str, tuple[ValueType, str]] = {
    "interval": (_SECONDS, "Seconds between checks of requests, the profile's files and the rank's work."),
    "stall": (_SECONDS_OR_OFF, "Seconds without progress after which a rank files its stack, or false."),
    "heartbeat": (
        _SECONDS_OR_OFF,
        "Seconds between a rank's records of its waiting and its memory, or false.",
    ),
}
_DICTCONFIG: dict[str, tuple[ValueType, str]] = {
    part: (COMPONENTS, f"dictConfig {part}, by name.") for part in ("handlers", "formatters", "filters")
}
_SETTABLE: dict[str, tuple[ValueType, str]] = {
    "level": (LEVEL, "The console's threshold."),
    "loggers": (NamedValues(LEVEL, logger_key), "Replaces `level` for a logger and all below it."),
    "libraries": (LEVEL, "Below this, the profile does not switch on the records of an installed package."),
    "noisy": (
        Names(levels.NAMES["WARNING"]),
        "Loggers held to WARNING or above, unless `loggers` names them.",
    ),
    "prints": (PRINTS, "show leaves sys.stdout alone; log makes each line an INFO record."),
    "native": (PRINTS, "log makes records of all that is written to descriptors 1 and 2. It needs files."),
    "trouble": (Names(True, r"\s*,\s*"), "Words that make a printed line a WARNING. The list adds up."),
    "mute": (Patterns(), "The console does not show a message below ERROR that matches. The list adds up."),
    "redact": (Patterns(switch=True), "Masks these beside the built-in secrets, or false for no masks."),
    "last_words": (Keys(_LAST_WORDS, switch=True), "Hidden lines that are shown if the process fails."),
    "progress": (choice("show", "hide", true="show", false="hide"), "The bars of tqdm and rich."),
    "collapse": (_SECONDS_OR_OFF, "Seconds for which the console holds back repeats, or false."),
    "live": (Keys(_LIVE, switch=True), "A thread in each rank that answers `stacks` and `set`, or false."),
    "console": (Keys(_CONSOLE, switch=True), "The console, or false for none."),
    "file": (Keys(_FILE, switch=True), "One file of JSON lines for each rank."),
    "env": (NamedValues(_Variable()), "Variables: a value, null to remove, {default: X} or {keep: true}."),
    "fields": (NamedValues(PlainData()), "Added to every record."),
    "dictconfig": (Keys(_DICTCONFIG), "More handlers. They get what the file would. Trusted as code."),
}
PROFILE = Keys(
    {
        "extends": (_TEXTS, "Names or paths of parent profiles; null for none. Without it: default."),
        "description": (Value(lambda node, context: str(context.data(node)), SCALAR), "One line."),
        "lead": (LEAD, "The ranks that speak for the job."),
        "other_ranks": (LEVEL, "Other ranks show nothing below this."),
        "workers": (LEVEL, "DataLoader workers and other children show nothing below this."),
        **_SETTABLE,
        "rules": (_Rules(Keys({**_MATCH, **_SETTABLE})), "Each sets keys for the processes that it matches."),
    }
)

VARIABLES: dict[str, tuple[Path, ValueType]] = {
    "DISTLOG_LEAD": (("lead",), LEAD),
    "DISTLOG_LEVEL": (("level",), LEVEL),
    "DISTLOG_PRINTS": (("prints",), PRINTS),
    "DISTLOG_FORMAT": (("console", "format"), FORMAT),
    "DISTLOG_DIR": (("file", "dir"), FOLDER),
}
"""The variables that replace a key."""

OWN_VARIABLES = (*VARIABLES, "DISTLOG_PROFILE", "DISTLOG_PATH", "DISTLOG_RUN_ID", "DISTLOG_KEEP_ENV")

DEFAULTS: Settings = {
    path: Setting(value, "built in")
    for path, value in {
        ("lead",): Selector(spans=((0, 0),)),
        ("other_ranks",): 30,
        ("workers",): 30,
        ("level",): 20,
        ("libraries",): 0,
        ("prints",): "show",
        ("native",): "show",
        ("progress",): "show",
        ("collapse",): 0.0,
        ("redact",): True,
        ("live",): False,
        ("live", "interval"): 5.0,
        ("live", "stall"): 300.0,
        ("live", "heartbeat"): 60.0,
        ("last_words",): True,
        ("last_words", "lines"): 20,
        ("last_words", "level"): levels.OFF,
        ("console",): True,
        ("console", "format"): "auto",
        ("console", "stream"): "stderr",
        ("file",): True,
        ("file", "dir"): "",
        ("file", "level"): 20,
        ("file", "max_size"): 0,
    }.items()
}
"""In force below a profile that extends nothing."""
