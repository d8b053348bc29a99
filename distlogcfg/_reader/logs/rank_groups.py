"""`view --group`: one record for what many ranks said together."""

from collections import Counter, deque
from collections.abc import Iterator

from ..._common.parsed_record import TYPES, Record, event_of
from ..._common.ranks import format_ranks
from ..._common.times import seconds_of

WINDOW = 10.0
"""Seconds within which the ranks must say it."""
_MAX_OPEN = 20_000


class _Group:
    def __init__(self, record: Record, groups_of_message: "_MessageGroups", at: float) -> None:
        self.record, self.groups_of_message, self.at = record, groups_of_message, at
        self.ranks: list[int] = []

    def join(self, record: Record) -> None:
        """Adds one rank's copy.

        A field that differs between the ranks is dropped, so that one rank's value does not pass for all.
        """
        self.ranks.append(record["rank"])
        for key, value in list(self.record.items()):
            if key not in ("time", "distlog") and record.get(key) != value:
                if key in TYPES:
                    self.record[key] = None
                else:
                    del self.record[key]

    def merged(self) -> Record:
        if len(self.ranks) < 2:
            return self.record
        return {**self.record, "distlog": {**event_of(self.record), "ranks": format_ranks(self.ranks)}}


class _MessageGroups:
    """The open groups of one message. A rank's nth copy joins the nth group."""

    def __init__(self, key: object) -> None:
        self.key = key
        self.groups: deque[_Group] = deque()
        self.closed = 0
        self.copies: Counter[int] = Counter()


class RankGrouper:
    def __init__(self) -> None:
        self._open: deque[_Group] = deque()
        self._by_message: dict[object, _MessageGroups] = {}

    def add(self, record: Record, key: str) -> Iterator[Record]:
        """Takes the next record in time, and yields those that are now complete."""
        at, rank = seconds_of(key) if key else 0.0, record["rank"]
        while self._open and (at - self._open[0].at > WINDOW or len(self._open) > _MAX_OPEN):
            yield self._close()
        said = [
            record.get(name)
            for name in ("level", "logger", "role", "worker", "message", "exception", "stack")
        ]
        name = object() if rank is None else repr(said)
        groups_of_message = self._by_message.setdefault(name, _MessageGroups(name))
        index = max(groups_of_message.copies[rank] - groups_of_message.closed, 0)
        groups_of_message.copies[rank] = groups_of_message.closed + index + 1
        if index == len(groups_of_message.groups):
            groups_of_message.groups.append(_Group(record, groups_of_message, at))
            self._open.append(groups_of_message.groups[-1])
        groups_of_message.groups[index].join(record)

    def flush(self) -> Iterator[Record]:
        while self._open:
            yield self._close()

    def _close(self) -> Record:
        group = self._open.popleft()
        group.groups_of_message.groups.popleft()
        group.groups_of_message.closed += 1
        if not group.groups_of_message.groups:
            del self._by_message[group.groups_of_message.key]
        return group.merged()
