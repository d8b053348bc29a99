"""Finds and masks the built-in kinds of secret, which `kinds.py` lists."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable

from .kinds import BY_CONTEXT, PREFIXED_TOKENS, SecretKind
from .patterns import ANY_KEY, NAME
from .value_tests import contains_random, is_ordinary

MASK = "***"

_SECRETS_FIELD = rf"^(?!num_|n_|has_|is_).*(?:{NAME}|(?i:authorization|x-amz-signature))\Z"
_ANY_KEYS_FIELD = rf"{ANY_KEY}\Z"
_COMMON_FIRST = " 0123456789.=:,'\"_etsaorinlpcdmu/hg-fbvywk"
"""Characters by how often a training log has them. Those that are missing are rarer still."""
_WORDS_TO_X = bytes(
    ord("x") if chr(byte).isalnum() or chr(byte) in "_.~+-" else ord(" ") for byte in range(256)
)
"""A table for `bytes.translate` that turns each character that a token can have into `x`."""
_SHORTEST_TOKEN = 20
_LONG_WORD = b"x" * _SHORTEST_TOKEN

_compiled = functools.cache(re.compile)
"""Compiles a pattern at its first use, since most processes need few of them."""


def _rarity(char: str) -> int:
    return _COMMON_FIRST.index(char) if char in _COMMON_FIRST else len(_COMMON_FIRST)


def _hint_finder(kinds: Iterable[SecretKind]) -> Callable[[str], re.Match[str] | None]:
    """Builds a search for any hint of these kinds, which is faster than one for `a|b|c`.

    `re` skips quickly over characters that no branch starts with. So each branch starts at its hint's rarest
    character and then looks back: `token` becomes `ken(?<=token)`.
    """
    branches: dict[str, list[str]] = {}
    for hint in sorted({hint for kind in kinds for hint in kind.hints}):
        rarest = max(hint, key=_rarity)
        before, _, after = hint.partition(rarest)
        look_back = f"(?<={re.escape(hint)})" if before else ""
        branches.setdefault(rarest, []).append(re.escape(after) + look_back)
    choices = (f"{re.escape(char)}(?:{'|'.join(branches[char])})" for char in sorted(branches, key=_rarity))
    return re.compile("|".join(choices)).search


_find_context = _hint_finder(BY_CONTEXT)
_find_prefix = _hint_finder(PREFIXED_TOKENS)


def has_hint(lower: str) -> bool:
    """Says whether a text in lower case could hold a secret. It runs on every message, and rules out most."""
    if _find_context(lower):
        return True
    return len(lower) >= _SHORTEST_TOKEN and _has_prefix(lower)


def _has_prefix(lower: str) -> bool:
    """Says whether a token's prefix stands among the words that are long enough to be a token."""
    words = lower.encode("ascii", "replace").translate(_WORDS_TO_X)
    first = words.find(_LONG_WORD)
    if first < 0:
        return False
    start = lower.rfind(" ", 0, first) + 1  # a `/` or a `=` may part a prefix from its long word
    return bool(_find_prefix(lower[start : words.rfind(_LONG_WORD) + _SHORTEST_TOKEN]))


@functools.lru_cache(4096)
def is_secret_name(name: str) -> bool:
    """Says whether a field of this name holds a secret, if its value looks like one."""
    return has_hint(f"{name.lower()}=") and bool(
        _compiled(f"{_SECRETS_FIELD}|{_ANY_KEYS_FIELD}").search(name)
    )


def is_secret_field(name: str, value: object) -> bool:
    """Says whether a field's whole value is a secret, by the same rule as in a text."""
    if not is_secret_name(name):
        return False
    if _compiled(_SECRETS_FIELD).search(name):
        is_count = type(value) is int and value.bit_length() < 64
        return not ((type(value) is str or is_count) and is_ordinary(str(value), name))
    return type(value) in (str, list, dict) and contains_random(str(value))


def masked(text: str) -> str:
    """Returns the text with `MASK` in place of each secret."""
    if not has_hint(lower := text.lower()):
        return text
    if _has_prefix(lower):
        text = _mask_kinds(PREFIXED_TOKENS, text, lower)
    if _find_context(lower):
        text = _mask_kinds(BY_CONTEXT, text, lower)
    return text


def _mask_kinds(kinds: Iterable[SecretKind], text: str, lower: str) -> str:
    """Masks each of the kinds of which `lower` has a hint."""
    for kind in kinds:
        for hint in kind.hints:
            if hint in lower:
                text = _compiled(kind.pattern).sub(functools.partial(_mask_match, kind), text)
                break
    return text


def _mask_match(kind: SecretKind, match: re.Match[str]) -> str:
    """Returns the matched text with `MASK` in place of its group `secret`."""
    if kind.unless and kind.unless(match):
        return match[0]
    start, end = match.span("secret")
    return f"{match.string[match.start() : start]}{MASK}{match.string[end : match.end()]}"
