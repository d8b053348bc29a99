"""Patches other people's functions, in a way that can always be undone."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, ModuleType
from typing import Any

from .._capture.stock import Function, logging_lock

Replacement = Callable[[Function], Function]
"""Makes the new function from the original."""

_ABSENT = object()


Action = Callable[[ModuleType], object]


class _Builtin(functools.partial[Any]):
    """Wraps the patch for a C function.

    Like a builtin, it does not bind to an instance, and is pickled by its name.
    """

    def __get__(self, *_: object) -> _Builtin:
        return self

    def __repr__(self) -> str:
        return repr(vars(self)["__wrapped__"])

    def __reduce__(self) -> Any:
        return vars(self)["__name__"]


class Patches:
    def __init__(self) -> None:
        self.is_undone = False
        """After `undo`, each patch only calls its original.

        One that somebody else has wrapped cannot be removed.
        """
        self.missing: list[str] = []
        self.imports = ImportHook()
        self._installed: list[tuple[object, str, object, Function]] = []

    def around(self, method: Function, *context: object) -> Replacement:
        """Makes the usual kind of patch, whose calls go to `method(*context, original, ...)`."""

        def replacement(original: Function) -> Function:
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if self.is_undone:
                    return original(*args, **kwargs)
                return method(*context, original, *args, **kwargs)

            return wrapper

        return replacement

    def install(self, target: str, replacement: Replacement) -> None:
        """Patches `module:attribute`, now or as soon as the program imports that module."""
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
                self._installed.append((owner, name, stored, function))

    def undo(self) -> None:
        self.is_undone = True
        self.imports.remove()
        for owner, name, stored, function in reversed(self._installed):
            vars(function)["_distlog_undone"] = function
            if vars(owner).get(name) is function and stored is _ABSENT:
                delattr(owner, name)
            elif vars(owner).get(name) is function:
                setattr(owner, name, stored)


class ImportHook:
    """Runs an action once the program has imported a module, so that we never import it ourselves."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Action]] = {}
        self._finding: set[str] = set()
        self.on_any_import: Callable[[], object] = lambda: None

    def when_imported(self, module: str, action: Action) -> None:
        if sys.modules.get(module) is not None:
            action(sys.modules[module])
            return
        if self not in sys.meta_path:
            sys.meta_path = [self, *sys.meta_path]  # a new list: an import may be walking the old
        self._actions.setdefault(module, []).append(action)

    def remove(self) -> None:
        self._actions.clear()
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        self.on_any_import()
        if name not in self._actions or name in self._finding:
            return None
        self._finding.add(name)  # another hook like this one may ask all the finders again
        try:
            others = (
                finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")
            )
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        finally:
            self._finding.discard(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._actions)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: Any, actions: dict[str, list[Action]]) -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in self._actions.pop(module.__name__, ()):
            action(module)
