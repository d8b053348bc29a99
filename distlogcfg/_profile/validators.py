"""The types of a profile's values. Each validates a node and states its own JSON Schema."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from typing import Any

from .._common.suggestions import suggest
from .nodes import Node
from .problems import Invalid, Problem
from .profile import Path, Setting, Settings

Schema = dict[str, Any]
TRUE = ("true", "yes", "on")
FALSE = ("false", "no", "off")
SCALAR: Schema = {"type": ["string", "number", "boolean"]}
WITH_VARIABLE: Schema = {"type": "string", "pattern": r"\$\{"}


class Context:
    """What parsing needs beside the text: the variables, the working folder, and the list of problems."""

    def __init__(self, environ: Mapping[str, str], cwd: str) -> None:
        self.environ, self.cwd = environ, cwd
        self.problems: list[Problem] = []

    def text(self, node: Node, expected: str = "text") -> str:
        """A scalar with `${VAR}` expanded."""
        if not isinstance(node.value, str):
            raise wrong_type(node, expected)
        if "${" not in node.value:
            return node.value
        return re.sub(r"\$\$\{|\$\{([^}]*)(\}?)", lambda match: self._expand(match, node), node.value)

    def _expand(self, match: re.Match[str], node: Node) -> str:
        if match[0] == "$${":
            return "${"
        name, has_fallback, fallback = match[1].partition(":-")
        if not match[2] or not name.isidentifier() or "${" in fallback:
            raise Invalid(
                node.origin, f"cannot read {match[0]!r}; write ${{VAR}}, ${{VAR:-fallback}} or $${{"
            )
        if has_fallback:
            return self.environ.get(name) or fallback
        if name not in self.environ:
            raise Invalid(node.origin, f"${{{name}}} is not set; export it, or write ${{{name}:-fallback}}")
        return self.environ[name]

    def absolute(self, path: str) -> str:
        if path.startswith("{run_dir}"):
            return path
        return os.path.normpath(os.path.join(self.cwd, os.path.expanduser(path)))

    def data(self, node: Node, yes_no: bool = False) -> Any:
        """Turns a node into plain data.

        An unquoted scalar becomes a number only if that loses nothing: `1.10` stays text.

        With `yes_no`, YAML 1.1's `yes`, `no`, `on` and `off` are booleans too.
        """
        if isinstance(node.value, dict):
            return {key: self.data(item, yes_no) for key, item in node.value.items()}
        if isinstance(node.value, list):
            return [self.data(item, yes_no) for item in node.value]
        if node.value is None:
            return None
        text = self.text(node)
        if node.quoted:
            return text
        if text.lower() in (TRUE + FALSE if yes_no else ("true", "false")):
            return text.lower() in TRUE
        if text[:1] in "-0123456789" and len(text) < 30:
            if re.fullmatch(r"-?(0|[1-9](_?[0-9])*)" if yes_no else r"-?(0|[1-9][0-9]*)", text):
                return int(text)
            if re.fullmatch(r"-?[0-9]+\.([0-9]*[1-9]|0)|-?[0-9](\.[0-9]+)?[eE][-+][0-9]{1,2}", text):
                return float(text)
        return text


def wrong_type(node: Node, expected: str) -> Invalid:
    if isinstance(node.value, dict):
        found = f"a mapping with {', '.join(node.value)[:60] or 'no keys'}"
    else:
        found = "a list" if isinstance(node.value, list) else repr(node.value).replace("None", "nothing")
    return Invalid(node.origin, f"expected {expected}, found {found}")


def is_false(node: Node) -> bool:
    return isinstance(node.value, str) and node.value.lower() in FALSE


def items_of(node: Node) -> list[Node]:
    """The items of a list. A single value counts as a list of one."""
    return node.value if isinstance(node.value, list) else [node]


class ValueType:
    """The type of a key's value. It turns a node into the settings below a path."""

    schema: Schema

    def collect(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        """Like `parse`, but a mistake is noted so that parsing goes on to find the next."""
        try:
            self.parse(node, path, context, out)
        except Invalid as error:
            origin, text = error.problem[:2]
            context.problems.append(Problem(origin, f"{'.'.join(path)}: {text}" if path else text))

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        raise NotImplementedError


class Value(ValueType):
    """One setting, made by a function that may raise `ValueError`."""

    def __init__(self, convert: Callable[[Node, Context], Any], schema: Schema) -> None:
        self.convert, self.schema = convert, schema

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        try:
            value = None if node.value is None else self.convert(node, context)
        except ValueError as error:
            raise Invalid(node.origin, str(error)) from None
        out[path] = Setting(value, node.origin)


def choice(*values: str, true: str | None = None, false: str | None = None) -> Value:
    """One of some words, in any case. `true` and `false` name the words that yes and no stand for."""

    def convert(node: Node, context: Context) -> str:
        text = context.text(node, f"one of {', '.join(values)}")
        word = text.strip().lower()
        meant = true if word in TRUE else false if word in FALSE else word
        if meant not in values:
            raise ValueError(f"{text!r} is not valid; {suggest(text, values)}")
        return meant

    booleans = [*((True, *TRUE) if true else ()), *((False, *FALSE) if false else ())]
    return Value(convert, {"anyOf": [{"enum": [*values, *booleans]}, any_case(values), WITH_VARIABLE]})


def any_case(words: tuple[str, ...]) -> Schema:
    spellings = ("".join(f"[{letter.lower()}{letter.upper()}]" for letter in word) for word in words)
    return {"type": "string", "pattern": f"^({'|'.join(spellings)})$"}


def count(node: Node, context: Context) -> int:
    text = context.text(node, "a number")
    if not (text.isdecimal() and int(text[:9]) <= 10_000):
        raise ValueError(f"{text!r} is not valid; write a whole number up to 10000")
    return int(text)


def seconds(node: Node, context: Context) -> float:
    text = context.text(node, "seconds or false")
    try:
        number = 0.0 if text.lower() in FALSE else float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(f"{text!r} is not valid; write a number of seconds, such as 60, or false")
    return number


SIZE_PATTERN = r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kKmMgGtT])([iI]?))?[bB]?"
_SMALLEST_SIZE = 10_000


