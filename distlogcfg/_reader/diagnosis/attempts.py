"""Sorts processes into attempts, by their start records.

An attempt's number is not enough: agents can disagree on it, and a run id can recur. The report covers the
last attempt, so a restart that never happened would hide a failure. In doubt, processes belong to one
attempt.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from ..._common.parsed_record import Kind, Record, event_of
from ..._common.times import seconds_of
from .endings import NEVER
from .match import Evidence
from .non_ranks import non_ranks
from .parents import CommandEnd, RecordedExit, command_end, recorded_exits
from .processes import Process
from .scan import Scan

_UNUSUAL_GAP, _SHORTEST_SILENCE = 20, 2.0
"""A job has fallen silent after so many of its usual gaps between records, but not before so many seconds."""
_SILENCE_WITHOUT_GAPS = 300.0


@dataclass(frozen=True)
class Attempt:
    """One start of the job, with its processes and all that is known of their endings."""

    ranks: Mapping[int, Process]
    others: Sequence[Process] = ()
    """The processes that are not ranks, and any that had the same rank as one in `ranks`."""
    evidence: Sequence[Evidence] = ()
    """In the order in which it was read."""
    world_size: int | None = None

    # What parents recorded.
    exits: Mapping[Process, RecordedExit] = field(default_factory=dict)
    """How each process ended, by the record of its parent."""
    exits_without_file: Mapping[int, RecordedExit] = field(default_factory=dict)
    """By rank, for those that ended before they had written anything."""
    commands: Sequence[CommandEnd] = ()
    parents_records: Sequence[Record] = ()

    # What the input as a whole is like, as `Scan` explains them.
    has_files: bool = False
    is_filtered: bool = False
    has_torch_launcher: bool = False
    consoles: Sequence[str] = ()
    """The files of the job's console that were read in addition to the inputs."""

    @property
    def processes(self) -> list[Process]:
        return [*self.ranks.values(), *self.others]

    @cached_property
    def first(self) -> str:
        """The time of the ranks' first record."""
        return min((process.first for process in self.ranks.values() if process.first), default="")

    @cached_property
    def last(self) -> str:
        """The time of any process's last record."""
        return max((process.last for process in self.processes), default="")

    def evidence_of(self, process: Process) -> list[Evidence]:
        """What that process wrote in this attempt."""
        return [evidence for evidence in process.evidence if evidence in self._own]

    @cached_property
    def _own(self) -> frozenset[Evidence]:
        return frozenset(self.evidence)

    def had_fallen_silent(self, ranks: Sequence[int], time: str) -> bool:
        """Whether by that time these ranks had said nothing for far longer than usual."""
        last_records = (
            self.ranks[rank].last_record or self.ranks[rank].start for rank in ranks if rank in self.ranks
        )
        last = max((record["time"] or "" for record in last_records if record), default="")
        if not last or time == NEVER:
            return False
        pairs = (process.usual_gap for process in self.ranks.values())
        gaps = [seconds_of(pair[1]) - seconds_of(pair[0]) for pair in pairs if pair and all(pair)]
        longest_gap = max(_UNUSUAL_GAP * max(gaps), _SHORTEST_SILENCE) if gaps else _SILENCE_WITHOUT_GAPS
        return seconds_of(time) - seconds_of(last) > longest_gap


def attempts_of(scan: Scan) -> list[Attempt]:
    """A scan's attempts, in order. There is always at least one."""
    others = non_ranks(scan.processes)
    candidates = [process for process in scan.processes if process not in others]
    candidates.sort(key=lambda process: (process.first, process.attempt))
    groups = _by_start_count(candidates) or _by_time(candidates)
    firsts = [min((process.first for process in group if process.first), default="") for group in groups]

    def number_at(time: str) -> int:
        """The attempt that was under way at that time. With no time, the last."""
        return max((number for number, first in enumerate(firsts) if not time or first <= time), default=0)

    others_in: dict[int, list[Process]] = defaultdict(list)
    evidence_in: dict[int, list[Evidence]] = defaultdict(list)
    for process, alive in others.items():
        last = number_at(alive)
        others_in[last].append(process)
        for evidence in process.evidence:  # a parent that tries again logs in several attempts
            evidence_in[min(number_at(evidence.place.time), last) if process.has_main else last].append(
                evidence
            )
    records_in: dict[int, list[Record]] = defaultdict(list)
    for record in sorted(scan.parents_records, key=lambda record: record["time"]):
        records_in[number_at(record["time"])].append(record)

    exits = _exits_by_process(scan.parents_records, scan.processes)
    return [
        _with_parents(
            _attempt(scan, group, others_in[number], evidence_in[number]), records_in[number], exits
        )
        for number, group in enumerate(groups)
    ]


