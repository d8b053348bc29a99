"""The file through which `stacks` and `set` reach the ranks. A request is data: a level, a name and ranks."""

from __future__ import annotations

import fcntl
import json
import os
import stat
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from .._common.levels import OFF
from .._common.ranks import Selector, parse_selector
from .._profile.profile import version_of
from .._system.signals import unless_from_signal

NAME = "requests.json"
MAX_BYTES = 64_000
STALL = "stall-"
"""Begins the id of a request that a stalled rank makes."""
_MAX_REQUEST = 16_000


class Request(NamedTuple):
    id: str
    action: str
    """stacks, set or reset."""
    ranks: str = "all"
    logger: str = ""
    level: int = 0
    seconds: float = 0
    """How long the level holds. 0 for good."""

    @property
    def selector(self) -> Selector:
        return parse_selector(self.ranks, ("all", "last", "lead", "others"))


class Inbox:
    """The requests that one rank has not taken yet.

    Those that lie in the run folder when the inbox is made were meant for an earlier run, and are skipped.
    """

    def __init__(self, run_dir: str) -> None:
        self._run_dir = run_dir
        self._version: object = None
        self._seen = {request.id for request in self._read()}

    def take(self) -> list[Request]:
        """The new requests, oldest first. While the file is unchanged, this costs one `stat` call."""
        version = version_of(f"{self._run_dir}/{NAME}")
        if version == self._version:
            return []
        found = self._read()
        new = [request for request in found if request.id not in self._seen]
        # A file that cannot be read just now must not make the old requests look new later.
        self._version, self._seen = version, {request.id for request in found} or self._seen
        return new

    def _read(self) -> list[Request]:
        return read(self._run_dir, (0, os.geteuid()))


def new_id(prefix: str = "") -> str:
    return prefix + os.urandom(6).hex()  # `random` would disturb the program's seed


def read(run_dir: str, owners: Container[int]) -> list[Request]:
    """The requests in a run folder, oldest first.

    The file is ignored if it is too large, or if anyone but `owners` could have written it.
    """
    try:
        with open(os.open(f"{run_dir}/{NAME}", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid not in owners or status.st_mode & 0o022 or not stat.S_ISREG(status.st_mode):
                return []
            data = file.read(MAX_BYTES + 1)
        entries = json.loads(data) if len(data) <= MAX_BYTES else []
        return [request for entry in entries if (request := _checked(entry))]
    except unless_from_signal(OSError, ValueError, TypeError, RecursionError):
        return []


def _checked(entry: object) -> Request | None:
    try:
        request = Request(**entry)  # type: ignore[arg-type]
        is_sound = (
            all(type(text) is str for text in (request.id, request.ranks, request.logger))
            and request.action in ("stacks", "set", "reset")
            and request.selector
            and len(request.id + request.logger) <= 300
            and type(request.level) is int
            and 0 <= request.level <= OFF
            and 0 <= request.seconds < 1e9
        )
    except unless_from_signal(TypeError, ValueError):
        return None
    return request if is_sound else None


def post(run_dir: str, request: Request, owner: int) -> None:
    """Adds a request to the file, which is replaced in one step. `owner` is the job's user."""
    if len(json.dumps(request)) > _MAX_REQUEST or not _checked(request._asdict()):
        raise ValueError("the request passes a limit; name fewer ranks, a shorter logger or a lower level")
    folder, draft = os.open(run_dir, os.O_RDONLY), f"{run_dir}/.{NAME}.{request.id}"
    try:
        with suppress(OSError):  # not every file system locks; two commands at once may then lose a request
            fcntl.flock(folder, fcntl.LOCK_EX)
        entries = [known._asdict() for known in (*read(run_dir, (0, owner))[-99:], request)]
        while len(text := json.dumps(entries)) > MAX_BYTES:
            del entries[0]
        with open(draft, "x") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text)
        os.replace(draft, f"{run_dir}/{NAME}")
    finally:
        with suppress(OSError):
            fcntl.flock(folder, fcntl.LOCK_UN)  # a child that was forked meanwhile has the descriptor too
        os.close(folder)
