"""Drops the second copy of a record that is both in its rank's file and on the console."""

from ..._common.parsed_record import Record, event_of
from .codec import loads
from .merge import Entry
from .source import Source


def may_overlap(sources: list[Source]) -> bool:
    return any(source.is_rank_file for source in sources) and any(not source.hints for source in sources)


class Copies:
    """Takes entries in order of time, so a copy comes while its original's time is still the latest."""

    def __init__(self) -> None:
        self._key = ""
        self._first: bytes | None = None
        """The first line with this key. Most keys have no other, so it is parsed only when one comes."""
        self._seen: list[Record] = []

    def is_new(self, entry: Entry) -> bool:
        key, line = entry
        if key != self._key:
            self._key, self._first, self._seen = key, line, []
            return True
        if self._first:
            self._seen.append(loads(self._first))
            self._first = None
        record = loads(line)
        if record.get("role") is None:  # not ours, and its time may be borrowed
            return True
        if event_of(record).get("event") == "last_words":
            del record["distlog"]
        if event_of(record).get("event") == "start":  # the file's copy says more
            record = next(
                (seen for seen in self._seen if {**seen, "distlog": 0} == {**record, "distlog": 0}), record
            )
        if record in self._seen:
            return False
        self._seen.append(record)
        return True
