"""Builds a heartbeat: where stack samples found the rank since the last one, and its memory."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache
from random import Random
from time import monotonic
from typing import Any

from .._common.flight_recorder import counted
from .._common.stack_frames import (
    SYNCS,
    Frame,
    PlaceKind,
    own_frame,
    place,
    place_in_loader,
    waits_for_worker,
)
from .._profile.installed import torch_version
from . import workers
from .memory import Memory
from .stack_sample import StackSample
from .torch_recorder import Recorder

_SAMPLES = 240
"""How many samples a heartbeat should have."""
_BUDGET = 0.0036
"""The share of a core that the monitor may take. It samples less often where a sample costs more."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 1.0
_ASKS_TORCH_EVERY = 4
"""One sample in so many also reads torch's counters, which costs more."""
_PLACES, _LONGEST_PLACE = 5, 48
"""These keep a heartbeat under 1 KB."""
_MESSAGES = re.compile(r"i?send|i?recv|(?:send|recv)_object_list|batch_isend_irecv|_wait_batch_p2p")

_Place = tuple[Frame | None, PlaceKind]
"""The innermost line of the program's own code, and what the rank was doing there."""


class HeartbeatBuilder:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._memory = recorder, Memory()
        self._random = Random()  # the module's own would disturb the program's seed
        self._cost = 0.0
        self._counts_messages = (torch_version() or ()) >= (2, 15)
        """Whether torch's counters count sends and receives together with collectives."""
        self._heartbeats, self._has_messages = 0, False
        self._backends: set[str] = set()
        """Empty until the first collective."""
        self._workers_due = 0.0
        self._begin()

    def _begin(self) -> None:
        self._samples = 0
        self._messages = 0
        """The samples in which it was sending or receiving."""
        self._places: Counter[_Place] = Counter()
        self._loading_at: Counter[str] = Counter()

    def pause(self, period: float, spent: float) -> float:
        """Seconds until the next sample, after one that cost `spent`.

        They vary, so as not to fall in step with the training loop.
        """
        self._cost += (min(spent, 0.002) - self._cost) / 8
        mean = min(max(period / _SAMPLES, self._cost / _BUDGET, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        return mean * self._random.uniform(0.5, 1.5)

    def add(self, sample: StackSample) -> None:
        """Counts one sample."""
        if self._samples % _ASKS_TORCH_EVERY == 0:
            self._ask_torch()
        stack, kind = sample.stack, sample.kind
        here = own_frame(stack) or next(iter(stack), None), kind
        self._samples += 1
        self._places[here] += 1
        if any(_passes_message(file, function) for file, _, function in stack):
            self._messages += 1
        if kind == "loader":
            self._note_loading(stack)

    def _ask_torch(self) -> None:
        """Learns whether collectives have begun, and whether the rank passes messages."""
        issued = self._recorder.issued()
        if not any(count for _, count in issued):
            return
        if not self._backends:
            self._begin()  # the imports and the rendezvous say nothing about which rank is slow
        self._backends = {name for name, _ in issued}
        if not self._counts_messages:
            # A group whose last operation is not in its counters has passed a message.
            counters = self._recorder.counters(self._backends).values()
            recorded = {counted(group)[0] for groups in counters for group in groups.values()}
            if not recorded.issuperset(count for _, count in issued if count):
                self._messages += _ASKS_TORCH_EVERY

    def _note_loading(self, stack: tuple[Frame, ...]) -> None:
        if not waits_for_worker(stack):
            self._loading_at[place_in_loader(stack)] += 1
        elif monotonic() >= self._workers_due:
            self._workers_due = monotonic() + workers.PERIOD
            self._loading_at.update(worker.place for worker in workers.of_rank() if worker.place)

    def _check_for_messages(self) -> None:
        """Finds out from the recorder's entries whether the rank sends and receives, where the counters do
        not tell.

        Reading the entries holds the GIL for long, so it happens only at heartbeats 1, 2, 4, 8 and so on.
        """
        self._heartbeats += 1
        if not self._has_messages and self._heartbeats.bit_count() == 1:
            self._has_messages = self._recorder.has_recorded_messages()
        if self._has_messages:
            self._messages = self._samples

    def build(self) -> dict[str, Any]:
        """Returns the facts of a heartbeat's event, and starts counting for the next."""
        facts: dict[str, Any] = {"looks": self._samples, "waiting": None}
        if self._backends:
            facts.update(self._waiting_facts())
        facts["places"] = [self._place_data(here) for here, _ in self._places.most_common(_PLACES) if here[0]]
        self._begin()
        return {**facts, "memory": self._memory.figures()}

    def _waiting_facts(self) -> dict[str, Any]:
        if self._counts_messages:
            self._check_for_messages()
        by_kind: Counter[str] = Counter()
        for (_, kind), count in self._places.items():
            by_kind[kind] += count
        optional = {
            "messages": self._share(self._messages),
            "loading": self._share(by_kind["loader"]),
            "loading_at": next((_short(where) for where, _ in self._loading_at.most_common(1)), ""),
        }
        waiting = self._share(sum(by_kind[kind] for kind in SYNCS))
        return {"waiting": waiting, **{key: value for key, value in optional.items() if value}}

    def _place_data(self, here: _Place) -> dict[str, Any]:
        frame, kind = here
        data = {"place": _short(place([frame] if frame else [])), "share": self._share(self._places[here])}
        return data if kind == "own" else {**data, "in": kind}

    def _share(self, count: int) -> float:
        return round(min(count / max(self._samples, 1), 1), 3)


@lru_cache(4096)
def _passes_message(file: str, function: str) -> bool:
    return "torch/distributed/" in file and bool(_MESSAGES.fullmatch(function))


def _short(text: str) -> str:
    """Cuts a place's start until it fits. A character that is not ASCII takes several bytes."""
    while len(text.encode(errors="replace")) > _LONGEST_PLACE:
        text = "..." + text[4:]
    return text
