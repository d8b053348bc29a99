"""Replaces other people's functions, in a way that can always be undone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import Any

from .._capture.stock import Function, logging_lock
from .import_hook import ImportHook

Replacement = Callable[[Function], Function]
"""Makes the new function from the original."""

_ABSENT = object()


class _Builtin(functools.partial[Any]):
    """A replacement for a function that is written in C. Like the builtin whose place it takes, it does not
    bind to an instance, and is pickled by its name."""

    def __get__(self, *_: object) -> _Builtin:
        return self

    def __repr__(self) -> str:
        return repr(vars(self)["__wrapped__"])

    def __reduce__(self) -> Any:
        return vars(self)["__name__"]


class Patches:
    def __init__(self) -> None:
        self.is_undone = False
        """Someone may have wrapped a replacement in turn, so each must then act as the original does."""
        self.missing: list[str] = []
        self.imports = ImportHook()
        self._made: list[tuple[object, str, object, Function]] = []

    def around(self, method: Function, *context: object) -> Replacement:
        """The usual replacement: calls go to `method(*context, original, ...)`."""

        def replacement(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if self.is_undone:
                    return original(*args, **kwargs)
                return method(*context, original, *args, **kwargs)

            return wrapper

        return replacement

    def install(self, target: str, replacement: Replacement) -> None:
        module, _, path = target.partition(":")
        self.imports.when_imported(module, functools.partial(self._replace, target, path, replacement))

    def _replace(self, target: str, path: str, replacement: Replacement, module: ModuleType) -> None:
        *parents, name = path.split(".")
        with logging_lock:
            if self.is_undone:
                return
            try:
                owner = functools.reduce(getattr, parents, module)
                stored, original = vars(owner).get(name, _ABSENT), getattr(owner, name)
                function = replacement(original)
                function = _Builtin(function) if isinstance(original, BuiltinFunctionType) else function
                functools.update_wrapper(function, original)
                setattr(owner, name, function)
            except (AttributeError, TypeError):
                self.missing.append(target)
            else:
                self._made.append((owner, name, stored, function))

    def undo(self) -> None:
        self.is_undone = True
        self.imports.remove()
        for owner, name, stored, function in reversed(self._made):
            vars(function)["_distlog_undone"] = function
            if vars(owner).get(name) is function and stored is _ABSENT:
                delattr(owner, name)
            elif vars(owner).get(name) is function:
                setattr(owner, name, stored)
