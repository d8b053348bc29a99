"""Says what kind of place a thread stands in.

A call into C has no frame of its own, so `loss.item()` shows only as a line of the program's. The names that
the line uses are in its bytecode, and tell such a line from others.
"""

from __future__ import annotations

import dis
from collections import defaultdict
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from .._common.stack_frames import Frame, Stay, is_in_collective, is_in_loader, outside_wait

_DEVICE_SYNCS = frozenset(
    {"item", "tolist", "numpy", "cpu", "cuda", "to", "nonzero", "float", "synchronize", "_cuda_synchronize"}
)
"""What makes the host wait for a GPU, when it is used on a tensor there."""
_WRAPPED_SYNCS = ("item", "synchronize")
_FILE_LOCKS = frozenset({"flock", "lockf"})


class Standing(NamedTuple):
    """Where a thread was seen."""

    stack: tuple[Frame, ...] = ()
    names: frozenset[str] = frozenset()
    """The variables and attributes that its innermost line names."""

    @property
    def kind(self) -> Stay:
        if is_in_loader(self.stack):
            return "loader"
        is_in_backward = any("torch/autograd/" in file for file, _, _ in self.stack[:1])
        if is_in_backward or is_in_collective(self.stack) or self.names & {"wait", "wait_tensor"}:
            return "collective"
        is_wrapped = any(function in _WRAPPED_SYNCS for _, _, function in self.stack)
        return "device" if is_wrapped or self.names & _DEVICE_SYNCS else "own"

    @property
    def outside_wait(self) -> str:
        """What it waits for outside the process groups, where another rank may be the one to end the wait."""
        if self.names & _FILE_LOCKS:
            return "a file lock"
        if self.names & {"wait", "get"} and any("store" in name.lower() for name in self.names):
            return "a store"
        return outside_wait(self.stack)


@lru_cache(1024)
def names_by_line(code: CodeType) -> dict[int, frozenset[str]]:
    names: dict[int, set[str]] = defaultdict(set)
    starts, line = dict(dis.findlinestarts(code)), 0
    for instruction in dis.get_instructions(code):
        line = starts.get(instruction.offset) or line
        if instruction.opname.startswith("LOAD_") and instruction.opcode not in dis.hasconst:
            used = instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
            names[line].update(name for name in used if isinstance(name, str))
    return {line: frozenset(own) for line, own in names.items()}