def _attempt(scan: Scan, group: list[Process], others: list[Process], of_others: list[Evidence]) -> Attempt:
    ranks = {rank: max(candidates, key=_severity) for rank, candidates in sorted(_by_rank(group).items())}
    representatives = set(ranks.values())
    evidence = [*of_others, *(evidence for process in group for evidence in process.evidence)]
    evidence.sort(key=lambda evidence: evidence.place.position)
    world_size = max((process.world_size or 0 for process in ranks.values()), default=0)
    highest = max((*ranks, *(line.rank or 0 for line in evidence)), default=0)
    if not world_size and (scan.stated_world_size or 0) > highest:
        world_size = scan.stated_world_size or 0
    return Attempt(
        ranks,
        [*(process for process in group if process not in representatives), *others],
        evidence,
        world_size or None,
        has_files=scan.has_files,
        is_filtered=scan.is_filtered,
        has_torch_launcher=scan.has_torch_launcher,
    )


def _severity(process: Process) -> tuple[bool, bool, bool, str]:
    """Orders processes by how badly they ended. Of several with one rank, the worst counts as the rank."""
    has_crashed = any(evidence.kind is Kind.CRASH for evidence in process.evidence)
    end = event_of(process.end or {})
    return has_crashed, not end, bool(end.get("code") or end.get("code_unknown")), process.last


def _exits_by_process(records: Sequence[Record], processes: Sequence[Process]) -> dict[Process, RecordedExit]:
    by_pid: dict[object, list[Process]] = defaultdict(list)
    by_rank: dict[object, list[Process]] = defaultdict(list)
    for process in sorted(processes, key=lambda process: process.first) if records else ():
        if process.start:
            by_pid[process.host, process.pid].append(process)
            by_rank[process.host, process.rank].append(process)
    exits: dict[Process, RecordedExit] = {}
    for record in sorted(records, key=lambda record: record["time"]):
        for exit in recorded_exits(record):
            same_pid = by_pid[record["host"], exit.pid]
            begun = [process for process in same_pid if process.first <= record["time"]]
            if exit.asked_at and not begun:  # it opened its file between the request and the signal
                begun = same_pid[:1]
            if (
                not same_pid and exit.rank is not None
            ):  # under `--no-python` the child may be the rank's shell
                begun = [
                    process
                    for process in by_rank[record["host"], exit.rank]
                    if process.first <= record["time"]
                ]
            if begun:
                exits.setdefault(begun[-1], exit)
    return exits


def _with_parents(attempt: Attempt, records: list[Record], exits: dict[Process, RecordedExit]) -> Attempt:
    """Adds what parents recorded. `records` are their records from the time of this attempt."""
    without_file = {
        exit.rank: exit
        for record in records
        for exit in recorded_exits(record)
        if exit.rank is not None and exit.rank not in attempt.ranks
    }
    commands = list(filter(None, map(command_end, records)))
    return replace(
        attempt, exits=exits, exits_without_file=without_file, commands=commands, parents_records=records
    )


def _by_rank(processes: list[Process]) -> dict[int, list[Process]]:
    found = defaultdict(list)
    for process in processes:
        assert process.rank is not None
        found[process.rank].append(process)
    return found


def _restarts(process: Process, earlier: Process) -> bool:
    """Whether a process is a restart of an earlier one with the same rank."""
    return process.attempt != earlier.attempt or (
        process.start is not None and process.first > earlier.last_own
    )


def _by_start_count(processes: list[Process]) -> list[list[Process]]:
    """Groups each rank's nth start into the nth attempt, if all ranks started equally often.

    Otherwise it returns nothing.

    That way no two hosts' clocks have to be compared.
    """
    histories = _by_rank(processes).values()
    numbers = defaultdict(set)
    for history in histories:
        numbers[history[-1].host].add(history[-1].attempt)
    if len({len(history) for history in histories}) != 1 or any(len(found) > 1 for found in numbers.values()):
        return []  # a host has one agent, which agrees with itself
    rows = [list(row) for row in zip(*histories, strict=True)]
    return rows if all(_is_restart(earlier, row) for earlier, row in pairwise(rows)) else []


def _is_restart(earlier: list[Process], later: list[Process]) -> bool:
    """Whether the later processes are a new attempt.

    One sure restart is enough, since a lost node's ranks may linger.
    """
    again = [(old, new) for old, new in zip(earlier, later, strict=True) if _restarts(new, old)]
    return len(again) == len(later) or any(
        old.attempt != new.attempt or old.host == new.host for old, new in again
    )


def _by_time(processes: list[Process]) -> list[list[Process]]:
    """Groups the processes into attempts by their times.

    An attempt begins when a rank starts again, or when one with a higher attempt number starts after all have
    ended.
    """
    groups: list[list[Process]] = [[]]
    # For each rank of the latest group, its process that wrote last.
    holders: dict[int | None, Process] = {}
    number, last = 0, ""
    for process in processes:
        holder = holders.get(process.rank)
        if (holder and _restarts(process, holder)) or (
            last and process.attempt > number and process.first > last
        ):
            groups.append([])
            holders = {}
        groups[-1].append(process)
        holders[process.rank] = max(
            holders.get(process.rank, process), process, key=lambda process: process.last_own
        )
        number, last = max(number, process.attempt), max(last, process.last)
    for earlier, group in pairwise(groups):  # some ranks may have been started again while the rest went on
        started, size = {process.rank for process in group}, max(process.world_size or 0 for process in group)
        latest = {
            process.rank: process
            for process in earlier
            if process.rank not in started and (process.rank or 0) < size
        }
        group += [process for process in latest.values() if process.last_own > group[0].first]
    return groups
