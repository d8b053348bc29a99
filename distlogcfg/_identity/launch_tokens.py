"""Tokens that tell one launch from another on this host, for jobs that have no id."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping
from functools import lru_cache

from .._system.proc import read_proc, stat_of
from . import launchers
from .identity import Placement
from .launchers import SELF_LAUNCHING

_HAVE_NO_STARTER = ("env", "ray", "lightning", "xla")
"""Under these, the ranks may have been started one by one, from anywhere."""


def launch_token(environ: Mapping[str, str]) -> str | None:
    """A token that all ranks share which one launcher started on this host. None if no launcher can be seen.

    `environ` is this process's own, or the one that it is about to give a rank.
    """
    family = launchers.family_of(environ)
    if family is None or family.name in _HAVE_NO_STARTER:
        return None
    marks = frozenset(f"{name}={environ[name]}" for name in family.variables() if name in environ)
    return _token_of_starter(os.getpid(), marks)


def own_token() -> str:
    """The token to use where `launch_token` finds none. No other process has it."""
    return _token_of_starter(os.getpid(), None) or str(os.getpid())


@lru_cache(16)
def _token_of_starter(pid: int, marks: frozenset[str] | None) -> str | None:
    """Makes a token from the process that started the ranks. None if a container hides it.

    That is the nearest ancestor, from this process up, whose first environment lacks `marks`, the rank's
    variables. So wrapper scripts in between do not matter.
    """
    while pid:
        try:
            _, parent, _, started_at = stat_of(pid)
            began_with = read_proc(pid, "environ").split("\0")
        except OSError:
            return None
        # A process that sets its title, as some frameworks do, overwrites what it began with.
        if marks is None or (any("=" in entry for entry in began_with) and not marks.issubset(began_with)):
            return f"{zlib.crc32(b'%s %d %d' % (os.fsencode(os.uname().nodename), pid, started_at)):08x}"
        pid = parent
    return None


def job_token(environ: Mapping[str, str], place: Placement, inherited: str | None) -> str:
    """Names the dedup store that a job's processes on this host share.

    No other job there has the same token.
    """
    agent = os.path.dirname(os.path.dirname(environ.get("TORCHELASTIC_ERROR_FILE", "")))
    port = environ.get("MASTER_PORT", "")
    if place.launcher in SELF_LAUNCHING and inherited:
        return inherited
    if place.launcher == "torchrun" and agent:
        return agent
    if place.launcher is None or (place.launcher == "env" and not (port or place.job)):
        return inherited or os.urandom(8).hex()
    # One daemon starts a host's MPI ranks, and one script those that have no launcher.
    siblings = "" if place.launcher == "slurm" else os.getppid()
    return f"{place.job}:{place.attempt}:{port}:{siblings}"
