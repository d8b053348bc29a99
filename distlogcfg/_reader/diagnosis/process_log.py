"""What is kept of one process's records."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._lines.record import Record, event_of
from .activity import Activity
from .beats import Beats
from .clues import Clue
from .non_finite import NonFinite

Topic = tuple[str, str, str]
"""A level, a logger, and a message with its numbers taken out."""
INTERRUPTED = frozenset({-2, 130})
"""The exit codes after SIGINT, as Python and as a shell give them."""
ASKED_FOR = INTERRUPTED | {-1, 129, -15, 143}
"""Those, and the codes after SIGHUP and SIGTERM."""
_KEPT = 10


class Told(NamedTuple):
    """What a process's parent recorded of its end."""

    code: int | None
    """Negative for a signal. None if not even SIGKILL ended it."""
    asked_at: str
    """When it was asked to end. Empty if it ended by itself."""
    record: Record


@dataclass(eq=False)
class ProcessLog:
    """One rank's process and its workers, in one attempt. Records of no rank get one too."""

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
    pace: tuple[str, str] | None = None
    """The times of the last two records from one of its lines."""
    last_said: str = ""
    """When the program last wrote a record. Our own do not count."""
    snapshot: Record | None = None
    """Its latest stall, or a later answer to `stacks`."""
    stall: Record | None = None
    resumed: str = ""
    """When it moved again after that stall or answer."""
    step: Any = None
    is_step_bound: bool = False
    non_finite: NonFinite = field(default_factory=NonFinite)
    told: Told | None = None
    has_empty_stack_file: bool = False
    clues: list[Clue] = field(default_factory=list)
    topics: dict[Topic, int] = field(default_factory=dict)
    activity: Activity | None = None
    beats: Beats = field(default_factory=Beats)
    live: object = None
    """What its latest start or reload says of `live`."""
    path: str = ""
    """The file that has its start record."""
    _alike: dict[object, list[Clue]] = field(default_factory=dict)

    @property
    def ending(self) -> str | None:
        """`exit` or `detach`, if it has an end record."""
        return event_of(self.end or {}).get("event")

    @property
    def records_endings(self) -> bool:
        """Whether its release says so when it does not know an exit code. That came with `command`."""
        return self.start_fact("command") is not None

    @property
    def exit_code(self) -> int | None:
        """None if nobody recorded it. A server that cleaned up and then raised SIGTERM again counts as 0."""
        end, told = event_of(self.end or {}), self.told
        if end.get("stopped"):
            return 0
        own: int | None = end["code"] if type(end.get("code")) is int else None
        if own is None and self.ending == "exit" and self.records_endings and not end.get("code_unknown"):
            own = 0
        if told is None or (self.end and told.asked_at and (told.code or 0) < 0):
            return own  # a signal may come while it is already shutting down
        return told.code

    @property
    def record_of_end(self) -> Record | None:
        """Its own, or else its parent's."""
        return self.end or (self.told.record if self.told else None)

    @property
    def left_when_asked(self) -> bool:
        asked_at = self.told.asked_at if self.told else ""
        return bool(asked_at) and (self.end is None or asked_at < self.end["time"])

    def heard_at(self, time: str, is_own: bool) -> None:
        """`is_own` says that its main process spoke."""
        if time and (not self.first or time < self.first):
            self.first = time
        if time > self.last:
            self.last = time
        if is_own and time > self.last_own:
            self.last_own = time

    def start_fact(self, key: str) -> Any:
        return self.start["distlog"].get(key) if self.start else None

    def add_clue(self, clue: Clue) -> None:
        """Of those with one signature about one rank, it keeps the first few and the latest."""
        alike = self._alike.setdefault((id(clue.signature), clue.kind, clue.rank), [])
        alike.append(clue)
        self.clues.append(clue)
        if len(alike) > 3 * _KEPT:
            dropped, alike[_KEPT:-_KEPT] = set(alike[_KEPT:-_KEPT]), []
            self.clues = [kept for kept in self.clues if kept not in dropped]
