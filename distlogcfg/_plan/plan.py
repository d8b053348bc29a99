"""What one process should do: all that the runtime reads of a profile."""

from typing import Any, NamedTuple

from .._common.ranks import Selector
from .._identity.identity import Identity
from .._profile.problems import Problem
from .._profile.profile import Setting, Settings

Table = dict[str, Setting]
"""A level for each logger and all below it, with its origin. The root's key is ''."""


class Variable(NamedTuple):
    value: str | None
    """None for absent."""
    action: str
    """set, default or keep."""
    origin: str


class JobLevels(NamedTuple):
    """The levels of one kind of process in the job.

    `isEnabledFor` gives the program the lowest of all kinds.
    """

    lowest: dict[str, int]
    """The lowest level that any output takes, for each logger and all below it."""
    named: frozenset[str]
    libraries: int


class Live(NamedTuple):
    """The settings of the monitor thread, in seconds."""

    interval: float
    stall: float
    heartbeat: float = 0
    """0 for never, like `stall`."""


class SinkComponents(NamedTuple):
    """The names of the filters and the formatter under `dictconfig` that our console or our file uses."""

    filters: tuple[str, ...] = ()
    formatter: str | None = None


class Plan(NamedTuple):
    profile_name: str
    identity: Identity
    lead: Selector
    is_lead: bool
    warnings: tuple[Problem, ...]

    has_console: bool
    format: str
    stream: str
    collapse: float
    mute: tuple[str, ...]
    console_components: SinkComponents
    console: Table
    console_off_lead: Table
    """What the console would show on another rank than the lead."""
    console_in_worker: Table

    log_dir: str | None
    """None while files are off."""
    run: str | None
    file: Table
    file_components: SinkComponents
    max_size: int
    """In bytes. 0 for no bound."""

    named: frozenset[str]
    """The loggers that the profile names."""
    libraries: int
    """Below this level, the profile enables no record of an installed package."""
    logs_prints: bool
    logs_native: bool
    trouble: tuple[str, ...]
    last_lines: int
    last_words: dict[str, int]
    """The level from which a logger's hidden records are kept."""
    shows_progress: bool
    live: Live | None
    redact: tuple[str, ...] | None
    """The patterns to mask on top of the built-in ones. None turns masking off."""
    fields: dict[str, Any]
    env: dict[str, Variable]
    """As written, with `{rank}` and its like still to fill."""

    dictconfig: dict[str, Any]
    feeds: dict[str, dict[str, bool]]
    """Under a plain dictConfig: for each of its handlers, whether each logger's records reach it.

    Such a handler gets the console's levels, and not the file's.
    """
    logger_filters: dict[str, list[str]]
    folders: tuple[str, ...]
    """The folders, besides `sys.path`, from which the profile's classes may be imported."""

    job_has_files: bool
    only_some_have_files: bool
    job_levels: tuple[JobLevels, ...]
    """One for each kind of process. Every process of the job has the same."""
    job_torch_logs: tuple[str, ...]
    """Each value that the profile gives TORCH_LOGS anywhere in the job."""

    settings: Settings
    """Every value with the line that set it, for `explain`."""

    @property
    def run_dir(self) -> str | None:
        return f"{self.log_dir.rstrip('/')}/{self.run}" if self.log_dir and self.run else None
