"""Tells Python programs apart by their command line, before they have run a line."""

from __future__ import annotations

import os
from collections.abc import Sequence

_LAUNCHERS = {
    "torchrun": "torchrun",
    "torch.distributed.run": "torchrun",
    "torch.distributed.launch": "torchrun",
    "accelerate": "accelerate",
    "accelerate-launch": "accelerate",
    "accelerate.commands.launch": "accelerate",
    "accelerate.commands.accelerate_cli": "accelerate",
    "deepspeed": "deepspeed",
    "ds": "deepspeed",
    "deepspeed.launcher.launch": "deepspeed",
    "deepspeed.launcher.runner": "deepspeed",
    "fabric": "lightning",
    "horovodrun": "horovod",
    "torchx": "torchx",
}
_LEFT_ALONE = {"pip", "ensurepip", "__pip-runner__.py", "_in_process.py", "distlogcfg"}
_OPTIONS_WITH_VALUE = "cmWX"


def program(argv: Sequence[str]) -> tuple[str, str]:
    """What a command line runs: `("-m", module)`, `("-c", code)`, `("script", path)` or `("stdin", "")`."""
    arguments = iter(argv[1:])
    for argument in arguments:
        if argument == "--check-hash-based-pycs":
            next(arguments, "")
        elif argument == "-":
            break
        elif not argument.startswith("-"):
            return "script", argument
        elif not argument.startswith("--"):
            at = next((i for i, letter in enumerate(argument) if letter in _OPTIONS_WITH_VALUE), 0)
            value = (argument[at + 1 :] or next(arguments, "")) if at else ""
            if argument[at] in "cm":
                return f"-{argument[at]}", value
    return "stdin", ""


def _name(argv: Sequence[str]) -> str:
    kind, value = program(argv)
    return {"-m": value, "script": os.path.basename(value)}.get(kind, "")


def launcher_name(argv: Sequence[str]) -> str | None:
    return _LAUNCHERS.get(_name(argv))


def is_left_alone(argv: Sequence[str]) -> bool:
    """Whether this is pip, our own command line or a helper of multiprocessing. They get no profile."""
    name = _name(argv)
    helpers = ("from multiprocessing.resource_tracker ", "from multiprocessing.forkserver ")
    kind, code = program(argv)
    return name.rstrip("0123456789.") in _LEFT_ALONE or (
        kind == "-c" and any(helper in code for helper in helpers)
    )


def is_pool_worker(argv: Sequence[str]) -> bool:
    """Whether this is a pool's worker that a library, such as joblib, has started as a subprocess."""
    kind, value = program(argv)
    return kind != "stdin" and any(
        helper in value for helper in ("loky.backend", "multiprocess.spawn", "compile_worker")
    )


def is_spawned(argv: Sequence[str]) -> bool:
    kind, code = program(argv)
    return kind == "-c" and code.startswith("from multiprocessing.spawn ")
