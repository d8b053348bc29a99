"""Reduces a flight recorder's output to calls: each group's oldest open one, or else its last."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from .collectives import RECV, Call, Group, decode_members, encode_members

RecorderEntry = dict[str, Any]
Groups = Mapping[str, tuple[str, str]]
"""By a group's name: its description and its members."""

_MESSAGE = re.compile(r"(send|recv) (\d+)(?:->|<-)(\d+)")
_SAME_SIZE = re.compile(r"_?(?:all_?reduce|broadcast|reduce|all_?gather_base|reduce_scatter_base)")


def described(description: str) -> str:
    """A group's description, or '' if it is one of torch's defaults."""
    return "" if description in ("undefined", "default_pg") else description


def groups_in(dump: Mapping[str, Any]) -> Groups:
    """The groups that a dump lists. gloo's dumps list none before torch 2.15."""
    configs = dump.get("pg_config", {}).items()
    return {
        name: (described(config["desc"]), _members(str(config["ranks"]))) for name, config in configs if name
    }


@lru_cache(256)
def _members(ranks: str) -> str:
    return encode_members(list(map(int, re.findall(r"\d+", ranks))))


def leaves_out_messages(dump: Mapping[str, Any]) -> bool:
    """Whether the dump lacks sends and receives.

    Before torch 2.15 gloo numbers them, but does not record them.
    """
    entries = dump.get("entries", ())
    return not groups_in(dump) and any(entry.get("op_id", 0) > _number(entry) for entry in entries)


def calls_in(dump: Mapping[str, Any], groups: Groups, background: Container[str] = ()) -> list[Call]:
    """Each group's oldest open call, or else its last.

    The open ones are in the order in which they were issued.

    `background` are the ids of the threads whose calls the rank does not wait for.
    """
    entries: Sequence[RecorderEntry] = dump.get("entries", ())
    # Messages are numbered by counting them, which takes every entry since the first.
    has_all = bool(entries) and entries[-1].get("record_id") == len(entries) - 1
    counts: Counter[Group] = Counter()
    latest: dict[Group, Call] = {}
    for entry, is_done in _with_states(_of_present_groups(entries), dump.get("pg_status", {})):
        call = _call_of(entry, groups, is_done)
        if not is_done and entry.get("thread_id") in background:
            call = call._replace(state="aside")
        if call.group.is_pair and has_all:
            counts[call.group] += 1
            call = call._replace(number=counts[call.group])
        known = latest.get(call.group)
        if known is None or known.state == "done" or known.lingers:
            latest.pop(call.group, None)
            latest[call.group] = call
    return list(_with_queued_marked(latest.values()))


def _of_present_groups(entries: Sequence[RecorderEntry]) -> list[RecorderEntry]:
    """Leaves out the old entries of a group that was made again.

    An aborted group's last call would stay open.
    """
    latest: dict[object, object] = {}
    begun_at: dict[object, int] = {}
    for at, entry in enumerate(entries):
        key, own_id = _group_key(entry), entry.get("pg_id")
        if not entry.get("is_p2p") and latest.setdefault(key, own_id) != own_id:
            latest[key], begun_at[key] = own_id, at
    return [
        entry
        for at, entry in enumerate(entries)
        if at >= begun_at.get(key := _group_key(entry), 0) or entry.get("pg_id") == latest[key]
    ]


def _group_key(entry: RecorderEntry) -> tuple[object, str]:
    """The group's name, and the backend."""
    name = (entry.get("process_group") or [entry.get("pg_id")])[0]
    return name, str(entry.get("profiling_name", "")).partition(":")[0]


def _with_states(
    entries: Sequence[RecorderEntry], status: Mapping[str, Any]
) -> Iterator[tuple[RecorderEntry, bool]]:
    """Yields each entry with whether it is done.

    The old NCCL backend never retires the operations inside a batch. They are done if the entry that closes
    the batch is, or, in a dump of the open entries alone, if their group's counters have passed them.
    """
    closed = {_batch(entry): _is_done(entry) for entry in entries if _name(entry).endswith("coalesced")}
    inside = {_batch(entry) for entry in entries if _name(entry) != "coalesced"}
    for entry in entries:
        if _name(entry) != "coalesced" or _batch(entry) not in inside:
            counters = status.get(str(entry.get("pg_id")))
            yield entry, _is_done(entry) or closed.get(_batch(entry), False) or _is_passed(entry, counters)


