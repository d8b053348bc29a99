"""Builds the formatters, filters and handlers of a dictConfig, one by one.

`dictConfig` itself would close every existing handler, and reset other loggers.
"""

import fcntl
import inspect
import logging
import logging.config
import logging.handlers
import os
from time import time
from typing import Any

from .._profile.dictconfig import EXPRESSION, evaluate, inner_handlers, kind_of
from .._profile.import_path import importable
from .._profile.problems import ProfileError
from .._system import paths
from .._system.signals import quietly, unless_from_signal
from .sink import Sink


class Configurator(logging.config.DictConfigurator):
    config: Any

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self._built_at = time()
        self.from_profile: dict[str, logging.Handler] = {}
        """The handlers that are not ours."""

    def build_all(self, folders: tuple[str, ...], opens_files: bool) -> None:
        """Builds every component. Raises `ProfileError`, after closing all that it has opened.

        Without `opens_files`, file handlers wait for `open_files`, since `DISTLOG_PROFILE` also reaches
        programs that never log.
        """
        self._folders, self._opens_files = folders, opens_files
        try:
            for part in ("formatters", "filters", "handlers"):
                for name in sorted(self.config[part]):  # in dictConfig's order, on which `cfg://` may rely
                    self._build(part, name)
        except ProfileError:
            self.close()
            raise

    def new_filter(self, name: str) -> Any:
        return self.configure_filter(dict(self.config["filters"][name].items()))

    def convert(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(EXPRESSION):
            return evaluate(value.removeprefix(EXPRESSION))
        if isinstance(value, str) and value.startswith("ext://"):
            with importable(value.removeprefix("ext://"), self._folders):
                return super().convert(value)
        return super().convert(value)

    def _build(self, part: str, name: str, waiting: tuple[str, ...] = ()) -> None:
        components = self.config[part]
        entry = components[name]
        if not isinstance(entry, dict) or name in waiting:
            return
        for inner in inner_handlers(dict(entry.items())) if part == "handlers" else ():
            self._build(part, inner, (*waiting, name))
        try:
            with importable(kind_of(entry), self._folders):
                if "filename" in entry and not self._opens_files and self._can_wait(entry):
                    entry["delay"] = True
                built = components[name] = getattr(self, f"configure_{part[:-1]}")(entry)
        except unless_from_signal(Exception) as error:
            cause = f"{error}: {error.__cause__}" if error.__cause__ else error
            raise ProfileError(f"Unable to configure {part[:-1]} {name!r}: {cause}") from error
        if part == "handlers" and not isinstance(built, Sink):
            self.from_profile[name] = built
            _append_from_now_on(built)
            _without_queue(built)
            built.close = lambda: None  # anyone's dictConfig closes every handler

    def _can_wait(self, entry: Any) -> bool:
        kind = self.resolve(kind_of(entry))
        is_file = isinstance(kind, type) and issubclass(kind, logging.FileHandler)
        return is_file and any(
            parameter.name == "delay" or parameter.kind is parameter.VAR_KEYWORD
            for parameter in inspect.signature(kind).parameters.values()
        )

    def open_files(self) -> None:
        for handler in self.from_profile.values():
            if isinstance(handler, logging.FileHandler) and handler.stream is None and not self._opens_files:
                with quietly(OSError):  # its first record will say so
                    if (
                        paths.exists(path := handler.baseFilename)
                        and os.path.getmtime(path) >= self._built_at - 0.02
                    ):
                        handler.mode = "a"  # a worker has written meanwhile
                    handler.stream = handler._open()
                    _append_from_now_on(handler)

    def close(self) -> None:
        for handler in reversed(self.from_profile.values()):
            with quietly(Exception):
                del handler.close
                handler.close()


def _append_from_now_on(handler: logging.Handler) -> None:
    """Switches a file of mode `w` to appending.

    Otherwise the rank would write over what its workers have appended.
    """
    if isinstance(handler, logging.FileHandler) and handler.stream and handler.mode.startswith("w"):
        fcntl.fcntl(handler.stream, fcntl.F_SETFL, fcntl.fcntl(handler.stream, fcntl.F_GETFL) | os.O_APPEND)


def _without_queue(handler: Any) -> None:
    """Makes a `QueueHandler` give each record straight to its listener.

    dictConfig leaves it to the program to start the listener's thread, and a queue would lose records at a
    fork or a kill.
    """
    listener = getattr(handler, "listener", None)
    if isinstance(listener, logging.handlers.QueueListener) and listener.handlers and not listener._thread:
        handler.enqueue = listener.handle
