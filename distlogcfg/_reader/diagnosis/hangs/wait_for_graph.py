"""The wait-for graph: a rank that waits in call n of a group waits for the members that have not begun n."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...._common.collectives import SEND, START, Call, Group, decode_members
from .facts import Facts

LONG_WAIT = 1.0
"""Seconds from which a wait counts. A healthy job's ranks wait for each other too."""
_NEED_ALL = ("all", "barrier", "reduce_scatter")


class Wait(NamedTuple):
    """One open call: the `ranks` that wait in it, and the ranks that they wait for."""

    call: Call
    ranks: list[int]
    awaited: list[int]
    is_known: bool
    """Whether `awaited` are all those that it waits for."""


class WaitForGraph:
    def __init__(self, facts: Mapping[int, Facts], world: Collection[int]) -> None:
        self.facts, self._world = facts, world
        self.entered: dict[Group, dict[int, Call]] = defaultdict(dict)
        """For each group, each rank's furthest call."""
        for rank, rank_facts in facts.items():
            for call in rank_facts.calls:
                self.entered[call.group][rank] = call
        self._least_done = {group: _least_done(calls.values()) for group, calls in self.entered.items()}
        self._most_done = {group: _most_done(calls.values()) for group, calls in self.entered.items()}
        self.open = {
            rank: self._oldest(list(self._open_calls(rank, rank_facts))) for rank, rank_facts in facts.items()
        }
        self.waiting = {
            rank
            for rank, rank_facts in facts.items()
            if rank_facts.still and (self.open[rank] or rank_facts.is_blocked)
        }
        self.long = {rank for rank in self.waiting if facts[rank].still >= LONG_WAIT}
        self.missing = [member for member in world if member not in facts or self._is_unseen(member)]
        """The ranks of which nothing is known that would show a wait."""
        self.waits = self._long_waits()
        self.waits_of: dict[int, list[Wait]] = defaultdict(list)
        for wait in self.waits:
            for rank in wait.ranks:
                self.waits_of[rank].append(wait)
        self.awaited = {rank for wait in self.waits for rank in wait.awaited}
        self.untraced = set(filter(self._is_untraced, self.long))
        """The ranks that wait, where it is not known for whom."""

    def _long_waits(self) -> list[Wait]:
        by_call: dict[Call, list[int]] = defaultdict(list)
        for rank in sorted(self.waiting):
            for call in self.open[rank]:
                by_call[call].append(rank)
        return [self._wait(call, ranks) for call, ranks in by_call.items() if not self.long.isdisjoint(ranks)]

    def _is_untraced(self, rank: int) -> bool:
        return not (self.open[rank] and all(wait.is_known for wait in self.waits_of[rank]))

    def waits_for_nobody(self, rank: int) -> bool:
        """Whether the facts prove that this rank waits for no other."""
        facts = self.facts.get(rank)
        if facts is None or facts.is_blocked or self.open[rank]:
            return False
        return facts.absence == "exited" or (
            facts.recorded == "all" and not any(map(self._is_doubtful, facts.calls))
        )

    def behind(self, ranks: Collection[int]) -> dict[int, int]:
        """The ranks that wait for these, directly or through others, each with its distance in the graph."""
        waits_for = defaultdict(list)
        for wait in self.waits:
            for rank in wait.awaited:
                waits_for[rank].append(wait)
        distances, queue, seen = dict.fromkeys(ranks, 0), list(ranks), set()
        for rank in queue:
            for wait in (wait for wait in waits_for[rank] if wait.call not in seen):
                seen.add(wait.call)
                queue += (new := [waiter for waiter in wait.ranks if waiter not in distances])
                distances.update(dict.fromkeys(new, distances[rank] + 1))
        return distances

    def cycle(self) -> list[Wait]:
        """Finds a deadlock: each wait is for a rank in the next, and the last for one in the first."""
        finished: set[Call] = set()
        for start in self.waits:
            path, places, ahead = [start], {start.call: 0}, [self._next(start)]
            while path and start.call not in finished:
                wait = next((wait for wait in ahead[-1] if wait.call not in finished), None)
                if wait is None:
                    finished.add(path.pop().call)
                    ahead.pop()
                elif wait.call in places:
                    return path[places[wait.call] :]
                else:
                    places[wait.call] = len(path)
                    path.append(wait)
                    ahead.append(self._next(wait))
        return []

    def members(self, group: Group) -> Sequence[int] | None:
        if group.members:
            return decode_members(group.members)
        is_world = group is START or (group.is_default and group.backend in ("gloo", "nccl"))
        return sorted(self._world) if is_world else None

    def _next(self, wait: Wait) -> Iterator[Wait]:
        """The waits of the ranks that this one surely waits for.

        A rank that shows no call in the group may have finished it long ago.
        """
        entered = self.entered[wait.call.group]
        sure = (member for member in wait.awaited if member in entered or wait.call.group.is_pair)
        return (following for rank in sure for following in self.waits_of.get(rank, ()))

    def _wait(self, call: Call, ranks: list[int]) -> Wait:
        members = self.members(call.group)
        if not call.group.name or (call.number is None and not call.group.is_pair):
            return Wait(call, ranks, [], False)
        others = self.entered[call.group] if members is None else members
        awaited = [member for member in others if not self._has_begun(member, call)]
        return Wait(call, ranks, sorted(awaited), members is not None)

    def _has_begun(self, rank: int, call: Call) -> bool:
        last = self.entered[call.group].get(rank)
        if last is None:
            return call.group is START and rank in self.facts and bool(self.facts[rank].calls)
        if last.number is None or call.number is None:
            return last.state == "open" and (last.operation == call.operation or last in self.open[rank])
        return last.number > call.number or (last.number == call.number and last.state != "queued")

    def _open_calls(self, rank: int, facts: Facts) -> Iterator[Call]:
        for call in facts.calls:
            if call.state == "open" and not self._has_arrived(rank, call):
                if facts.is_blocked or not self._is_doubtful(call):
                    yield call
            elif call.state == "done" and facts.still == math.inf and self._has_failed(call):
                yield call._replace(state="open")

    def _oldest(self, calls: list[Call]) -> list[Call]:
        """Keeps each group's oldest open call. A CPU runs ahead of its GPU, so only that one is a real wait.

        A call that some member has got past is skipped. Counters that also count messages can show such a
        call.
        """
        found: dict[Group, Call] = {}
        for call in calls:
            older = found.get(call.group)
            if older is None or (older.number or 0) < self._most_done[call.group]:
                found[call.group] = call
        return list(found.values())

    def _has_failed(self, call: Call) -> bool:
        """Whether a call that looks done has really timed out, since some member never came.

        A recorder may retire such a call.
        """
        return (
            call.operation.lstrip("_").startswith(_NEED_ALL)
            and (call.number or 0) > self._least_done[call.group]
        )

    def _has_arrived(self, rank: int, call: Call) -> bool:
        """Whether it is a message that the other end has dealt with."""
        if not call.group.is_pair or call.number is None:
            return False
        other = next(
            (peer_call for peer, peer_call in self.entered[call.group].items() if peer != rank), None
        )
        if other is None or other.number is None:
            return False
        return other.number > call.number or (
            other.number == call.number and (call.lingers or other.state == "done")
        )

    def _is_doubtful(self, call: Call) -> bool:
        """Whether it is a send that may have arrived.

        Where messages are not numbered, that cannot be told.
        """
        return call.state == "open" and call.lingers and call.number is None and call.operation == SEND

    def _is_unseen(self, rank: int) -> bool:
        facts = self.facts[rank]
        return facts.recorded == "none" and rank not in self.waiting and not facts.absence


def _least_done(calls: Iterable[Call]) -> float:
    return min(
        (call.number for call in calls if call.state == "done" and call.number is not None), default=math.inf
    )


def _most_done(calls: Iterable[Call]) -> int:
    return max((call.number or 0 for call in calls if call.state == "done"), default=0)
