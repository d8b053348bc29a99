"""Decides which of a job's hosts shows a warning, by names in the run folder.

It takes no lock. Making a name either works or fails at once, on NFS and Lustre too, so a logging call costs
two requests to the file server however many hosts there are. If anything about it fails, the warning is
shown.
"""

from __future__ import annotations

import os
import stat

from .. import _paths
from .._signals import quietly, unless_from_signal
from .repeat_table import digest_of

FOLDER = ".repeats"
_MOST_RUNS = 20
"""How many earlier runs' claims on one line are looked past. After that it is shown."""


class JobRepeats:
    def __init__(self, path: str, host: str) -> None:
        self.path, self._host = path, f"{digest_of(os.fsencode(host)):x}"

    def claim(self, key: bytes, window: float, now: float, since: float) -> bool:
        """Whether no other host has shown it within the window. What was shown before `since` does not count.

        A claim is a link named for the key and the number of the window, whose target is the time.
        """
        number = int(now // window)
        try:
            stem = self._stem(key)
            if max(since, now - window) < _time_at(f"{stem}.{number - 1}") < now + window:
                return False
            name = f"{stem}.{number}"
            for _ in range(_MOST_RUNS):
                if _make(name, now):
                    break
                if (shown_at := _time_at(name)) >= since:
                    return False
                name = f"{stem}.{number}.{shown_at}"  # that was an earlier run's
        except unless_from_signal(OSError, ValueError):
            return True
        with quietly(OSError):
            os.unlink(f"{stem}.{number - 2}")
        return True

    def release(self, key: bytes) -> None:
        with quietly(OSError):
            prefix = f"{os.path.basename(self._stem(key))}."
            for name in os.listdir(self.path):
                if name.startswith(prefix):
                    os.unlink(f"{self.path}/{name}")

    def hold(self, key: bytes) -> None:
        """Registers this host as one that counts a line's copies. It must `settle` them."""
        with quietly(OSError):
            _paths.make_folders(holders := f"{self._stem(key)}-holders")
            os.symlink("holds", f"{holders}/{self._host}")

    def settle(self, key: bytes, held: int) -> int:
        """Hands in this host's count. The last host to do so gets the total, and the others 0."""
        try:
            stem = self._stem(key)
            holders, counts = f"{stem}-holders", f"{stem}-counts"
            _paths.make_folders(counts)
            os.rename(f"{holders}/{self._host}", f"{counts}/{held}.{os.urandom(6).hex()}")
        except unless_from_signal(OSError):
            return held
        try:
            os.rmdir(holders)  # that works for one host only, and not while any still holds
            os.rename(counts, mine := f"{counts}-{os.urandom(6).hex()}")
            return sum(int(name.partition(".")[0]) for name in os.listdir(mine))
        except unless_from_signal(OSError, ValueError):
            return 0

    def _stem(self, key: bytes) -> str:
        """Raises `OSError` unless the folder is this user's alone: another could hide warnings through it."""
        if not _paths.exists(self.path):
            _paths.make_folders(self.path, 0o700)
        status = os.lstat(self.path)
        if status.st_uid != os.geteuid() or status.st_mode & 0o077 or not stat.S_ISDIR(status.st_mode):
            raise PermissionError(f"{self.path} is not this user's alone")
        return f"{self.path}/{digest_of(key):016x}"


def _make(name: str, now: float) -> bool:
    try:
        os.symlink(repr(now), name)
    except FileExistsError:
        return False
    return True


def _time_at(name: str) -> float:
    """Returns when a claim was made. 0 if there is no such claim."""
    try:
        return float(os.readlink(name))
    except FileNotFoundError:
        return 0
