"""Puts a request to a running job, and collects the answers from its ranks' files."""

import os
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from .._common.parsed_record import Record, event_of, normalise
from .._live import requests
from .._reader.diagnosis.machine import Presence, cache_delay, longest_silence, presence_of
from .._reader.logs import codec
from .._reader.logs.discover import Inputs, run_folders
from .._reader.logs.limits import check_events, check_world
from .._records.text import escape_controls
from .run_lookup import located

_ENDS = 64_000
"""How much of each end of a rank's file is searched for its state."""
_LIFE_EVENT = re.compile(rb'"distlog":\{"event":"(?:start|exit|detach|reconfigure)"')


@dataclass
class _Rank:
    path: str
    offset: int
    latest: Record
    """Its latest record of starting, being changed or ending."""
    unfinished: bytes = b""

    @property
    def presence(self) -> Presence:
        return presence_of(self.latest["host"], self.latest["pid"], self.latest["time"] or "")

    @property
    def has_ended(self) -> bool:
        return event_of(self.latest)["event"] in ("exit", "detach") or self.presence is Presence.GONE

    @property
    def shows_life(self) -> bool:
        """Whether the rank seems to be running.

        On another host only its file's time can tell, since a kill leaves no record.
        """
        timeout = longest_silence(event_of(self.latest).get("live")) + cache_delay(os.path.dirname(self.path))
        is_here = self.latest["host"] == socket.gethostname()
        return not self.has_ended and (is_here or time.time() - os.path.getmtime(self.path) < timeout)


@dataclass
class Answers:
    records: dict[int, Record] = field(default_factory=dict)
    silent: list[int] = field(default_factory=list)
    """The ranks that did not answer, also those that have no file here."""
    exited: list[int] = field(default_factory=list)


class RunningJob:
    """A job that takes requests. Raises `ValueError`, with the remedy, if the run cannot be asked."""

    def __init__(self, name: str | None, may_guess: bool = True) -> None:
        if name and os.path.isfile(name):
            raise ValueError(f"{name} is a file; name the run's folder")
        inputs = _choose(located([name] if name else [])[0], may_guess)
        for choice in inputs.choices:
            print(f"distlogcfg: {escape_controls(choice)}", file=sys.stderr)
        found = list(_ranks_in(inputs))
        if not found:
            raise ValueError("there are no ranks' files here; start the job with DISTLOG_PROFILE=live")
        self.folder = inputs.folders[0]
        self._ranks = dict(sorted(found, key=lambda pair: pair[1].latest["time"] or ""))
        self.world_size = max(known.latest["world_size"] or rank + 1 for rank, known in self._ranks.items())
        check_world(None, self.world_size, self.folder)
        self._running = {rank: known for rank, known in self._ranks.items() if not known.has_ended}
        settings = [live for known in self._running.values() if (live := event_of(known.latest).get("live"))]
        if not settings:
            raise ValueError(self._refusal())
        if not may_guess and _has_several_launches(inputs):
            raise ValueError(
                f"{self.folder} holds several running jobs that have no id, and none was changed"
            )
        self._timeout = (
            3 * max(live_settings["interval"] for live_settings in settings) + 3 + cache_delay(self.folder)
        )
        self._owner = os.stat(next(iter(self._running.values())).path).st_uid
        if os.geteuid() not in (0, self._owner):
            raise ValueError(f"{self.folder} is another user's job, which takes requests from them and root")

    def has_file(self, rank: int) -> bool:
        return rank in self._ranks

    def presence_of(self, rank: int) -> Presence:
        return self._ranks[rank].presence

    @property
    def has_gpus(self) -> bool:
        return any(event_of(known.latest).get("gpus") for known in self._ranks.values())

    def _refusal(self) -> str:
        if not self._running:
            return f"the job in {self.folder} has ended; `distlogcfg report` says how"
        remedy = "start it with DISTLOG_PROFILE=live, or add `live: true` to its profile"
        return f"the job in {self.folder} does not take requests; {remedy}"

    def ask(self, request: requests.Request) -> Answers:
        def is_asked(rank: int) -> bool:
            local_rank = self._ranks[rank].latest["local_rank"] if rank in self._ranks else None
            return request.selector.matches(rank, local_rank, self.world_size)

        asked = list(filter(is_asked, range(self.world_size)))
        if not asked:
            raise ValueError(f"--ranks {request.ranks} names no rank in a world of size {self.world_size}")
        requests.post(self.folder, request, self._owner)
        answers, deadline = Answers(), time.monotonic() + self._timeout
        waiting = {rank: self._running[rank] for rank in asked if rank in self._running}
        while waiting and time.monotonic() < deadline:
            time.sleep(0.05 + len(waiting) / 5000)
            for rank, known in list(waiting.items()):
                if answer := _answer(known, request.id):
                    answers.records[rank] = answer
                    del waiting[rank]
        for rank in (rank for rank in asked if rank not in answers.records):
            with suppress(KeyError):
                self._ranks[rank] = _open(self._ranks[rank].path) or self._ranks[rank]
            has_exited = rank in self._ranks and event_of(self._ranks[rank].latest)["event"] == "exit"
            (answers.exited if has_exited else answers.silent).append(rank)
        return answers


