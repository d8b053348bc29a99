"""Builds a plan's handlers from its dictConfig, and holds them off the root logger.

Were they on root, `basicConfig(filename=...)` would do nothing and `force=True` would remove them.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .._identity.identity import Identity
from .._identity.launch_tokens import launch_token, own_token
from .._plan.plan import Plan
from .._plan.to_dictconfig import CONSOLE, FILE, LABELS, MUTE, REDACT, Config, render
from .._profile.dictconfig import inner_handlers, truncates
from .._profile.problems import ProfileError
from .._profile.profile import FALLBACK
from .._records.filters import LevelFilter
from .._records.formatter import JsonFormatter
from .._records.text_formatter import TextFormatter
from .configurator import Configurator
from .console import ConsoleHandler
from .file import RankFileHandler
from .guarded_handler import GuardedHandler
from .job_console import job_console
from .sink import Sink
from .stream_kinds import number_of, screen_of
from .truncation import truncate_once

DEVICES = {
    path: number
    for number, name in ((1, "stdout"), (2, "stderr"))
    for path in (f"/dev/{name}", f"/dev/fd/{number}", f"/proc/self/fd/{number}")
}
_handler_named = getattr(logging, "getHandlerByName", None)  # from Python 3.12


class Output(NamedTuple):
    """One of the plan's handlers, with what the emitter needs to know about it."""

    name: str
    sink: Sink
    level: int
    filters: list[LevelFilter]
    """Its level filters, taken off the handler.

    The emitter asks them once for each logger, and not for each record.
    """
    is_console: bool
    is_like_file: bool
    """Whether it gets all that the rank's file gets, the start and exit records included."""

    def threshold(self, logger: str, identity: Identity) -> int:
        return max([self.level, *(log_filter._threshold(logger, identity) for log_filter in self.filters)])


class Outputs:
    def __init__(
        self, plan: Plan, previous: Outputs | None, opens_files: bool, in_use: Iterable[str] = ()
    ) -> None:
        """Builds the handlers. Raises `ProfileError`, with nothing changed, if one cannot be built.

        The files that are `in_use` are not truncated.
        """
        self.opened: set[str] = {*in_use, *(previous.opened if previous else ())}
        config = render(plan, screen_of(getattr(sys, plan.stream)), self.opened)
        if plan.identity.world_size != 1:
            _truncate_shared_files(config, plan)
        self._filenames = {entry["filename"] for entry in config["handlers"].values() if "filename" in entry}
        self._behind = {name: inner_handlers(entry) for name, entry in config["handlers"].items()}
        self._configurator = Configurator(config)
        try:
            self._configurator.build_all(plan.folders, opens_files)
        except ProfileError as error:
            raise ProfileError(f"profile {plan.profile_name}: dictconfig: {error}") from error.__cause__
        if opens_files:
            self.opened |= self._filenames
        built = self._configurator.config
        self._handlers: dict[str, Any] = built["handlers"]
        self.json_formatter: JsonFormatter = built["formatters"]["distlog_json"]
        self.console: ConsoleHandler | None = self._handlers.get(CONSOLE)
        self.fallback: ConsoleHandler | None = self._handlers.get(FALLBACK)
        """Under a plain dictConfig, the handler for warnings and errors that none of its handlers would show.
        """
        self.file: RankFileHandler | None = self._handlers.get(FILE)
        if self.console and self.console.dedup:
            self.console.dedup.lines.is_lead = plan.is_lead and plan.identity.role != "worker"
            self.console.dedup.failures.is_filed = self.is_filing
        self._take_own_handlers(plan, built["filters"])
        ours = [log_filter for name, log_filter in built["filters"].items() if _is_level_filter(name)]
        self.all = [self._output(name, ours, plan) for name in config["root"]["handlers"]]
        consoles = [output for output in self.all if output.is_console]
        self.consoles = [output for output in consoles if output.sink is not self.fallback] or consoles
        self._logger_filters = [
            (name, built["filters"][filter_name])
            for name, own in plan.logger_filters.items()
            for filter_name in own
        ]

    def is_filing(self) -> bool:
        """Whether the rank's file takes records at present."""
        return self.file is not None and not self.file.outage.dropped

    def _take_own_handlers(self, plan: Plan, filters: dict[str, Any]) -> None:
        named = self._configurator.from_profile
        self.from_profile = {
            handler: plan.has_console and name in plan.feeds for name, handler in named.items()
        }
        """The profile's own handlers.

        Each has whether its console output is silenced, because our console replaces it.
        """
        self._fingerprints = {_fingerprint(name, handler) for name, handler in named.items()}
        for handler in self.from_profile:
            if _is_on_console(handler) and plan.mute and filters[MUTE] not in handler.filters:
                handler.filters.insert(0, filters[MUTE])

    def _output(self, name: str, level_filters: list[LevelFilter], plan: Plan) -> Output:
        handler, chain = self._handlers[name], list(self._chain(name))
        filters = [
            log_filter
            for log_filter in handler.filters
            if isinstance(log_filter, LevelFilter) and log_filter in level_filters
        ]
        handler.filters = [log_filter for log_filter in handler.filters if log_filter not in filters]
        is_ours = any(isinstance(link.formatter, (JsonFormatter, TextFormatter)) for link in chain)
        sink = handler
        if not isinstance(handler, Sink):
            sink = GuardedHandler(name, handler, _is_on_console(handler), is_ours)
            sink.is_silenced = self.from_profile[handler]
        is_like_file = name not in (CONSOLE, *plan.feeds) and handler.level <= logging.INFO
        return Output(name, sink, handler.level, filters, any(map(_is_on_console, chain)), is_like_file)

    def open_files(self) -> None:
        self._configurator.open_files()
        self.opened |= self._filenames

    def _chain(self, name: str, depth: int = 5) -> Iterator[logging.Handler]:
        yield self._handlers[name]
        for inner in self._behind[name] if depth else ():
            yield from self._chain(inner, depth - 1)

    def is_duplicate(self, handler: Any) -> bool:
        """Whether this handler of the program's is a duplicate of one of the profile's, since both loaded the
        same file."""
        return (
            bool(self._fingerprints)
            and _fingerprint(getattr(handler, "name", None), handler) in self._fingerprints
        )

    def without_duplicates(self, handlers: list[logging.Handler]) -> list[logging.Handler]:
        return (
            [handler for handler in handlers if not self.is_duplicate(handler)]
            if self._fingerprints
            else handlers
        )

    def reconfigure_levels(self, plan: Plan) -> None:
        """Takes over a plan that differs only in its levels. No handler is touched."""
        config = render(plan, "machine")
        configurator = Configurator(config)
        for output in self.all:
            names = filter(_is_level_filter, config["handlers"][output.name]["filters"])
            output.filters[:] = [configurator.new_filter(name) for name in names]

    def attach(self) -> None:
        for name, log_filter in self._logger_filters:
            logging.getLogger(name).addFilter(log_filter)
        self.name_handlers()

    def name_handlers(self) -> None:
        """Registers our handlers for `logging.getHandlerByName`.

        A name that the program uses stays the program's.
        """
        for name, handler in self._handlers.items():
            if _handler_named and not _handler_named(name):
                handler.name = name

    def detach(self) -> None:
        for name, log_filter in self._logger_filters:
            logging.getLogger(name).removeFilter(log_filter)
        for name, handler in self._handlers.items():
            other = _handler_named and _handler_named(name)
            handler.name = None  # which frees the name, whoever has it
            if other and other is not handler:
                other.name = name

    def close(self) -> None:
        if self.file:
            self.file.release_file()
        self._configurator.close()


