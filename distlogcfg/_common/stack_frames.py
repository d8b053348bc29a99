"""What a stack says about what a process is doing."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

Frame = tuple[str, str, str]
"""File, line and function. A stack has the innermost first."""
PlaceKind = Literal["own", "loader", "collective", "device"]
"""Where a rank's CPU time goes: into its own code, its DataLoader, or a wait for other ranks or for its GPU.
"""
SYNCS = ("collective", "device")

_is_library = lru_cache(4096)(re.compile(r"site-packages|dist-packages|/lib/python3|^<|/distlogcfg/_").search)
_COMMAND = re.compile(r"/bin/[\w-]+$")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/(\w+)[/.]")
_LAUNCHERS = ("torch", "accelerate", "deepspeed", "lightning", "pytorch_lightning", "submitit")
"""These packages are run to start a program, and are not the program."""
_LOGGING = re.compile(r"/distlogcfg/_|/logging/__init__\.py")
_AT_EXIT = ("_shutdown", "_exit_function", "destroy_process_group")
_COMMUNICATION = re.compile(r"torch/distributed/(?:distributed_c10d|rendezvous|elastic/utils/store)\.py$")
"""The rest of `torch/distributed`, such as checkpointing, FSDP and DTensor, also works alone."""
_LOADER = re.compile(r"utils/data/(?:dataloader|_utils/\w+)\.py$|/stateful_dataloader/")
_is_loader = lru_cache(4096)(_LOADER.search)
_FILE_LOCKS = re.compile(r"/(?:filelock|fasteners|portalocker)/|/torch/utils/file_baton\.py$")


def is_in_collective(stack: Sequence[Frame]) -> bool:
    """Whether it is inside a call of torch's that needs another rank.

    A rank on a GPU may also wait in any other line.
    """
    return any(_COMMUNICATION.search(file) or name == "_wait_batch_p2p" for file, _, name in stack[:1])


def is_joining(stack: Sequence[Frame]) -> bool:
    return is_in_collective(stack) and any(name == "init_process_group" for _, _, name in stack)


def waits_for_worker(stack: Sequence[Frame]) -> bool:
    return any(
        name == "_try_get_data" and file.endswith("utils/data/dataloader.py") for file, _, name in stack
    )


def is_in_loader(stack: Sequence[Frame]) -> bool:
    return any(_is_loader(file) for file, _, _ in stack)


def place_in_loader(stack: Sequence[Frame]) -> str:
    """The innermost line of the program's own within a DataLoader, or else the innermost of all."""
    depth = max((at for at, (file, _, _) in enumerate(stack) if _is_loader(file)), default=0)
    depth = next((at for at, (_, _, name) in enumerate(stack) if name == "_worker_loop"), depth)
    return place([own] if (own := own_frame(stack[:depth])) else stack[:1])


def waits_for_thread(stack: Sequence[Frame]) -> bool:
    """Whether it joins a thread, waits for a future, or has ended and waits for the other threads to."""
    for file, _, function in stack:
        if file.endswith("/threading.py") and function in ("join", "_shutdown"):
            return True
        if file.endswith("/concurrent/futures/_base.py"):
            return True
        if not file.endswith("/threading.py"):
            break
    return False


def outside_wait(stack: Sequence[Frame]) -> str:
    """Names what it waits for outside the process groups, as far as a stack alone shows that."""
    for frame in stack:
        if _FILE_LOCKS.search(frame[0]):
            return "a file lock"
        if own_frame([frame]):
            break
    return ""


def is_logging(stack: Sequence[Frame]) -> bool:
    """Whether it is inside a logging call. It was then running when the dump was made, and not stuck."""
    return any(_LOGGING.search(file) for file, _, _ in stack[:1])


def is_at_exit(stack: Sequence[Frame]) -> bool:
    return any(function in _AT_EXIT for _, _, function in stack)


def own_frame(stack: Sequence[Frame]) -> Frame | None:
    """The innermost frame of the program's own code.

    An installed package counts as that if Python was started to run it.
    """
    outside = next((frame for frame in stack if not _is_library(frame[0])), None)
    if outside and not _COMMAND.search(outside[0]):
        return outside
    package = _package_that_was_run(stack)
    return next((frame for frame in stack if package and frame[0].startswith(package)), outside)


def _package_that_was_run(stack: Sequence[Frame]) -> str | None:
    """The folder of the installed package that `python -m`, an installed command or `mp.spawn` has called
    into."""
    for (file, _, _), (caller, _, function) in pairwise(stack):
        is_entry = (
            (function == "_run_code" and "runpy" in caller)
            or (function == "_wrap" and caller.endswith("torch/multiprocessing/spawn.py"))
            or _COMMAND.search(caller)
        )
        if is_entry and (installed := _INSTALLED.match(file)) and installed[1] not in _LAUNCHERS:
            return installed[0]
    return None


def innermost_and_own(stack: Sequence[Frame], count: int) -> list[Frame]:
    """Shortens a stack to so many of its innermost frames, and all that are the program's own."""
    return [*stack[:count], *(frame for frame in stack[count:] if not _is_library(frame[0]))]


def place(stack: Sequence[Frame]) -> str:
    """Puts a stack into words: its innermost frame, and the innermost of the program's own if that is
    another."""
    shown = dict.fromkeys(
        filter(
            None, [next((frame for frame in stack if not _LOGGING.search(frame[0])), None), own_frame(stack)]
        )
    )
    return ", from ".join(f"{function} ({os.path.basename(file)}:{line})" for file, line, function in shown)


def thread_text(name: str, stack: Sequence[Frame]) -> str:
    """Writes a thread's stack as faulthandler does."""
    lines = (f'\n  File "{file}", line {line} in {function}' for file, line, function in stack)
    return f"Thread {name} (most recent call first):{''.join(lines)}"
