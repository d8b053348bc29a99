"""Makes a record fit a collector that cuts long lines, and would so break the JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

_SHORTEST = 80
"""No text is cut to fewer characters. If that is not enough, the longest fields are left out."""


def fitted(data: dict[str, Any], encode: Callable[[dict[str, Any]], str], most_bytes: int) -> str:
    def fits(line: str) -> bool:
        return len(line.encode()) <= most_bytes

    line, longest = encode(data), most_bytes
    while not fits(line) and longest > _SHORTEST:
        longest = max(longest * 3 // 4, _SHORTEST)
        line = encode(_cut(data, longest))
    if not fits(line):
        data = _cut(data, longest)
        for key in sorted(data.keys() - {"message"}, key=lambda key: len(str(data[key])), reverse=True):
            data = {name: value for name, value in data.items() if name != key}
            if fits(line := encode(data)):
                break
    return line


def _cut(value: Any, longest: int) -> Any:
    if isinstance(value, dict):
        return {key: _cut(item, longest) for key, item in value.items()}
    if isinstance(value, list):
        return [_cut(item, longest) for item in value]
    if isinstance(value, str) and len(value) > longest:
        half = longest // 2
        return f"{value[:half]} [{len(value) - 2 * half} characters cut] {value[-half:]}"
    return value
