"""The level of a printed line: the one that it states, or WARNING if it speaks of trouble."""

from __future__ import annotations

import functools
import logging
import re

from .levels import parse_level
from .tracebacks import HEADER

_HEAD = 200
"""A level is stated near the start of its line."""
_MAX_LINES = 1000
_LEVEL = "(debug|info|warn|warning|error|critical|fatal)"
_VALUE = r"""["']? *[=:] *(?:[-+]?\.?\d|true\b|false\b|none\b|null\b|\[\]|\{\})"""
"""What follows the name of a metric or a setting, as in `error: 0.02` or `timeout=None`."""
_STATED = (
    rf"""(?i:\b(?:level|levelname|severity)["']? *[=:] *["']?{_LEVEL}\b)"""  # JSON and logfmt
    rf"|(?i:\[ *{_LEVEL} *[\]|])"
    rf"|(?i:(?:^\s*|[\]|:] ?| - |\d ){_LEVEL}(?!{_VALUE}) *(?:[:!]| - ))"
    rf"|(?:^\s*|[\]|:\d] +|\[){_LEVEL.upper()}(?!{_VALUE})(?![\w-])"
    r"|(?:^\s*|[\]:] )(?:[\w.]+\.)?[A-Z]\w*(Error|Exception|Warning):(?! *[-+]?\d*\.\d)"
)


@functools.cache
def _patterns(words: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The patterns for a stated level and for trouble.

    They are compiled at the first print, since many processes never print.
    """
    any_word = "|".join(re.escape(word.lower()).replace(r"\ ", r"[ _-]") for word in words) or "(?!)"
    trouble = (
        r"(?<![\w/=-])(?<!\w\.)(?<!\bno )(?<!\b0 )(?<!\bzero )(?<!\bwithout )"
        rf"(?:{any_word})(?![\w/-]|\.\w|{_VALUE}| rates?\b| +\d*\.\d|(?: \w+){{1,2}} *[=:] *0(?![.\d]))"
        rf"|=(?:{any_word})(?![\w/-]|\.\w)"
    )
    return re.compile(_STATED), re.compile(trouble)


def level_of(line: str, words: tuple[str, ...]) -> int:
    """The level of a line that has no terminal escapes. `words` are the profile's `trouble`.

    It is INFO at least. The program chose to print the line, so a `DEBUG:` in it must not make it vanish.
    """
    if HEADER in line:
        return logging.ERROR
    stated, trouble = _patterns(words)
    if match := stated.search(line, 0, _HEAD):
        return max(logging.INFO, parse_level(match[match.lastindex or 0].replace("Exception", "Error")))
    return logging.WARNING if trouble.search(line.lower()) else logging.INFO


class PrintLevels:
    """A faster `level_of`. It remembers the lines that have none of the words, whatever their numbers."""

    def __init__(self, words: tuple[str, ...]) -> None:
        self._words = words
        starts = (
            word.lower().partition(" ")[0]
            for word in (*words, *_LEVEL.strip("()").split("|"), "exception", HEADER)
        )
        self._starts = {_without_numbers(word).decode() for word in starts}
        self._harmless: set[bytes] = set()

    def of(self, line: str) -> int:
        if len(line) > _HEAD or not line.isascii():
            return level_of(line, self._words)
        letters = _without_numbers(line)
        if letters not in self._harmless:
            if any(map(letters.decode().lower().__contains__, self._starts)):
                return level_of(line, self._words)
            if len(self._harmless) > _MAX_LINES:
                self._harmless = set()
            self._harmless.add(letters)
        return logging.INFO


def _without_numbers(text: str) -> bytes:
    return text.encode("utf-8", "replace").translate(None, b"0123456789.-")
