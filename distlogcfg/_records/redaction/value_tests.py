"""Tells a secret from ordinary output by what the value looks like.

The weaker the name's hint, the more the value must look like a secret:

| After                                              | The value is a secret                                |
|----------------------------------------------------|------------------------------------------------------|
| A password's name                                  | Unless it is a measurement                           |
| A key's name, such as `api_key` or `client_secret` | Unless it is that, a count, or the name of a weight  |
| Any other `key` or `token`, such as `hf_key`       | Only if it is random                                 |
"""

from __future__ import annotations

import re

_NUMBER = r"[-+]?(?:\d{0,6}\.\d{1,30}(?:e[-+]?\d{1,3})?|\de[-+]\d{1,3}|nan|inf|infinity)%?"
_MEASUREMENT = rf"(?i){_NUMBER}(?:(?:[,/|±]|\+/-){_NUMBER})*"
"""`0.931`, `1e-05`, `nan` or `0.93±0.01`."""
_NO_KEY = r"\d{1,3}|\d+\.\d+|[\w.]+\.(?:weight|bias)|[a-z_]{1,20}/[a-z_]{1,20}"
"""A count, any float, or the name of a weight or a metric: `lm_head.weight`, `train/loss`."""
_LONGEST_ORDINARY = 200

RANDOM_CHARACTERS = r"[\w./+~-]{19,}[\w/+~-]={0,2}"
"""Twenty characters or more of hex, or of any kind of base 64."""
_HEX = r"(?i)[0-9a-f]{32,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PIECE = r"[A-Z]?[a-z]+|[A-Z]+|\d+"
_FEWEST_JUMBLED = 12
_LONGER_THAN_A_WORD = 20
_LOOKED_AT = 200
"""How many characters of a value decide."""


def is_ordinary(value: str, name: str) -> bool:
    """Whether a value that follows the name of a password or a key is no secret."""
    value = value.rstrip(".`")
    if len(value) > _LONGEST_ORDINARY:
        return False
    if re.fullmatch(_MEASUREMENT, value):
        return True
    is_password = re.search("(?i)pass|pwd", name)  # people choose those, and `123` or `abc/def` can be one
    return not is_password and bool(re.fullmatch(_NO_KEY, value))


def is_random(value: str) -> bool:
    """Whether a machine made the value up: it is long, and much of it is a jumble of letters and digits."""
    if not re.fullmatch(RANDOM_CHARACTERS, value):
        return False
    if "/" in value and re.search("[._-]", value):  # no kind of base 64 has both, and a path does
        return False
    value = value[:_LOOKED_AT]
    if re.fullmatch(_HEX, value):
        return True
    jumbled = sum(len(run) for run in re.findall("[A-Za-z0-9]+", value) if _is_jumbled(run))
    return jumbled >= max(_FEWEST_JUMBLED, len(value) / 3)


def contains_random(text: str) -> bool:
    return any(map(is_random, re.findall(RANDOM_CHARACTERS, text)))


def _is_jumbled(run: str) -> bool:
    """Whether it often changes its kind of character: `resnet50` has two pieces, and `aB3dE5` has six."""
    fewest_pieces = 3 if len(run) >= _LONGER_THAN_A_WORD else 4
    return len(re.findall(_PIECE, run)) >= fewest_pieces and not is_made_of_words(run)


def is_made_of_words(value: str) -> bool:
    """Whether it is a name such as `Qwen2InstructFinetune`."""
    words = list(filter(_can_be_spoken, re.findall("(?:^[a-z]|[A-Z])[a-z]{2,}", value[:_LOOKED_AT])))
    return len(words) > 2 and sum(map(len, words)) >= 0.65 * len(value)


def _can_be_spoken(word: str) -> bool:
    return 4 * len(re.findall("(?i)[aeiouy]", word)) >= len(word)


def is_sequence(value: str) -> bool:
    """Whether it is written in the letters of DNA, RNA or a protein."""
    return bool(re.fullmatch("[AC-IK-NP-WY]+", value))
