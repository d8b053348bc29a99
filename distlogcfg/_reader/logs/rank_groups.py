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
    def __init__(self, record: Record, topic: "_Topic", at: float) -> None:
        self.record, self.topic, self.at = record, topic, at
        self.ranks: list[int] = []

    def join(self, record: Record) -> None:
        """What differs between the ranks is dropped, so that one rank's value does not pose as all's."""
        self.ranks.append(record["rank"])
        for key, value in list(self.record.items()):
            if key not in ("time", "distlog") and record.get(key) != value:
                if key in TYPES:
                    self.record[key] = None
                else:
                    del self.record[key]

    def folded(self) -> Record:
        if len(self.ranks) < 2:
            return self.record
        return {**self.record, "distlog": {**event_of(self.record), "ranks": format_ranks(self.ranks)}}


class _Topic:
    """The open groups of one message. A rank's nth copy joins the nth group."""

    def __init__(self, key: object) -> None:
        self.key = key
        self.groups: deque[_Group] = deque()
        self.closed = 0
        self.copies: Counter[int] = Counter()


class Grouper:
    def __init__(self) -> None:
        self._open: deque[_Group] = deque()
        self._topics: dict[object, _Topic] = {}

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
        topic = self._topics.setdefault(name, _Topic(name))
        index = max(topic.copies[rank] - topic.closed, 0)
        topic.copies[rank] = topic.closed + index + 1
        if index == len(topic.groups):
            topic.groups.append(_Group(record, topic, at))
            self._open.append(topic.groups[-1])
        topic.groups[index].join(record)

    def flush(self) -> Iterator[Record]:
        while self._open:
            yield self._close()

    def _close(self) -> Record:
        group = self._open.popleft()
        group.topic.groups.popleft()
        group.topic.closed += 1
        if not group.topic.groups:
            del self._topics[group.topic.key]
        return group.folded()
