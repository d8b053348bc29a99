"""The hint that ends an error about a misspelt word."""

from __future__ import annotations

from collections.abc import Iterable


def suggest(word: str, choices: Iterable[str]) -> str:
    """The nearest right word, or else all of them."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), by_lower, n=1):
        return f"did you mean {by_lower[close[0]]!r}?"
    return f"expected one of: {', '.join(by_lower.values())}" if by_lower else "none is defined"
