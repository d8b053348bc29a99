"""Names a run and its files, in a way that all ranks agree on without talking."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Mapping

from .._system import paths
from .._system.signals import unless_from_signal
from . import launchers
from .identity import Identity, Placement

_MAX_NAME = 100
_MOST_NUMBERED = 1000
# Their first process starts the others, and hands them its own run.
SELF_LAUNCHING = (None, "lightning", "mp.spawn", "xla")


def run_name(environ: Mapping[str, str], place: Placement, inherited: str | None, pid: int) -> str:
    name = given_name(environ, place, inherited) or place.launcher
    return safe_name(name or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{pid}")


def given_name(environ: Mapping[str, str], place: Placement, inherited: str | None) -> str | None:
    """What the job's variables or its parent call the run. None if nothing does."""
    address, port = environ.get("MASTER_ADDR"), environ.get("MASTER_PORT")
    rendezvous = address and port and f"{address}-{port}"
    named = environ.get("DISTLOG_RUN_ID") or place.job
    if place.launcher in SELF_LAUNCHING:
        return named or inherited or rendezvous or None
    return named or rendezvous or inherited


def may_join_parent(environ: Mapping[str, str], place: Placement) -> bool:
    """Whether this job can take the run of the script that started it, so that they share a folder.

    All its ranks must be on this node, and nobody must be expecting its own name.
    """
    is_random = place.launcher == "openmpi" or (place.job or "").count("-") == 4  # torchrun's is a UUID
    if environ.get("DISTLOG_RUN_ID") or place.launcher is None or (place.job and not is_random):
        return False
    nodes = launchers.node_count(environ)
    return nodes == 1 if nodes else environ.get("MASTER_ADDR") in ("127.0.0.1", "localhost", "::1")


def first_token(path: str, token: str) -> str | None:
    """Writes the token to the file unless one is there, and returns the first. It needs no lock.

    None if the folder cannot tell: it is full, say, or takes only one writer for a file.
    """
    try:
        paths.make_folders(os.path.dirname(path))
        with open(path, "ab+", buffering=0) as file:
            paths.check_shared(path)  # or the first process would fail to read, and later ones succeed
            if not file.tell():
                file.write(f"{token}\n".encode())
            file.seek(0)
            first, end, _ = file.read(2 * _MAX_NAME).partition(b"\n")
    except unless_from_signal(OSError):
        return None
    return first.decode(errors="replace") if end else None


def numbered_run(job: str, token: str, environ: Mapping[str, str], log_dir: str) -> str:
    """`JOB.run0` for a batch job's first launch, and so on. `token` stands for the launch.

    After a requeue the count begins again, so each launch finds its own folder. Where the folder cannot keep
    the count, or the numbers have run out, the name is `JOB.TOKEN`.
    """
    restarts = launchers.number(environ.get("SLURM_RESTART_COUNT")) or 0
    for number in range(_MOST_NUMBERED):
        name = safe_name(f"{job}.run{number}")
        first = first_token(f"{log_dir}/{name}/.restart{restarts}", token)
        if first == token:
            return name
        if first is None:
            break
    return safe_name(f"{job}.{token}")


def safe_name(name: str) -> str:
    """One path component. A name that had to change gains a checksum, so that it stays distinct."""
    safe = "".join(c if c.isascii() and (c.isalnum() or c in "._-") else "_" for c in name[:_MAX_NAME])
    if safe == name and safe and not safe.startswith((".", "-")):
        return safe
    checksum = zlib.crc32(name.encode("utf-8", "backslashreplace"))
    return f"{safe[: _MAX_NAME - 9].lstrip('.-').replace('..', '_')}_{checksum:08x}"


def file_stem(who: Identity) -> str:
    if who.role == "launcher":
        return f"launcher.{safe_name(who.host)}"
    rank = "-unknown" if who.rank is None else f"{who.rank:05d}"
    return f"rank{rank}.{safe_name(who.host)}"


def job_token(environ: Mapping[str, str], place: Placement, inherited: str | None) -> str:
    """Equal for the processes of one job on one host, and for no job that runs beside it."""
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
