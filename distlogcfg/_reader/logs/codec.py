"""Strict JSON. msgspec is several times as fast as the standard library."""

from collections.abc import Callable
from typing import Any

import msgspec

_decoder = msgspec.json.Decoder()

NOT_JSON = ValueError, RecursionError
"""What `loads` raises."""
loads: Callable[[bytes | str], Any] = _decoder.decode
dumps: Callable[[Any], bytes] = msgspec.json.Encoder().encode


def array_as_lines(data: bytes) -> bytes:
    """A line for each element of a JSON array. Anything else stays as it is."""
    try:
        elements = msgspec.json.decode(data, type=list[msgspec.Raw])
    except NOT_JSON:
        return data
    return b"".join(msgspec.json.format(element, indent=-1) + b"\n" for element in elements)
