"""Rank-aware logging profiles for distributed PyTorch jobs.

Names load on first use, because the start-up hook imports this package in processes that it
then leaves alone.
"""

from __future__ import annotations

import importlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._api import apply, render, reset
    from ._identity.public import identity
    from ._profile.problems import ProfileError
    from ._records.bound import bind
    from ._records.filters import RankFilter, WorkerFilter
    from ._records.formatter import JsonFormatter

__all__ = [
    "JsonFormatter",
    "ProfileError",
    "RankFilter",
    "WorkerFilter",
    "apply",
    "bind",
    "identity",
    "render",
    "reset",
]

_HOMES = {
    "JsonFormatter": "._records.formatter",
    "ProfileError": "._profile.problems",
    "RankFilter": "._records.filters",
    "WorkerFilter": "._records.filters",
    "apply": "._api",
    "bind": "._records.bound",
    "identity": "._identity.public",
    "render": "._api",
    "reset": "._api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name], __name__), name)
        return value

    def __dir__() -> list[str]:
        return __all__


del TYPE_CHECKING, annotations
