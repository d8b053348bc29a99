"""The dedup store, through which processes agree on which of them shows a line: the first to add its key.

An entry is a symbolic link in a folder that those processes share. Making a link either works or fails at
once, on NFS and Lustre too, so nobody waits for anybody. A folder holds a fixed number of entries, and a new
one replaces the one that expires first. Whatever goes wrong, the line is shown: a line too many beats a line
lost.
"""

from __future__ import annotations

import os
import stat
import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..._system import paths
from ..._system.signals import quietly, unless_from_signal

STORE_FOLDER = ".repeats"
"""The name of the store's folder in a run folder."""
_GROUPS, _SLOTS = 128, 4
"""A key belongs to one group, and its entry may be in any of that group's slots."""


class _Entry(NamedTuple):
    """What a link's target says."""

    digest: int
    made: float
    expires: float


class StoreFolder:
    def __init__(self, path: str, since: float = 0) -> None:
        """Entries from before `since` belong to an earlier run, and do not count."""
        self.path, self._since = path, since

    def open(self) -> None:
        """Makes the folder.

        Raises `OSError` unless it is this user's alone, since another could hide errors through it.
        """
        if not paths.exists(self.path):
            paths.make_folders(self.path, 0o700)
        status = os.lstat(self.path)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
            raise PermissionError(f"{self.path} is not this user's alone")

    def add(self, digest: int, seconds: float, now: float) -> bool:
        """Adds an entry unless there is one, and returns whether it did.

        The link is first made under a name that its group has only once, and then moved to its slot. So of
        all processes that try at the same moment, one succeeds.
        """
        if self.has(digest, now):
            return False
        draft = f"{self._group(digest)}.new"
        try:
            os.symlink(f"{digest} {now} {now + seconds}", draft)
        except FileExistsError:
            return not (self._is_valid(_read(draft), digest, now) or self.has(digest, now))
        slots = dict(self._slots(digest))
        if any(self._is_valid(entry, digest, now) for entry in slots.values()):
            os.unlink(draft)  # another was done with it between our first check and our draft
            return False
        expiries = {slot: entry.expires if entry else 0 for slot, entry in slots.items()}
        os.rename(draft, min(expiries, key=expiries.__getitem__))
        return True

    def has(self, digest: int, now: float) -> bool:
        self.open()
        return any(self._is_valid(entry, digest, now) for _, entry in self._slots(digest))

    def release(self, digest: int) -> None:
        self.open()
        for slot, entry in self._slots(digest):
            if entry and entry.digest == digest:
                os.unlink(slot)

    def _is_valid(self, entry: _Entry | None, digest: int, now: float) -> bool:
        """Whether this is an entry for the key that has not expired.

        One from the future expires too, since clocks can be wrong.
        """
        if entry is None or entry.digest != digest or entry.made < self._since:
            return False
        return abs(now - entry.made) < entry.expires - entry.made

    def _group(self, digest: int) -> str:
        return f"{self.path}/{digest % _GROUPS}"

    def _slots(self, digest: int) -> Iterator[tuple[str, _Entry | None]]:
        """The group's slots, up to the first that is empty."""
        for number in range(_SLOTS):
            slot = f"{self._group(digest)}.{number}"
            yield slot, (entry := _read(slot))
            if entry is None:
                return


def _read(link: str) -> _Entry | None:
    try:
        digest, made, expires = os.readlink(link).split()
    except FileNotFoundError:
        return None
    return _Entry(int(digest), float(made), float(expires))


class DedupStore:
    """A store made of several folders.

    With the host's first, only one of a host's ranks asks the file server.
    """

    def __init__(self, folders: Sequence[StoreFolder] = (), scope: str = "") -> None:
        """Only processes with the same `scope` hold each other's lines back."""
        self._folders, self._scope = folders, scope

    def is_first(self, key: object, seconds: float, now: float) -> bool:
        """Whether no process has had this key in the last so many seconds.

        If so, it is added. The key is plain data.
        """
        digest = self._digest(key)
        for folder in self._folders:
            try:
                if not folder.add(digest, seconds, now):
                    return False
            except unless_from_signal(OSError, ValueError):
                continue
        return True

    def release(self, key: object) -> None:
        for folder in self._folders:
            with quietly(OSError, ValueError):
                folder.release(self._digest(key))

    def _digest(self, key: object) -> int:
        return digest_of(ascii((self._scope, key)).encode())


def digest_of(data: bytes) -> int:
    """Hashes the data to 64 bits that are the same in every process. hashlib would cost start-up time."""
    return zlib.crc32(data) << 32 | zlib.crc32(data[::-1])
