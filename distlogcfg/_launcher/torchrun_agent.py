"""In torchrun's agent: records how each rank ended, shows its last words, and ends with the verdict."""

from __future__ import annotations

import os
from collections.abc import Mapping
from subprocess import Popen
from time import monotonic, time
from typing import Any, NamedTuple

from .._capture.stock import Function
from .._common.file_names import safe_name
from .._identity.identity import Identity, Placement
from .._native.recovery import recover_output
from .._profile.profile import Profile
from .._records.text import describe_exit
from .._sinks import last_words
from .._sinks.emitter import Emitter
from .._sinks.last_words import LAST_WORDS_VARIABLE, create_shared, read_shared
from .._system.signals import quietly
from . import verdict
from .ended_record import ChildExit, record_exits

_RECOVERY_TIMEOUT = 10.0
_ASKED_TO_END = (130, 143)
"""The codes with which a program answers SIGINT and SIGTERM."""


class _Rank(NamedTuple):
    place: Placement
    process: Popen[Any]
    words: int | None
    """The descriptor of its shared last words."""


class TorchrunAgent:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._ranks: list[_Rank] = []
        self._has_started_any = False

    def start_rank(
        self, start: Function, process: Popen[Any], place: Placement, environ: Mapping[str, str]
    ) -> None:
        """Starts one rank, with shared memory for its last words.

        `start` does that, given the environment.
        """
        words = None
        with quietly(OSError, AttributeError):  # only Linux has such memory
            if lines := self._emitter.plan.last_lines:
                words, path = create_shared(lines)
                environ = {**environ, LAST_WORDS_VARIABLE: path}
        start(environ)
        self._ranks.append(_Rank(place, process, words))
        self._has_started_any = True

    def close_ranks(self, original: Function, *arguments: Any, **keywords: Any) -> Any:
        """The patch for the method with which the agent ends its remaining ranks.

        It records how each one ended.
        """
        ranks, self._ranks, now = self._ranks, [], time()
        running = {rank.process.pid for rank in ranks if rank.process.poll() is None}
        try:
            return original(*arguments, **keywords)
        finally:
            with quietly(Exception):
                self._note_endings(ranks, running, now)

    def _note_endings(self, ranks: list[_Rank], asked: set[int], asked_at: float) -> None:
        exits = []
        for rank in ranks:
            pid, code = rank.process.pid, rank.process.poll()
            exits.append(ChildExit(rank.place.rank, pid, code, pid in asked))
            if rank.words is not None:
                if code and (pid not in asked or (code > 0 and code not in _ASKED_TO_END)):
                    self._show_last_words(rank, rank.words, code)
                os.close(rank.words)
        record_exits(self._emitter, exits, asked_at)

    def _show_last_words(self, rank: _Rank, words: int, code: int) -> None:
        emitter, place = self._emitter, rank.place
        speaker = Identity(
            place.rank, place.local_rank, place.world_size, emitter.plan.identity.host, rank.process.pid
        )._replace(attempt=place.attempt)
        consoles = [output.sink for output in emitter.outputs.consoles]
        store = emitter.console_dedup_store if emitter.plan.collapse else None
        last_words.show(read_shared(words), describe_exit(code), consoles, store, speaker)

    def finish(self, profile: Profile, has_failed: bool) -> None:
        """Call when the agent is about to exit.

        It recovers the ranks' last native output, and then gives the verdict.
        """
        plan = self._emitter.plan
        if not (plan.run_dir and self._has_started_any):
            return
        with quietly(Exception):
            recover_output(
                profile, plan.run_dir, [safe_name(plan.identity.host)], monotonic() + _RECOVERY_TIMEOUT
            )
        if has_failed:
            with quietly(Exception):
                verdict.give(self._emitter, profile)
