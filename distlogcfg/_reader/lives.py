"""Sums up each rank's process, from its start record to its end, in bounded memory."""

import logging
import os
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from .activity import Activity
from .parse import Batch
from .record import Record, event_of, level_number
from .sources import Source

_MAX_TOPICS = 300
"""Distinct warnings kept for one process, and as many errors."""
_MAX_TROUBLES = 20
_NUMBERS = re.compile(r"0x[0-9a-fA-F]+|\d+")
_NATIVE = ("nccl", "c10", "gloo", "stack", "distlogcfg", "slurm")
"""Loggers whose lines do not show that the program is getting on with its work."""
POSITION = "_position"
"""Added to each trouble: how many records came before it."""

Topic = tuple[str, str, str]
"""A level, a logger, and a message with its numbers taken out."""


@dataclass(eq=False)
class Life:
    """One rank's process and its workers, in one attempt. Records of no rank make lives too."""

    rank: int | None
    host: str | None
    pid: int | None
    attempt: int
    world_size: int | None
    has_main: bool = False
    """Whether `pid` is the rank's own. Its workers and native libraries may be heard first."""
    start: Record | None = None
    end: Record | None = None
    first: str = ""
    last: str = ""
    last_own: str = ""
    """When its main process was last heard. Workers can outlive it, or belong to its successor."""
    last_words: Record | None = None
    """The main process's last record that is not ours or a native library's."""
    routine_at: int = -1
    """The position of the main process's last line below WARNING, prints included."""
    step: Any = None
    troubles: list[Record] = field(default_factory=list)
    """The first few errors and the latest: crashes, tracebacks and stack dumps among them."""
    topics: Counter[Topic] = field(default_factory=Counter)
    noise: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    activity: Activity | None = None

    @property
    def ending(self) -> str | None:
        """`exit` or `detach`, if it has an end record."""
        return event_of(self.end or {}).get("event")

    @property
    def is_on_this_host(self) -> bool:
        return self.host == os.uname().nodename

    def said_at_start(self, key: str) -> Any:
        return event_of(self.start or {}).get(key)


