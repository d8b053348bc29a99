"""What is installed on this machine: torch, NCCL, and NCCL's own config files.

All is read from their files, because we never import torch.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

Version = tuple[int, ...]


def locate(module: str) -> str | None:
    """A module's folder or file, found without importing its parents."""
    top, *rest = module.split(".")
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    for folder in (spec and spec.submodule_search_locations) or []:
        path = os.path.join(folder, *rest)
        if os.path.isdir(path) or os.path.isfile(path + ".py"):
            return path
    return spec.origin if spec and not rest else None


def parse_version(text: str) -> Version:
    release = re.match(r"\d+(\.\d+)*", text)
    return tuple(map(int, release[0].split("."))) if release else ()


@functools.cache
def torch_version() -> Version | None:
    found = re.search(r"""__version__ = ['"](.*)""", _torch_source("version.py"))
    return (found and parse_version(found[1])) or None


def torch_log_names() -> list[str]:
    """What TORCH_LOGS may name besides modules. Empty without torch."""
    return re.findall(r'register_(?:log|artifact)\(\s*"(\w+)"', _torch_source("_logging/_registrations.py"))


def is_rocm() -> bool:
    """Whether torch is built for AMD's GPUs, where RCCL stands in for NCCL."""
    return bool(re.search(r"""(?m)^hip\b.* = ['"]""", _torch_source("version.py")))


def nccl_version() -> Version | None:
    """The version of NVIDIA's NCCL wheel. None if the library was installed another way."""
    folder = locate("nvidia.nccl")
    try:
        names = os.listdir(os.path.dirname(os.path.dirname(folder))) if folder else []
    except OSError:
        return None
    wheels = (re.fullmatch(r"nvidia_nccl_cu\d+-(.*)\.dist-info", name) for name in names)
    return min((parse_version(wheel[1]) for wheel in wheels if wheel), default=None)


def _torch_source(path: str) -> str:
    try:
        with open(os.path.join(locate("torch") or os.devnull, path), encoding="utf-8") as file:
            return file.read()
    except OSError:
        return ""


class NcclSetting(NamedTuple):
    value: str
    place: str
    """The file and the line's number."""


def nccl_setting(name: str, environ: Mapping[str, str]) -> NcclSetting | None:
    """Finds a variable in NCCL's own config files. As in NCCL, the user's file wins over the system's."""
    if not name.startswith("NCCL_"):
        return None
    paths = environ.get("NCCL_CONF_FILE") or os.path.expanduser("~/.nccl.conf"), "/etc/nccl.conf"
    return next((lines[name] for lines in map(_read_nccl_conf, paths) if name in lines), None)


@lru_cache(8)
def _read_nccl_conf(path: str) -> dict[str, NcclSetting]:
    """Reads one of NCCL's config files. NCCL trims nothing, so `NCCL_DEBUG = INFO` sets no variable."""
    lines: dict[str, NcclSetting] = {}
    with suppress(OSError), open(path, errors="replace") as file:
        for number, line in enumerate(file, 1):
            name, equals, value = line.rstrip("\n").partition("=")
            if equals:
                lines.setdefault(name, NcclSetting(value, f"{path}:{number}"))
    return lines