def size(node: Node, context: Context) -> int:
    """Bytes, from a text such as `500MB` or `2 GiB`."""
    text = context.text(node, "a size or false")
    if text.lower() in FALSE:
        return 0
    if not (match := re.fullmatch(SIZE_PATTERN, text.strip())):
        raise ValueError(f"{text!r} is not valid; write a size, such as 500MB or 2GiB, or false")
    power = " kmgt".index((match[2] or " ").lower())
    if (number := int(float(match[1]) * (1024 if match[3] else 1000) ** power)) < _SMALLEST_SIZE:
        raise ValueError(f"{text!r} is too small for a start record and a traceback; write 10KB or more")
    return number


class NamedValues(ValueType):
    """Names of the user's choosing, each with a value of one kind."""

    def __init__(self, item: ValueType, rename: Callable[[str], str] = str) -> None:
        self.item, self.rename = item, rename
        self.schema = {"type": "object", "additionalProperties": nullable(item.schema)}

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        if not isinstance(node.value, dict):
            raise wrong_type(node, "a mapping")
        for name, item in node.value.items():
            self.item.collect(item, (*path, self.rename(name)), context, out)


class Names(ValueType):
    """A list that adds up across layers: each name is a setting of its own, with the given value."""

    def __init__(self, value: object, separators: str = r"[,\s]+") -> None:
        self.value, self.separators = value, separators
        self.schema = one_or_more({"type": "string"})

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        for item in items_of(node):
            for name in filter(
                None, re.split(self.separators, context.text(item, "a list of names").strip())
            ):
                out[(*path, name.removesuffix(".*"))] = Setting(self.value, item.origin)


class Patterns(ValueType):
    """Regular expressions that add up across layers. With `switch`, `false` turns the whole thing off."""

    def __init__(self, switch: bool = False) -> None:
        self.switch = switch
        self.schema = one_or_more({"type": ["string", "number"]})
        if switch:
            self.schema["anyOf"].append({"type": "boolean"})

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        is_switch = isinstance(node.value, str) and node.value.lower() in TRUE + FALSE and not node.quoted
        if self.switch:
            out[path] = Setting(not (is_switch and is_false(node)), node.origin)
        elif is_switch:
            raise wrong_type(node, "a list of regular expressions")
        for item in () if is_switch else items_of(node):
            text = context.text(item, "a regular expression; put quotes round it")
            try:
                if re.compile(text).fullmatch(""):
                    raise Invalid(item.origin, f"{text!r} matches an empty text, and so every message")
            except (re.error, RecursionError, OverflowError) as error:
                raise Invalid(item.origin, f"{text!r} is not a regular expression: {error}") from None
            out[(*path, text)] = Setting(True, item.origin)


class PlainData(ValueType):
    """Any plain data. Mappings are taken apart, so that layers merge at every depth."""

    def __init__(self) -> None:
        self.schema = {}

    def leaf(self, node: Node, path: Path, context: Context) -> Any:
        return context.data(node)

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        if isinstance(node.value, dict) and node.value:
            for name, item in node.value.items():
                self.collect(item, (*path, name), context, out)
        else:
            out[path] = Setting(self.leaf(node, path, context), node.origin)


class Keys(ValueType):
    """A mapping with fixed keys. A key left empty says nothing."""

    def __init__(self, keys: dict[str, tuple[ValueType, str]], switch: bool = False) -> None:
        """With `switch`, `false` turns the whole thing off and a mapping turns it back on."""
        self.keys, self.switch = keys, switch
        self.schema = {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                name: {"description": about, **nullable(kind.schema)} for name, (kind, about) in keys.items()
            },
        }
        if switch:
            self.schema = {"anyOf": [self.schema, {"enum": [True, False, *TRUE, *FALSE]}]}

    def parse(self, node: Node, path: Path, context: Context, out: Settings) -> None:
        if self.switch:
            out[path] = Setting(not is_false(node), node.origin)
            if isinstance(node.value, str) and node.value.lower() in TRUE + FALSE:
                return
        if not isinstance(node.value, dict):
            raise wrong_type(node, f"a mapping with keys such as {', '.join(list(self.keys)[:3])}")
        for name, item in node.value.items():
            if name not in self.keys:
                where = f" under {'.'.join(path)}" if path else ""
                hint = (
                    "put quotes round a selector with a comma"
                    if name[:1].isdecimal()
                    else suggest(name, self.keys)
                )
                context.problems.append(Problem(item.origin, f"unknown key {name!r}{where}; {hint}"))
            elif item.value is not None:
                self.keys[name][0].collect(item, (*path, name), context, out)


def nullable(schema: Schema) -> Schema:
    return {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}


def one_or_more(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}
