"""Recognises Python's tracebacks in text."""

from __future__ import annotations

import re
from typing import Any

HEADER = "Traceback (most recent call last)"
"""The first line of a traceback. Python adds a colon, and rich draws a box round it."""
CHAINED = ("During handling of the above exception", "The above exception was the direct cause")
FRAME = re.compile(r'File "([^"]*)", line (\d+),? in (\S+)')
EXCEPTION_LINE = re.compile(
    r"(?:[A-Za-z_]\w*\.)*(?:(?:[A-Z_]\w*)?(?:Error|Exception)(?:\(\w+\))?: |[A-Z]\w*(?:Error|Exception):?$"
    r"|KeyboardInterrupt\b)"
)
"""A traceback's last line, where the exception is named as usual."""
_LONGEST = 20_000
_GROUP_END = "    +-----------------------------------"


def without_rank_prefix(text: str) -> str:
    """Removes the `[rank1]: ` that torch's exception hook writes before each line."""
    return re.sub(r"(?m)^\[rank\d+\]: ?", "", text)


def without_frames(text: str) -> str:
    """A traceback without its frames.

    A line of source, such as `raise TimeoutError`, does not say what happened.
    """
    lines = (
        line for line in text.splitlines() if not line.startswith((" ", "frame #", "│")) or "what():" in line
    )
    return "\n".join(line[:2000] for line in lines if HEADER not in line)[-_LONGEST:]


def is_last_line(line: str) -> bool:
    """Whether a traceback can end with this line: the exception's own, which is not indented."""
    return line.startswith(_GROUP_END) or not (line.startswith(" ") or HEADER in line)


def summary_of(exception: dict[str, Any]) -> str:
    return ": ".join(filter(None, [exception["type"], exception["message"].partition("\n")[0]]))


def exception_from_text(text: str) -> dict[str, Any]:
    """The `exception` field for a traceback that was printed."""
    lines = text.rstrip().splitlines()
    start = max((index for index, line in enumerate(lines) if line.startswith("  File ")), default=0)
    rest = range(start, len(lines))
    candidates = [i for i in rest if EXCEPTION_LINE.match(lines[i])] or [
        i for i in rest if lines[i][:1] not in " │╭╰"
    ]
    last = next((i for i in candidates if HEADER not in lines[i]), -1)
    kind, _, message = "\n".join(lines[last:]).partition(": ")
    if not all(part.strip("<>").isidentifier() for part in kind.split(".")):
        return {"type": None, "message": "\n".join(lines[last:]), "traceback": text.rstrip()}
    return {"type": kind, "message": message, "traceback": text.rstrip()}
