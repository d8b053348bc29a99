"""After ranks under `native: log` have ended: waits for their followers, and replaces those that died."""

from __future__ import annotations

import fcntl
import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from time import monotonic, sleep

from .._common.spools import PROGRESS, SPOOL, parsed_bytes
from .._identity.identity import Identity, Placement
from .._plan.resolve import for_follower
from .._profile.profile import Profile
from .._system.signals import quietly
from . import helpers

_STUCK = 1.0
"""Seconds without progress after which a follower is dead, or follows a process that the job left behind."""
_NAME = re.compile(r"(.*)\.(\d+)\.(stdout|stderr)-\w+\.spool")


def recover_output(profile: Profile, folder: str, hosts: Collection[str], deadline: float) -> None:
    """Makes records of what is left in the spools of these hosts.

    The host names are as the file names have them.
    """
    found = glob.glob(f"{glob.escape(folder)}/rank*{SPOOL}")
    spools = [path for path in found if (name := _NAME.fullmatch(path)) and _host_of(name[1]) in hosts]
    if not spools:
        return
    _wait(spools, deadline)
    orphans: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for path in spools:
        if not (name := _NAME.fullmatch(path)) or _is_held(path):
            continue
        with quietly(OSError):  # its follower has just finished
            if os.path.getsize(path) > max(parsed_bytes(path), 1):
                orphans[name[1], int(name[2])][1 if name[3] == "stdout" else 2] = path
            else:
                os.unlink(path)
                os.unlink(path + PROGRESS)
    for (stem, pid), paths in orphans.items():
        with quietly(OSError, ValueError, KeyError, helpers.CannotStart):
            if monotonic() < deadline:
                identity = _writer_of(f"{stem}.jsonl", pid)
                job = helpers.DedupSettings(
                    Placement(None, identity.rank, identity.local_rank, identity.world_size),
                    os.urandom(8).hex(),
                )
                helpers.start_follower(for_follower(profile, identity, os.path.basename(folder)), paths, job)
                _wait(paths.values(), deadline)


def _host_of(stem: str) -> str:
    return os.path.basename(stem).partition(".")[2]


def _wait(spools: Iterable[str], deadline: float) -> None:
    """Returns when no helper or writer holds them any more, or they have stopped moving."""
    progress, moved_at = dict.fromkeys(spools, -1), monotonic()
    while progress and monotonic() < min(deadline, moved_at + _STUCK):
        if (now := {path: parsed_bytes(path) for path in progress if _is_held(path)}) != progress:
            progress, moved_at = now, monotonic()
        sleep(0.01)


def _is_held(spool: str) -> bool:
    """Whether a process still uses the spool.

    A follower locks its progress file, and a rank and its drain lock the spool.
    """
    return _is_locked(spool + PROGRESS) or _is_locked(spool)


def _is_locked(path: str) -> bool:
    try:
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _writer_of(rank_file: str, pid: int) -> Identity:
    """The identity of the rank, from the first record of its file."""
    with open(rank_file, "rb") as file:
        first = json.loads(file.readline())
    return Identity(first["rank"], first["local_rank"], first["world_size"], first["host"], pid)