class Census:
    def __init__(self, with_activity: bool = False) -> None:
        self.lives: list[Life] = []
        self.examples: dict[Topic, str] = {}
        self.records = 0
        self.is_archive = False
        """Whether the input is the ranks' files. A console has no exit records, and one rank's start."""
        self._with_activity = with_activity
        self._by_process: dict[tuple[str | None, int | None], Life] = {}
        self._processes: dict[tuple[str | None, int | None], list[Life]] = {}
        self._of_rank: dict[int | None, list[Life]] = {}
        self._by_rank: dict[tuple[int | None, int], Life] = {}
        self._attempt = 0
        self._is_side_file = self._has_rank_files = False
        self._archived: dict[tuple[int | None, str | None], str] = {}

    def begin(self, source: Source) -> None:
        """Rank files must come before the files that refer to their processes."""
        self.is_archive |= source.is_rank_file
        self._has_rank_files |= source.is_rank_file
        self._is_side_file = bool(source.hints) and not source.is_rank_file
        self._attempt = 0
        if self._has_rank_files and not source.is_rank_file and not self._archived:
            self._archived = {
                (it.rank, it.host): it.last for it in sorted(self.lives, key=lambda it: it.last)
            }

    def add(self, batch: Batch) -> None:
        """Start records cut a batch into stretches in which each process keeps its life."""
        if self._archived:
            batch = self._without_copies(batch)
        begin = 0
        for index in [i for i, record in enumerate(batch.records) if "distlog" in record]:
            record = batch.records[index]
            event = event_of(record).get("event")
            if event in ("start", "exit", "detach"):
                self._stretch(batch, begin, index)
                begin = index + 1
                life = self._started(record) if event == "start" else self._life_of(record)
                self._note_time(life, batch.keys[index], record)
                if event != "start":
                    life.end, self.is_archive = record, True
                if event == "detach":
                    self._forget(life)
        self._stretch(batch, begin, len(batch.records))
        self.records += len(batch.records)

    def _without_copies(self, batch: Batch) -> Batch:
        """The files hold all that the console showed, up to their last record."""

        def is_new(record: Record) -> bool:
            last = self._archived.get((record["rank"], record["host"])) if record["role"] else None
            return not last or ((record["time"] or "") > last and event_of(record).get("event") != "start")

        kept = list(map(is_new, batch.records))
        records, keys = list(compress(batch.records, kept)), list(compress(batch.keys, kept))
        return Batch(records, keys, list(compress(batch.shapes, kept)), None)

    def _started(self, record: Record) -> Life:
        life = self._by_process.get((record["host"], record["pid"]))
        attempt = self._attempt = _attempt_of(record)
        # A process that learns its rank starts again. After a restart the same pid may be another process.
        if life is None or life.attempt != attempt or _is_over(life, record):
            life = self._of_main(record, attempt)
        life.start, life.end, life.world_size = record, None, record["world_size"]
        self._by_rank[life.rank, attempt] = life
        return life

    def _of_main(self, record: Record, attempt: int) -> Life:
        """For a main process that is heard for the first time."""
        life = self._by_rank.get((record["rank"], attempt))
        if life is None or life.has_main or life.rank is None:
            life = self._new(record, attempt)
        life.host, life.pid, life.has_main = record["host"], record["pid"], True
        life.world_size = record["world_size"]
        self._by_process[life.host, life.pid] = life
        self._processes.setdefault((life.host, life.pid), []).append(life)
        return life

    def _forget(self, life: Life) -> None:
        """The process went on under another rank, whose file we may have read already."""
        twins = [
            it
            for it in self._processes.get((life.host, life.pid), [])
            if it is not life and it.first >= life.first
        ]
        if twins:
            self._by_process[life.host, life.pid] = twins[-1]

    def _new(self, record: Record, attempt: int) -> Life:
        life = Life(record["rank"], record["host"], record["pid"], attempt, record["world_size"])
        life.activity = Activity() if self._with_activity else None
        self.lives.append(life)
        self._by_rank[life.rank, attempt] = life
        self._of_rank.setdefault(life.rank, []).append(life)
        return life

    def _life_of(self, record: Record) -> Life:
        is_ours = record["role"] is not None and record["rank"] is not None
        attempt = _attempt_of(record) if is_ours else self._attempt
        self._attempt = max(self._attempt, attempt)
        life = self._by_process.get((record["host"], record["pid"]))
        if life and (not is_ours or (life.attempt == attempt and life.rank == record["rank"])):
            return life
        if is_ours and record["role"] == "main":  # on a console, only the lead has a start record
            life = self._by_rank.get((record["rank"], attempt))
            is_known = life and life.has_main and (life.host, life.pid) == (record["host"], record["pid"])
            return life if life and is_known else self._of_main(record, attempt)
        if self._is_side_file:
            alike = self._of_rank.get(record["rank"], [])
            life = max(alike, key=lambda it: (it.first <= (record["time"] or "~"), it.first), default=None)
        else:
            life = self._by_rank.get((record["rank"], attempt))
        life = life or self._new(record, attempt)
        if life.rank is not None:
            life.host, life.world_size = life.host or record["host"], life.world_size or record["world_size"]
        return life

    def _stretch(self, batch: Batch, begin: int, end: int) -> None:
        """Work is done for each distinct shape, and for each record only where it is a warning or worse."""
        shapes = batch.shapes[begin:end]
        counts, latest = Counter(shapes), dict(zip(shapes, range(begin, end), strict=True))
        lives, serious = {}, set()
        for shape, index in sorted(latest.items(), key=lambda item: item[1]):
            record = batch.records[index]
            life = lives[shape] = self._life_of(record)
            life.noise[record["logger"], record["level"]] += counts[shape]
            self._note_time(life, batch.keys[index], record)
            if level_number(record["level"]) >= logging.WARNING:
                serious.add(shape)
            if record["role"] in ("main", None) and record["logger"] not in _NATIVE:
                life.last_words = life.last_words if record["logger"] in ("text", "progress") else record
                life.routine_at = life.routine_at if shape in serious else self.records + index
        waiting = {life for shape, life in lives.items() if batch.records[latest[shape]]["role"] == "main"}
        for index in range(end - 1, begin - 1, -1):
            if not waiting:
                break
            record = batch.records[index]
            if "step" in record and record["role"] == "main" and lives[batch.shapes[index]] in waiting:
                lives[batch.shapes[index]].step = record["step"]
                waiting.discard(lives[batch.shapes[index]])
        if shapes:
            self._note_time(lives[shapes[0]], batch.keys[begin], batch.records[begin])
        if serious:
            for index in [i for i, shape in enumerate(shapes, begin) if shape in serious]:
                batch.records[index][POSITION] = self.records + index
                self._note_trouble(lives[batch.shapes[index]], batch.records[index], batch.keys[index])
        if self._with_activity:
            for shape, key in set(zip(shapes, (key[:21] for key in batch.keys[begin:end]), strict=True)):
                activity = lives[shape].activity
                if key and activity and batch.records[latest[shape]]["logger"] != "stack":
                    activity.mark(f"{key}Z", shape in serious)

    def _note_time(self, life: Life, key: str, record: Record) -> None:
        if key and record["logger"] != "stack":
            life.first, life.last = min(life.first or key, key), max(life.last, key)
            if record["role"] == "main":
                life.last_own = max(life.last_own, key)

    def _note_trouble(self, life: Life, record: Record, key: str) -> None:
        is_error = level_number(record["level"]) >= logging.ERROR
        if is_error or record["logger"] == "stack":
            record["time"] = record["time"] or key or None
            life.troubles[_MAX_TROUBLES:] = [*life.troubles[_MAX_TROUBLES:][-_MAX_TROUBLES:], record]
            if not is_error:
                return
        text = record["message"].strip()[:300]
        topic = (record["level"], record["logger"], _NUMBERS.sub("#", text))
        if topic not in life.topics and len(life.topics) >= _MAX_TOPICS * (1 + is_error):
            topic, text = (record["level"], "", ""), "(other messages, too many to group)"
        if len(self.examples) < 200_000 or topic in self.examples:
            self.examples.setdefault(topic, text)
        repeated = record.get("repeated")
        life.topics[topic] += 1 + (repeated if type(repeated) is int else 0)


def _attempt_of(record: Record) -> int:
    attempt = record.get("attempt")
    return attempt if type(attempt) is int else 0


def _is_over(life: Life, start: Record) -> bool:
    """Whether a start record with the life's pid is another process's, or another file's. A process
    never writes the same start twice in a row."""
    if life.end is not None or life.rank != start["rank"]:
        return True
    keys = ("local_rank", "world_size", "distlog")
    return life.start is not None and all(life.start[key] == start[key] for key in keys)
