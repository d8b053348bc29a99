"""Turns a file for `logging.config.fileConfig` into the tree of the dictConfig that says the same."""

from __future__ import annotations

import ast
import configparser
import inspect
import logging
import logging.config
import logging.handlers
import os
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .dictconfig import EXPRESSION, REFERENCES, evaluate
from .import_path import importable
from .nodes import Node
from .problems import Invalid

_Section = dict[str, Any]
_STREAMS = ("stdout", "stderr", "__stdout__", "__stderr__")


def parse(text: str, path: str, folders: Sequence[str] | None) -> Node:
    """Reads a file in the format of `fileConfig`.

    A handler's `args` and `kwargs` are Python code. With `folders`, from which its classes may be imported,
    that code runs. With None, only its literals are read, and the rest stays text.
    """
    place = {"here": os.path.dirname(path), "__file__": path}  # as Alembic and Pyramid define them
    parser = configparser.ConfigParser({name: value.replace("%", "%%") for name, value in place.items()})
    try:
        parser.read_string(text := re.sub(r"\r\n?", "\n", text), path)
    except configparser.Error as error:
        raise Invalid(path, " ".join(str(error).split())) from None

    def section(name: str, read: Callable[[configparser.SectionProxy], Any]) -> Node:
        if not parser.has_section(name):
            raise Invalid(path, f"has no section [{name}], which fileConfig needs")
        before = re.split(rf"(?m)^\s*?(?=\[{re.escape(name)}\])", text, maxsplit=1)[0]
        origin = f"{path}:{text.count(chr(10), 0, text.find('[', len(before))) + 1}"
        try:
            return _node(read(parser[name]), origin)
        except configparser.InterpolationMissingOptionError as error:
            reason = f"needs %({error.reference})s, which its program must supply; define it under [DEFAULT]"
        except KeyError as error:
            reason = f"needs {error}"
        except Exception as error:  # its code may raise anything
            reason = f"{type(error).__name__}: {error}"
        raise Invalid(origin, f"[{name}] {reason}")

    def listed(kind: str, read: Callable[[configparser.SectionProxy], _Section]) -> dict[str, Node]:
        names = section(f"{kind}s", lambda section: _names(section["keys"])).value
        return {name.value: section(f"{kind}_{name.value}", read) for name in names}

    loggers = listed("logger", _logger)
    parts = {
        "loggers": {logger.value.pop("qualname").value: logger for logger in loggers.values()},
        "formatters": listed("formatter", lambda section: _formatter(section, folders is not None)),
        "handlers": listed("handler", lambda section: _handler(section, folders)),
    }
    return Node({"version": Node("1", path), **{key: Node(item, path) for key, item in parts.items()}}, path)


def _node(value: Any, origin: str, is_literal: bool = False) -> Node:
    """Wraps a value as a node of a profile.

    This format has no `${VAR}`, so `${` is escaped. In a `$`-style formatter `keys.py` does that.
    """
    if isinstance(value, dict):
        is_literal |= value.get("style") == "$"
        return Node({key: _node(item, origin, is_literal) for key, item in value.items()}, origin)
    if isinstance(value, (list, tuple)):
        return Node([_node(item, origin) for item in value], origin)
    if isinstance(value, str):
        return Node(value if is_literal else value.replace("${", "$${"), origin, quoted=True)
    return Node(None if value is None else str(value if isinstance(value, bool) else value + 0), origin)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _logger(section: configparser.SectionProxy) -> _Section:
    entry: _Section = {"handlers": _names(section.get("handlers", "")), "level": section.get("level")}
    if section.name == "logger_root":
        return {**entry, "qualname": "root"}
    return {**entry, "qualname": section["qualname"], "propagate": bool(section.getint("propagate", 1))}


def _formatter(section: configparser.SectionProxy, runs_code: bool) -> _Section:
    entry: _Section = {
        key: section.get(key, raw=True) or None for key in ("format", "datefmt", "style", "class")
    }
    if "defaults" in section and sys.version_info >= (3, 12):
        source = section.get("defaults", "", raw=True)
        entry["defaults"] = (
            evaluate(source) if runs_code else _unevaluated(ast.parse(source, mode="eval").body)
        )
    return {key: item for key, item in entry.items() if item is not None}


def _handler(section: configparser.SectionProxy, folders: Sequence[str] | None) -> _Section:
    name, args, kwargs = section["class"], section.get("args", "()"), section.get("kwargs", "{}")
    name = f"logging.{name}" if name.partition(".")[0] in vars(logging) else name
    kind = None
    if folders is not None or name.startswith("logging."):
        with importable(name, folders or ()):
            kind = logging.config.BaseConfigurator({}).resolve(name)
    if folders is None:
        by_place, by_name = (_unevaluated(ast.parse(part, mode="eval").body) for part in (args, kwargs))
        by_place = by_place if kind and isinstance(by_place, list) else []
        by_name = by_name if isinstance(by_name, dict) else {}
    else:
        by_place, by_name = list(evaluate(args)), evaluate(kwargs)
    own = {key: section[key] for key in ("level", "formatter", "target") if section.get(key)}
    if kind and not issubclass(kind, logging.handlers.MemoryHandler):
        own.pop("target", None)
    named = dict(zip(_positional(kind) if kind else [], by_place, strict=False))
    arguments = {key: _as_data(item) for key, item in {**named, **by_name}.items()}
    if kind and "target" not in own and not (len(named) == len(by_place) and _fits(kind, arguments)):
        call = f"config.BaseConfigurator({{}}).resolve({name!r})(*({args}\r), **({kwargs}\r))"
        return {"()": f"{EXPRESSION}lambda **_: {call}", "class": name, **own}
    return {"class": name, **arguments, **own}


def _fits(kind: type, arguments: _Section) -> bool:
    """Whether a dictConfig can pass these arguments to the class.

    It passes only plain data, by name. It has no tuples, and uses names such as `level` itself.
    """
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError:
        return False
    if kind.__module__.startswith("logging"):
        return all(_is_data(item) and not (key == "credentials" and item) for key, item in arguments.items())
    is_plain = all(_is_data(item) and not isinstance(item, tuple) for item in arguments.values())
    return is_plain and arguments.keys().isdisjoint({*REFERENCES, "level"})


def _positional(kind: type) -> list[str]:
    """The names of a class's positional arguments. `*args` stands for those of its base class."""
    names: list[str] = []
    for base in (base for base in kind.__mro__ if "__init__" in vars(base)):
        found = inspect.getfullargspec(vars(base)["__init__"])
        names += [name for name in found.args[1:] if name not in names]
        if not found.varargs:
            break
    return names


def _as_data(value: Any) -> Any:
    if stream := next((name for name in _STREAMS if value is not None and value is getattr(sys, name)), None):
        return f"ext://sys.{stream}"
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_data(value: Any) -> bool:
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_data(item) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return all(map(_is_data, value))
    return value is None or isinstance(value, (str, int, float))


def _unevaluated(node: ast.expr) -> Any:
    if isinstance(node, (ast.Tuple, ast.List)):
        return list(map(_unevaluated, node.elts))
    if isinstance(node, ast.Dict):
        return {
            str(_unevaluated(key)): _unevaluated(item)
            for key, item in zip(node.keys, node.values, strict=True)
            if key
        }
    if isinstance(node, ast.Constant) and _is_data(node.value):
        return node.value
    source = ast.unparse(node)
    return f"ext://{source}" if source.removeprefix("sys.") in _STREAMS else EXPRESSION + source