def _ranks_in(inputs: Inputs) -> Iterator[tuple[int, _Rank]]:
    for source in inputs.sources:
        if (
            source.path.endswith(".jsonl")
            and source.hints.get("rank") is not None
            and (rank := _open(source.path))
        ):
            yield source.hints["rank"], rank


def _has_several_launches(inputs: Inputs) -> bool:
    """Whether the first ranks of two jobs are running in one folder."""
    paths = [source.path for source in inputs.sources if source.is_rank_file and source.hints["rank"] == 0]
    latest: dict[object, _Rank] = {}
    for path in paths:
        latest.update(
            {(record["host"], record["pid"]): _Rank(path, 0, record) for record in _life_of(path)[1]}
        )
    return (
        len({event_of(rank.latest).get("launch") for rank in latest.values() if rank.shows_life} - {None}) > 1
    )


def _choose(folder: str, may_guess: bool) -> Inputs:
    """The job that is running, if the folder holds several runs."""
    runs = run_folders(folder) if os.path.isdir(folder) else []
    running = [run for run in runs if _is_running(run)] if len(runs) > 1 else []
    if len(running) > 1 and not may_guess:
        raise ValueError(
            f"{folder} holds several running jobs, and none was changed; name one: {', '.join(running)}"
        )
    return Inputs(running if len(running) == 1 else [folder])


def _is_running(run: str) -> bool:
    with suppress(OSError, ValueError):
        return any(known.shows_life for _, known in _ranks_in(Inputs([run])))
    return False


def _records(data: bytes, mark: re.Pattern[bytes]) -> Iterator[Record]:
    for match in mark.finditer(data):
        start = data.rfind(b'{"time":"', 0, match.start())
        with suppress(*codec.NOT_JSON):
            record = normalise(codec.loads(data[start : data.find(b"\n", match.end())]))
            check_events([record])
            yield record


def _life_of(path: str) -> tuple[int, list[Record]]:
    """The file's size, and its main processes' records of starting, being changed or ending."""
    with open(path, "rb") as file:
        size, data = os.fstat(file.fileno()).st_size, file.read(_ENDS)
        file.seek(max(len(data), size - _ENDS))
        data += file.read(_ENDS)
    found = _records(data, _LIFE_EVENT)
    return size, [record for record in found if record["role"] == "main" and "event" in event_of(record)]


def _open(path: str) -> _Rank | None:
    size, events = _life_of(path)
    # The parent of spawned ranks shares rank 0's file, and has a smaller world.
    latest = max(reversed(events), key=lambda record: (record["world_size"] or 0) > 1, default=None)
    return _Rank(path, size, latest) if latest else None


def _answer(rank: _Rank, request: str) -> Record | None:
    try:
        with open(rank.path, "rb") as file:  # opening it again makes NFS look again
            if os.fstat(file.fileno()).st_size < rank.offset:
                rank.offset = 0  # it was rotated
            file.seek(rank.offset)
            data = file.read()
    except FileNotFoundError:
        return None
    rank.offset += len(data)
    whole, _, rank.unfinished = (rank.unfinished + data).rpartition(b"\n")
    found = _records(whole + b"\n", re.compile(b'"request":"%s"' % request.encode()))
    return next(
        (record for record in found if record["world_size"] != 1 or rank.latest["world_size"] == 1), None
    )
