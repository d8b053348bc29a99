"""Names and marks that the writers and the readers of a run folder must agree on."""

from __future__ import annotations

import zlib

OLDER = ".1"
"""Added to the name of a rank's file when it has reached `file.max_size`."""
START_EVENT = b'"distlog":{"event":"start"'
CONTINUED = START_EVENT + b',"continued":true'
"""Marks the copy of the start record with which a later part begins."""

BARS = ".bars"
"""Ends the name of the file that says where a rank's progress bars stand."""

_MAX_NAME = 100


def safe_name(name: str) -> str:
    """Makes a name fit to be one part of a path.

    If it had to change, it gains a checksum so that it stays distinct.
    """
    safe = "".join(c if c.isascii() and (c.isalnum() or c in "._-") else "_" for c in name[:_MAX_NAME])
    if safe == name and safe and not safe.startswith((".", "-")):
        return safe
    checksum = zlib.crc32(name.encode("utf-8", "backslashreplace"))
    return f"{safe[: _MAX_NAME - 9].lstrip('.-').replace('..', '_')}_{checksum:08x}"
