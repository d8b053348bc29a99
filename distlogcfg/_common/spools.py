"""The format of a spool: the file that holds a rank's native output until it has become records."""

import os

from .._system.signals import unless_from_signal

SPOOL = ".spool"
"""Ends the name of a file that holds native output until it has become records."""
PROGRESS = ".filed"
"""Added to a spool's name, for the file that says how many of its bytes have become records."""
PASS_ON = b"\x1e\x1fdistlog:"
"""Marks a line of a spool that is a record already. The follower passes it to the console as it is."""


def parsed_bytes(spool: str) -> int:
    """How many of a spool's bytes have become records."""
    try:
        with open(spool + PROGRESS, "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        return 0


def is_spool(number: int) -> bool:
    """Whether a descriptor leads to a spool. The pipe before a spool has the same name."""
    try:
        return os.readlink(f"/proc/self/fd/{number}").removesuffix(" (deleted)").endswith(SPOOL)
    except unless_from_signal(OSError):
        return False


def to_pass_on(lines: bytes) -> bytes:
    """Marks each line as one that the follower must not parse."""
    return (
        b"".join(PASS_ON + line + b"\n" for line in lines.removesuffix(b"\n").split(b"\n")) if lines else b""
    )
