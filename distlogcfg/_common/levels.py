"""Level names, and tables that give a level for each logger."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import TypeVar

T = TypeVar("T")

OFF = 1000
"""Above every level in use."""

NAMES = {"NOTSET": 0, "DEBUG": 10, "INFO": 20, "WARNING": 30, "ERROR": 40, "CRITICAL": 50, "OFF": OFF}
_SPELLINGS = {**NAMES, "WARN": 30, "FATAL": 50, "NO": OFF, "FALSE": OFF}


def parse_level(value: object) -> int:
    """A level from its name, in any case, or its number."""
    text = str(value).strip().upper()
    if text in _SPELLINGS:
        return _SPELLINGS[text]
    if text.isdecimal() and len(text) < 6:
        return int(text)
    raise ValueError(f"{value!r} is not a level; use a number or one of {', '.join(NAMES)}")


def level_name(level: int) -> str | int:
    """The level as `dictConfig` takes it: its standard name, or else the number."""
    if level == OFF:
        return level
    return next((name for name, number in NAMES.items() if number == level), level)


def nearest(table: Container[str], logger: str) -> str:
    """The longest key that names the logger or one of its ancestors. The root's key is ''."""
    while logger and logger not in table:
        logger = logger.rpartition(".")[0]
    return logger


def lookup(table: Mapping[str, T], logger: str) -> T:
    return table[nearest(table, logger)]
