"""Hands the profile and an identity to multiprocessing's children, under every start method."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Protocol

from .._identity.model import Birth
from .patches import Patches

# Runs in a spawned child as it unpickles its instructions, before any import of the program's.
# It is source rather than a function of ours so that a child that cannot import us still starts.
_RECEIVE = """
try:
    import pickle, sys
    sys.path[:] = path
    from distlogcfg._process.session import receive
    receive(*pickle.loads(payload))
except Exception as error:
    print(f"distlogcfg: a child process runs without the profile: {error!r}", file=sys.stderr)
"""


class Parent(Protocol):
    def prepare_child(self, process: object) -> Birth: ...
    def handover(self, birth: Birth) -> tuple[object, ...]: ...
    def forked(self, birth: Birth) -> None: ...
    def run_child(self, process: Any, bootstrap: Callable[[], int]) -> int: ...


class _Handover:
    def __init__(self, payload: bytes) -> None:
        self._names = {"payload": payload, "path": list(sys.path)}

    def __reduce__(self) -> tuple[object, ...]:
        return exec, (_RECEIVE, self._names)


_starting = threading.local()
_parents: list[Parent] = []


def follow_children(patches: Patches, parent: Parent) -> None:
    def start(original: Callable[..., None], process: object) -> None:
        _starting.birth = parent.prepare_child(process)
        try:
            original(process)
        finally:
            _starting.birth = None

    def preparation_data(original: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
        import pickle

        data = original(*arguments)
        if birth := getattr(_starting, "birth", None):
            data["distlogcfg"] = _Handover(pickle.dumps(parent.handover(birth)))
        return data

    def bootstrap(original: Callable[..., int], process: object, *arguments: Any, **keywords: Any) -> int:
        return parent.run_child(process, lambda: original(process, *arguments, **keywords))

    def patch_process(module: Any) -> None:
        patches.wrap(module.BaseProcess, "start", start)
        # Private, and the one place that sees a child's whole life: a forked child runs no atexit hook.
        patches.wrap(module.BaseProcess, "_bootstrap", bootstrap)

    patches.when_imported("multiprocessing.process", patch_process)
    patches.when_imported(
        "multiprocessing.spawn", lambda module: patches.wrap(module, "get_preparation_data", preparation_data)
    )
    _parents.append(parent)
    patches.on_undo(_parents.clear)


def _before_fork() -> None:
    for parent in _parents:
        _starting.forking = getattr(_starting, "birth", None) or parent.prepare_child(None)


def _in_forked_child() -> None:
    birth, _starting.birth = getattr(_starting, "forking", None), None
    for parent in _parents:
        if birth:
            parent.forked(birth)


# These cannot be unregistered, so they do nothing while `_parents` is empty.
os.register_at_fork(before=_before_fork, after_in_child=_in_forked_child)
