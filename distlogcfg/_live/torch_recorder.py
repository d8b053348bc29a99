"""Reads torch's flight recorders, without importing torch.

All names here are private: the two dump functions, `_world`, and a group's `_device_types`, `_get_backend`,
`_get_sequence_number_for_group` and `uid`. Without them a snapshot has no calls.

Every dump function holds the GIL. The old NCCL backend's entries query CUDA, which can block on a sick GPU,
so it is asked only for its counters, which take no lock. The other recorders hold no device events.
"""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from .._common.collectives import Call, Group, Recorded, encode_members
from .._common.flight_recorder import calls_counted, calls_in, counted, described

_OLD_NCCL = "nccl"
"""The name of torch's first NCCL backend."""
_BY_NAME = ("nccl2", "nccl-lazy")
"""From torch 2.15 each backend has a recorder of its own."""

Counters = dict[str, dict[str, Any]]
"""For each recorder, how many operations each group has been given and has completed."""


class Reading(NamedTuple):
    calls: tuple[Call, ...]
    recorded: Recorded


class _Backend(NamedTuple):
    group: Group
    key: int | None
    """Its key in the old NCCL backend's counters.

    torch numbers groups in the order in which they are made.
    """
    issued: int


class Recorder:
    def __init__(self) -> None:
        self._is_closed = False
        self._latest: tuple[Counters, Reading] | None = None

    def close(self) -> None:
        """Stops asking torch. A thread that is inside torch while Python shuts down can abort the process."""
        self._is_closed = True

    def counters(self, backends: Collection[str] = ("gloo", _OLD_NCCL)) -> Counters:
        """Reads each recorder's counters, which is cheap enough for every sample."""
        if not self._process_groups():
            return {}
        names = (*backends, *_BY_NAME) if _OLD_NCCL in backends else backends
        return {name: _dump(name, False).get("pg_status", {}) for name in names}

    def issued(self) -> list[tuple[str, int]]:
        """Each backend's name, and how many operations it has been given."""
        backends = (pair for group in self._process_groups() for pair in _backends_of(group).items())
        return [(name, _issued(backend)) for name, backend in backends]

    def has_recorded_messages(self) -> bool:
        calls = self.read(self.counters(), threading.main_thread().ident or 0).calls
        return any(call.group.is_pair for call in calls)

    def read(self, counters: Counters, thread: int) -> Reading:
        """Returns the rank's calls. The entries are read again only if the counters have changed.

        `thread` is the ident of the program's thread.
        """
        try:
            backends = list(self._backends())
            version = {**counters, "": {"issued": [backend.issued for backend in backends]}}
            if self._latest is None or self._latest[0] != version:
                self._latest = version, _reading(backends, counters, thread)
            return self._latest[1]
        except Exception:  # a torch that we do not know
            return Reading((), "none")

    def _process_groups(self) -> dict[Any, str]:
        """torch's process groups.

        No recorder is read before there is one, since the first read fixes a recorder's size.
        """
        return {} if self._is_closed else dict(getattr(_world(), "pg_names", {}))

    def _backends(self) -> Iterator[_Backend]:
        for process_group, name in self._process_groups().items():
            places = _world().pg_group_ranks[process_group]
            members = encode_members(sorted(places, key=places.get))
            description = described(getattr(process_group, "group_desc", ""))
            for kind, backend in _backends_of(process_group).items():
                group = Group(name, "nccl" if kind.startswith("nccl") else kind, description, members)
                yield _Backend(group, getattr(backend, "uid", None), _issued(backend))


def _world() -> Any:
    return getattr(sys.modules.get("torch.distributed.distributed_c10d"), "_world", None)


def _backends_of(process_group: Any) -> dict[str, Any]:
    return {
        backend.name(): backend for backend in map(process_group._get_backend, process_group._device_types)
    }


def _issued(backend: Any) -> int:
    try:
        return int(backend._get_sequence_number_for_group())
    except RuntimeError:
        return 1  # it does not count, and may have been used


