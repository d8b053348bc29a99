"""Files in memory that no folder lists. Another process opens one as `/proc/PID/fd/NUMBER`."""

import os


def create(name: str) -> int:
    """Makes an empty file in memory, and returns its descriptor.

    The file goes when its last descriptor is closed.
    """
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    # conda builds Python for a C library that lacks the call.
    path = f"/dev/shm/memfd:{name}-{os.urandom(8).hex()}"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    os.unlink(path)
    return descriptor


def is_named(link: str, name: str) -> bool:
    """Whether a link under `/proc` leads to such a file with this name. Raises `OSError`."""
    return os.readlink(link).removeprefix("/dev/shm").startswith(f"/memfd:{name}")
