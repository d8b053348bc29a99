"""Works out which processes' consoles are read together, so that one copy of a warning can serve them all."""

from __future__ import annotations

import os
import re
import stat

from .._signals import unless_from_signal
from .console import file_id, read_proc

EVERYONE = ""


def audience() -> str:
    """A name that this process shares with those whose stderr has the same reader.

    A launcher joins its ranks' pipes and terminals into one console. A file is read by itself, unless
    torchrun copies it to its own console.
    """
    try:
        status = os.fstat(2)
        if not stat.S_ISREG(status.st_mode):
            return "nobody" if file_id(2) == file_id(os.devnull) else EVERYONE
        return EVERYONE if _is_copied_by_torchrun() else f"file {status.st_ino}"
    except unless_from_signal(OSError):
        return "nobody"


def _is_copied_by_torchrun() -> bool:
    """Whether `--tee` covers this rank's stderr, and `--local-ranks-filter` does not leave it out."""
    folder = os.path.dirname(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))
    if not folder or file_id(2) != file_id(f"{folder}/stderr.log"):
        return False
    command, local_rank = read_proc(os.getppid(), "cmdline"), os.path.basename(folder)
    tee, chosen = _option(command, "tee", "-t"), _option(command, "local_ranks_filter")
    is_teed = any(item in ("2", "3", f"{local_rank}:2", f"{local_rank}:3") for item in tee)
    return is_teed and (not chosen or local_rank in chosen)


def _option(command: str, name: str, *short: str) -> list[str]:
    """The comma-separated values of one of torchrun's options, which a `PET_` variable may also give."""
    spellings = "|".join(["--" + name.replace("_", "[-_]"), *short])
    given = re.search(f"\0(?:{spellings})[=\0]([^\0]*)", command)
    text = given[1] if given else os.environ.get(f"PET_{name.upper()}", "")
    return [item.strip() for item in text.split(",") if item.strip()]