def _dump(name: str, with_entries: bool) -> Any:
    bindings: Any = sys.modules.get("torch._C._distributed_c10d")
    try:
        if name == _OLD_NCCL:
            is_rocm = sys.modules["torch.version"].hip  # there the call also asks RCCL for its state
            return {} if is_rocm else json.loads(bindings._dump_nccl_trace_json(False, False))
        named = {} if name == "gloo" else {"backend": name}
        return json.loads(bindings._dump_fr_trace_json(with_entries, False, **named))
    except (AttributeError, TypeError):  # this torch has no such recorder
        return {}


def _reading(backends: list[_Backend], counters: Counters, thread: int) -> Reading:
    if not backends:
        return Reading((), "all")
    groups = {backend.group.name: (backend.group.description, backend.group.members) for backend in backends}
    names = {"gloo", *_BY_NAME, *(backend.group.backend for backend in backends)} - {_OLD_NCCL}
    dumps = [_dump(name, True) for name in names]
    entries = [entry for dump in dumps for entry in dump.get("entries", ())]
    used = {backend.group.name for backend in backends if backend.issued}
    for entry in entries:
        if entry["process_group"][0] not in used:  # its group was destroyed, and may have been made again
            entry["retired"] = True
    background, seen = _background_threads(entries, thread), _counted_by_old_nccl(backends, counters)
    calls = [call for dump in dumps for call in calls_in(dump, groups, background)]
    for backend, counted_by_group in seen.items():
        calls += calls_counted(backend.group._replace(backend="nccl"), counted_by_group, backend.issued)
    unseen = _not_recorded(
        [backend for backend in backends if backend.issued and backend not in seen], dumps, entries
    )
    is_blind = {backend.group.backend for backend in unseen} - {
        "gloo",
        *(call.group.backend for call in calls),
    }
    return Reading(tuple(calls), "none" if is_blind else "some" if unseen else "all")


def _counted_by_old_nccl(backends: list[_Backend], counters: Counters) -> dict[_Backend, Any]:
    """Matches the old NCCL backend's counters to the backends.

    Those of an aborted group remain, and match none.
    """
    status = {
        int(key): group_counters
        for key, group_counters in counters.get(_OLD_NCCL, {}).items()
        if counted(group_counters)[0] >= 0
    }
    found = {backend: status[backend.key] for backend in backends if backend.key in status}
    keyless = [backend for backend in backends if backend.key is None]
    if max(status, default=0) < len(backends):
        in_order = {backend: status.get(at) for at, backend in enumerate(backends) if backend.issued}
        return {**found, **{backend: in_order[backend] for backend in keyless if in_order.get(backend)}}
    for backend in reversed(keyless):  # some group is gone, so the order no longer tells
        if same_count := [
            key for key, group_counters in status.items() if counted(group_counters)[0] == backend.issued
        ]:
            found[backend] = status.pop(max(same_count))
    return found


def _background_threads(entries: list[Any], program: int) -> set[str]:
    """The ids of Python's other threads, if the program's thread makes calls too.

    Autograd's threads count as the program's.
    """
    own = str(program)
    if not any(entry.get("thread_id") == own for entry in entries):
        return set()
    threads = (thread for thread in threading.enumerate() if type(thread).__name__ != "_DummyThread")
    return {str(thread.ident) for thread in threads} - {own}


def _not_recorded(backends: list[_Backend], dumps: list[Any], entries: list[Any]) -> list[_Backend]:
    """The backends that have made more calls than their recorder shows, as gloo's messages do before torch
    2.15."""
    counts: dict[str, int] = {}
    for entry in entries:
        name = entry["process_group"][0]
        counts[name] = max(counts.get(name, 0), entry["collective_seq_id"] + entry["p2p_seq_id"])
    # A group whose entries have made room for later ones still has its counters.
    has_wrapped = any(dump["entries"][0]["record_id"] for dump in dumps if dump.get("entries"))
    are_all_counted = has_wrapped and sum(len(dump.get("pg_status", ())) for dump in dumps) >= len(backends)
    return [
        backend
        for backend in backends
        if backend.issued > counts.get(backend.group.name, backend.issued if are_all_counted else 0)
    ]
