"""Message templates: messages with their numbers masked.

Lines that differ only in their numbers have the same template.
"""

import re

NUMBER = r"0x[0-9a-fA-F]+|(?<![A-Za-z])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\d+"
_NUMBER = re.compile(f"({NUMBER})")

SAME_DIGITS = bytes.maketrans(b"123456789", b"000000000")
"""A table for `bytes.translate` that turns every digit into 0, which makes cache keys of many lines in one
call.

Lines with the same key have the same template, and have each of their parts in the same place.
"""


def mask_numbers(text: str) -> str:
    """The text with `N` in the place of each number."""
    return _NUMBER.sub("N", text)


def split(text: str) -> tuple[list[str], list[str]]:
    """The pieces of text round the numbers, and the numbers."""
    pieces = _NUMBER.split(text)
    return pieces[::2], pieces[1::2]