def _truncate_shared_files(config: Config, plan: Plan) -> None:
    """Turns mode `w` into `a` where all ranks have the same file, and truncates that once for the job."""
    for name, handler in config["handlers"].items():
        written = plan.dictconfig.get("handlers", {}).get(name, {}).get("filename", "")
        if "filename" in handler and truncates(handler) and not ("{rank}" in written or "{pid}" in written):
            handler["mode"] = "a"
            launch = launch_token(os.environ) or own_token()
            truncate_once(handler["filename"], plan.run or "", plan.identity.rank or 0, launch)


def _is_level_filter(name: object) -> bool:
    return str(name).startswith("distlog_") and name not in (LABELS, MUTE, REDACT)


def stream_of(handler: logging.Handler | None) -> Any:
    """The stream that a handler writes to. rich keeps it in `console.file`, and absl in an inner handler."""
    return (
        getattr(handler, "stream", None)
        or getattr(getattr(handler, "console", None), "file", None)
        or getattr(getattr(handler, "python_handler", None), "stream", None)
    )


def hook_streams_of(handler: Any) -> None:
    """Hooks each stream by which the handler could reach the console, such as a file on /dev/stdout."""
    if number := DEVICES.get(getattr(handler, "baseFilename", "")):
        handler.stream = handler.stream or handler._open()
    job_console.install_hook(getattr(handler, "stream", None), number)
    job_console.hook_standard_streams()


def _is_on_console(handler: logging.Handler) -> bool:
    stream = stream_of(handler)
    is_standard = stream is not None and (stream in (sys.stdout, sys.stderr) or number_of(stream) in (1, 2))
    return (
        isinstance(handler, ConsoleHandler) or is_standard or getattr(handler, "baseFilename", "") in DEVICES
    )


def _fingerprint(name: str | None, handler: Any) -> tuple[object, ...]:
    """What two handlers have in common if they were made from the same dictConfig entry.

    A file handler is known by its path alone. In a worker it has another class, since a worker does not
    rotate.
    """
    if path := getattr(handler, "baseFilename", None):
        return name, str(path)
    formatter, filters = getattr(handler, "formatter", None), getattr(handler, "filters", ())
    kinds = (
        type(handler),
        type(formatter),
        *(type(log_filter) for log_filter in filters if not isinstance(log_filter, LevelFilter)),
    )
    place = number_of(getattr(handler, "stream", None)), str(getattr(handler, "address", ""))
    return name, *kinds, *place, str(getattr(formatter, "_fmt", ""))
