"""A descriptor that leads to a spool, as it does under `native: log`."""

import os

from .._system.signals import unless_from_signal
from .file_names import PASS_ON, SPOOL


def is_spool(number: int) -> bool:
    """Whether a descriptor leads to a spool. The pipe before a spool has the same name."""
    try:
        return os.readlink(f"/proc/self/fd/{number}").removesuffix(" (deleted)").endswith(SPOOL)
    except unless_from_signal(OSError):
        return False


def to_pass_on(lines: bytes) -> bytes:
    return (
        b"".join(PASS_ON + line + b"\n" for line in lines.removesuffix(b"\n").split(b"\n")) if lines else b""
    )