def _name(entry: RecorderEntry) -> str:
    return str(entry.get("profiling_name", "")).rpartition(":")[2]


def _number(entry: RecorderEntry) -> int:
    return int(entry.get("collective_seq_id") or entry.get("seq_id") or 0)


def _batch(entry: RecorderEntry) -> tuple[object, ...]:
    return entry.get("pg_id"), _number(entry), entry.get("p2p_seq_id")


def _is_done(entry: RecorderEntry) -> bool:
    return bool(entry.get("retired")) or entry.get("state") == "completed"


def _is_passed(entry: RecorderEntry, counters: Mapping[str, Any] | None) -> bool:
    if not (counters and str(entry.get("profiling_name")).startswith("nccl:")):
        return False
    enqueued, completed = counted(counters)
    number = int(entry.get("p2p_seq_id", 0)) if entry.get("is_p2p") else _number(entry)
    return 0 < completed == enqueued or number <= completed <= enqueued


def _call_of(entry: RecorderEntry, groups: Groups, is_done: bool) -> Call:
    name, *rest = map(str, entry.get("process_group") or [entry.get("pg_id", 0)])
    description, members = groups.get(name) or (described("".join(rest)), "")
    backend = str(entry.get("profiling_name", "")).partition(":")[0]
    group = Group(name, "nccl" if backend.startswith("nccl") else backend, description, members)
    operation, ranks = _name(entry), decode_members(members)
    call = Call(group, _number(entry), operation, "done" if is_done else "open")
    if not entry.get("is_p2p"):
        return call._replace(size=_size(entry)) if _SAME_SIZE.fullmatch(operation) else call
    message = _MESSAGE.fullmatch(operation)
    if not message or max(int(message[2]), int(message[3])) >= len(ranks):  # such as a recv from any rank
        return Call(_messages_of(group), None, operation[:4], call.state)
    own, peer = ranks[int(message[2])], ranks[int(message[3])]
    pair = f"{peer},{own}" if message[1] == RECV else f"{own},{peer}"
    return Call(group._replace(members=pair, is_pair=True), None, message[1], call.state)


def _messages_of(group: Group) -> Group:
    """The group for messages whose other end is not known.

    They are not numbered with the group's collectives.
    """
    return group._replace(backend=f"{group.backend} messages")


def _size(entry: RecorderEntry) -> str:
    sizes, kinds = entry.get("input_sizes"), entry.get("input_dtypes")
    return f"{sum(map(math.prod, sizes))} {kinds[0]}" if sizes and kinds else ""


def _with_queued_marked(calls: Iterable[Call]) -> Iterator[Call]:
    """Marks as `queued` each open call behind another open one.

    Messages that follow each other all stay open.
    """
    begun: list[Call] = []
    for call in calls:
        if call.state == "open" and not call.lingers:
            is_behind = bool(begun) and not all(other.group.is_pair for other in (*begun, call))
            begun.append(call)
            call = call._replace(state="queued") if is_behind else call
        yield call


def counted(counters: Mapping[str, Any]) -> tuple[int, int]:
    """How many operations a group has enqueued, and how many it has completed."""
    return int(counters["last_enqueued_collective"]), int(counters["last_completed_collective"])


def calls_counted(group: Group, counters: Mapping[str, Any], collectives: int) -> list[Call]:
    """Infers a group's calls from the old NCCL backend's counters, which name no operation.

    A counter holds the number of a collective or of a message, whichever came last. `collectives` is how many
    collectives the group has been given, which tells the two apart.
    """
    enqueued, completed = counted(counters)
    if enqueued == completed:
        return [Call(group, collectives, state="done")]
    if enqueued != collectives or completed > enqueued:
        return [Call(_messages_of(group), None, "send or recv")]
    oldest = max(completed, 0) + 1
    return [Call(group, number) for number in sorted({oldest, enqueued})]
