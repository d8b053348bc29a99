"""Runs an action once the program has imported a module, so that we never import it ourselves."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], object]


class ImportHook:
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
