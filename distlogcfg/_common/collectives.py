"""A rank's calls to its process groups: collectives, sends and receives."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

SEND, RECV = "send", "recv"
MAX_WORLD = 1_048_576
"""The most ranks that a reader takes."""

State = Literal["done", "open", "queued", "aside"]
"""The state of a call.

A `queued` call was issued behind an open one, and on a GPU it has not really begun. A call that is `aside` is
open in a background thread, such as that of an asynchronous checkpoint.
"""
Recorded = Literal["all", "some", "none"]
"""How many of a rank's waits its facts would show.

With `none`, as for a plain stack on a GPU, it may be waiting in any line.
"""


class Group(NamedTuple):
    """A process group on one backend.

    Calls are numbered within a group, and numbers from two groups are never compared.

    The messages from one rank to another count as a group of their own, a pair, whose members are the sender
    and the receiver.
    """

    name: str
    backend: str
    """One process group can have two backends, and each counts for itself."""
    description: str = ""
    members: str = ""
    """As `encode_members` writes them. Empty if they are not known."""
    is_pair: bool = False

    @property
    def label(self) -> str:
        return self.description or self.name

    @property
    def is_default(self) -> bool:
        return self.name == "0"


class Call(NamedTuple):
    group: Group
    number: int | None
    """Counted from 1. None where the source does not count calls."""
    operation: str = ""
    state: State = "open"
    size: str = ""
    """The size of its input. It is kept only where all members must pass the same size."""

    def __str__(self) -> str:
        group = self.group
        if group.is_pair:
            sender, receiver = group.members.split(",")
            what = f"a send to rank {receiver}" if self.operation == SEND else f"a recv from rank {sender}"
        else:
            what = f"{self.operation or 'collective'} {'' if self.number is None else self.number}".strip()
        if group.is_default or not group.name or group is START:
            return what
        return f"{what} of {group.description or f'group {group.name}'}"

    @property
    def lingers(self) -> bool:
        """Whether it may look open after it has arrived.

        gloo shows a message as open until the program waits for it.
        """
        return self.group.is_pair and self.group.backend == "gloo"


START = Group("start", "store")
"""Stands for `init_process_group`, in which all ranks wait for each other before any group exists."""


def encode_members(ranks: Sequence[int]) -> str:
    """Writes ranks as `0-16376/8` if they are evenly spaced, as on any mesh, and otherwise as `3,0,7`."""
    step = ranks[1] - ranks[0] if len(ranks) > 2 else 0
    if step > 0 and list(ranks) == list(range(ranks[0], ranks[-1] + 1, step)):
        return f"{ranks[0]}-{ranks[-1]}/{step}"
    return ",".join(map(str, ranks))


@lru_cache(4096)
def decode_members(text: str) -> Sequence[int]:
    span, _, step = text.partition("/")
    if step:
        first, last = map(int, span.split("-"))
        return range(first, min(last + 1, MAX_WORLD), int(step))
    return tuple(map(int, text.split(","))) if text else ()


def to_data(calls: Iterable[Call]) -> list[dict[str, Any]]:
    """Calls as the key `calls` of an event holds them."""
    listed = []
    for call in calls:
        group = call.group
        place = {"group": group.name, "backend": group.backend, "description": group.description}
        place["pair" if group.is_pair else "members"] = group.members
        what = {"number": call.number, "operation": call.operation, "state": call.state, "size": call.size}
        listed.append({key: value for key, value in {**place, **what}.items() if value != ""})
    return listed


def last_collectives(calls: Iterable[Call]) -> dict[str, Any]:
    """One collective for each group, as `stacks --json` gives them, and as the first releases stored them."""
    found: dict[str, Any] = {}
    for call in calls:
        group = call.group
        name = f"nccl {group.name}" if group.backend == "nccl" and not call.operation else group.name
        if call.number and not group.is_pair and name not in found:
            found[name] = {"number": call.number, "operation": call.operation, "done": call.state == "done"}
    return found


def from_data(event: dict[str, Any]) -> tuple[Call, ...]:
    """The calls in an event. Raises `ValueError` if they are damaged.

    The first releases stored only `collectives`, which does not say which call came first.
    """
    try:
        if "calls" in event:
            return tuple(map(_call, event["calls"]))
        return tuple(
            Call(
                Group(name.removeprefix("nccl "), "nccl" if name.startswith("nccl ") else "gloo"),
                int(last["number"]),
                str(last["operation"]),
                "done" if last["done"] else "open",
            )
            for name, last in event.get("collectives", {}).items()
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"damaged calls: {error!r}") from None


def _call(data: dict[str, Any]) -> Call:
    members, is_pair = str(data.get("pair") or data.get("members", "")), "pair" in data
    if len(decode_members(members)) != 2 and is_pair:
        raise ValueError(f"{members!r} is not a pair")
    group = Group(
        str(data["group"]), str(data["backend"]), str(data.get("description", "")), members, is_pair
    )
    number = None if data["number"] is None else int(data["number"])
    return Call(group, number, str(data.get("operation", "")), data["state"], str(data.get("size", "")))
