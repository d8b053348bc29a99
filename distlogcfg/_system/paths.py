"""Versions of `os.path.exists` and `os.makedirs` that are safe inside a logging call.

The standard ones catch every `OSError`, and so would swallow the TimeoutError that a program's SIGALRM
handler raises while they run. These let it through.
"""

import errno
import os
import stat

from .signals import unless_from_signal

_NO_REFUSAL = errno.ENOENT, errno.ESTALE, errno.EMFILE, errno.ENFILE
"""Errors that say nothing about the file system: the file has gone, or no descriptor is left."""


def exists(path: str) -> bool:
    return _mode_of(path) is not None


def is_file(path: str) -> bool:
    return stat.S_ISREG(_mode_of(path) or 0)


def is_folder(path: str) -> bool:
    return stat.S_ISDIR(_mode_of(path) or 0)


def make_folders(path: str, mode: int = 0o777) -> None:
    """Makes a folder with this mode, and those above it. It may be there already."""
    parent = os.path.dirname(path.rstrip("/"))
    if parent and not exists(parent):
        make_folders(parent)
    try:
        os.mkdir(path, mode)
    except unless_from_signal(OSError):
        if not is_folder(path):
            raise


class OneWriterOnly(OSError):
    """The file system lets only one descriptor write to a file, as mountpoint-s3 does."""


def check_shared(path: str) -> None:
    """Raises `OneWriterOnly` unless a file that this process is writing can be opened for appending again."""
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK))
    except unless_from_signal(OSError) as error:
        if error.errno not in _NO_REFUSAL:
            raise OneWriterOnly(error.errno, error.strerror) from None


def _mode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_mode
    except unless_from_signal(OSError, ValueError):
        return None
