"""Reads YAML or JSON into a tree of text that remembers its lines.

Scalars stay text until a key asks for a type, so YAML 1.1 never gets to read `off` as false or
`1:30` as 90. The tree is built from parser events, which bounds depth and alias expansion
before anything walks it.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from .nodes import MAX_BYTES, MAX_DEPTH, MAX_VALUES, Node
from .problems import Invalid, Problem

_TOO_DEEP = f"nesting passes the limit of {MAX_DEPTH} levels"

_STANDARD_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "null", "map", "seq")}


def parse(text: str, path: str, problems: list[Problem]) -> Node:
    """The file's one document. Raises `Invalid` if it cannot be parsed at all."""
    if path.lower().endswith(".json") or text.lstrip().startswith("{"):
        text = _json_as_yaml(text)
    try:
        events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return _Builder(path, events, problems).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, path) from None
    except yaml.YAMLError as error:
        raise Invalid(path, f"is not text: {str(error).splitlines()[0]}") from None


def _json_as_yaml(text: str) -> str:
    """Rewrites the two things in JSON that YAML refuses: tabs between tokens, and surrogate pairs."""
    pair = r"(?i)(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}"
    return re.sub(
        pair,
        lambda match: bytes.fromhex(match[0].lower().replace("\\u", "")).decode("utf-16-be"),
        text.replace("\t", " "),
    )


def _syntax_error(error: yaml.MarkedYAMLError, text: str, path: str) -> Invalid:
    number = error.problem_mark.line if error.problem_mark else 0
    line = "".join(text.splitlines()[number : number + 1])
    if "\t" in line[: len(line) - len(line.lstrip())]:
        return Invalid(f"{path}:{number + 1}", "is indented with a tab; YAML needs spaces")
    if "\xa0" in text:
        number = text.count("\n", 0, text.index("\xa0"))
        return Invalid(
            f"{path}:{number + 1}", f"has a no-break space, which is no space to YAML ({error.problem})"
        )
    if "nesting depth" in str(error.problem):  # libyaml looks far ahead, and meets its own limit first
        return Invalid(f"{path}:{number + 1}", _TOO_DEEP)
    hint = "; put quotes round a value that holds { } % or *" if re.search(r":.*[{%*]", line) else ""
    found = f" in {line.strip()[:80]!r}" if line.strip() else ""
    return Invalid(f"{path}:{number + 1}", f"invalid YAML{found}: {error.problem}{hint}")


class _Builder:
    def __init__(self, path: str, events: Iterator[Any], problems: list[Problem]) -> None:
        self.path, self.events, self.problems = path, events, problems
        self.anchors: dict[str, tuple[Node, int, int, int]] = {}
        self.values = self.characters = self.deepest = 0

    def document(self) -> Node:
        documents = [
            self.node(next(self.events), 0)
            for event in self.events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        filled = [document for document in documents if document.value is not None]
        if len(filled) > 1:
            raise Invalid(filled[1].origin, "a second YAML document starts here; a profile is one")
        return filled[0] if filled else Node(None, f"{self.path}:1")

    def spend(self, origin: str, values: int, characters: int, depth: int) -> None:
        """Counts a node against the limits on size and depth. Raises `Invalid` past one."""
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise Invalid(origin, _TOO_DEEP)
        if self.values > MAX_VALUES or self.characters > MAX_BYTES:
            raise Invalid(origin, f"passes the limit of {MAX_VALUES:,} values or 1 MB, with aliases expanded")

    def node(self, event: Any, depth: int) -> Node:
        origin = f"{self.path}:{event.start_mark.line + 1}"
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise Invalid(origin, f"alias *{event.anchor} has no finished anchor before it")
            node, values, characters, height = self.anchors[event.anchor]
            self.spend(origin, values, characters, depth + height)
            return node
        if event.tag and event.tag not in _STANDARD_TAGS:
            raise Invalid(origin, f"the tag {event.tag!r} is not supported; put quotes round the value")
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = 0
        self.spend(origin, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            quoted = bool(event.style) or event.tag == "tag:yaml.org,2002:str"
            null = not quoted and event.value in ("", "~", "null", "Null", "NULL")
            node = Node(None if null else event.value, origin, quoted)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(list(self.children(depth)), origin)
        else:
            node = Node(self.mapping(self.children(depth)), origin)
        if event.anchor:
            size = (self.values - values, self.characters - characters, self.deepest - depth)
            self.anchors[event.anchor] = (node, *size)
        self.deepest = max(self.deepest, deepest)
        return node

    def children(self, depth: int) -> Iterator[Node]:
        for event in self.events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield self.node(event, depth + 1)

    def mapping(self, children: Iterator[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, value in zip(children, children, strict=False):
            if isinstance(key.value, (list, dict)):
                self.problems.append(Problem(key.origin, "a key must be text"))
            elif key.value == "<<" and not key.quoted:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise Invalid(key.origin, "`<<` merges a mapping or a list of mappings")
                    merged = {**source.value, **merged}
            elif (name := "null" if key.value is None else key.value) in own:
                self.problems.append(
                    Problem(key.origin, f"duplicate key {name!r}, first at {own[name].origin}")
                )
            else:
                # A block starts on the line after its key, and the key's line is the one to name.
                own[name] = value._replace(origin=key.origin)
        return {**merged, **own}
