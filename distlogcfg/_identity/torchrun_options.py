"""Reads torchrun's options from a command line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence


def option(command: Sequence[str], environ: Mapping[str, str], name: str, *short: str) -> str:
    """The value of an option such as `rdzv_id`, or of its `PET_` variable. Empty if it has none."""
    spellings = (f"--{name}", f"--{name.replace('_', '-')}", *short)
    for position, argument in enumerate(command):
        flag, has_value, value = argument.partition("=")
        if flag in spellings:
            return value if has_value else "".join(command[position + 1 : position + 2])
    return environ.get(f"PET_{name.upper()}", "")
