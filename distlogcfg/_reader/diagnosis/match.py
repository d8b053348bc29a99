"""Matches a record with the signatures: a record goes in, and `Evidence` comes out."""

from __future__ import annotations

import logging
import re
import signal
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import NamedTuple

from ..._common.parsed_record import Kind, Record, detail, event_of, kind_of, level_number, make_record
from ..._common.times import parse_time
from ..._common.tracebacks import (
    CHAINED,
    EXCEPTION_LINE,
    FRAME,
    HEADER,
    exception_from_text,
    summary_of,
    without_frames,
)
from ..._records.follow_ons import DISTRIBUTED
from .causes import Cause
from .inputs import Place
from .launcher_signatures import LAUNCHER_SIGNATURES, SPAWNED
from .signatures import (
    BUG,
    EXCEPTION,
    FATAL_SIGNAL,
    NATIVE_ABORT,
    RAISED,
    SIGNATURES,
    UNKNOWN,
    WORKERS_SIGNAL,
    Blame,
    Role,
    Signature,
)

ALL_SIGNATURES = (*SIGNATURES, *LAUNCHER_SIGNATURES)
STREAMS = ("stdout", "stderr")
"""The loggers of a program's prints."""
_CHAINED = re.compile(rf"\n\s*(?:{'|'.join(CHAINED)})")
_ROW = re.compile(
    r"(?:time\s*: (?P<time>\S+)\s+)?(?:host\s*: (?P<host>\S+)\s+)?rank\s*: "
    r"(?P<rank>\d{1,9}) \(local_rank: \d+\)\s+exitcode\s*: "
    r"(?P<code>-?\d{1,4})(?: \(pid: (?P<pid>\d+))?"
    r"(?P<rest>.*(?:\n(?!\[\d+\]:|-{9}|={9}).*)*)"
)
_SPAWNED = re.compile(r"-- Process (\d{1,9}) terminated with the following error")
_SIGNALS = {
    name: known
    for known in signal.Signals
    for name in (known.name, str(known.value), signal.strsignal(known))
}
_LONGEST = 20_000


@dataclass(frozen=True, eq=False)
class Evidence:
    """A record that may tell how a process ended."""

    record: Record
    place: Place
    kind: Kind
    signature: Signature
    line: str
    """The line that fits the signature."""
    rank: int | None
    """The rank that it is about. For a launcher's line that is not the writer."""
    found: Mapping[str, str] = field(default_factory=dict)
    """What the pattern's named groups matched."""
    ends: bool = False
    """Whether its words show that the process is ending."""
    lines_before: tuple[Record, ...] = ()
    errors_before: tuple[Record, ...] = ()
    """For a launcher's line: what the program wrote just before, and the unusual errors close before."""
    lines_after: tuple[Record, ...] = ()
    """For a traceback: the records that follow it."""

    @property
    def role(self) -> Role | None:
        return self.signature.role

    @property
    def cause(self) -> Cause:
        return self.signature.cause

    @property
    def message(self) -> str:
        return str(self.record["message"])

    @property
    def level(self) -> int:
        return level_number(self.record["level"])

    @property
    def time(self) -> str | None:
        """The record's own time, if it has one."""
        time: str | None = self.record["time"]
        return time

    @property
    def fate(self) -> str | None:
        """For a traceback on a console: what its form says became of the exception."""
        return event_of(self.record).get("fate")

    @property
    def is_child_crash(self) -> bool:
        """Whether it is the crash of a thread, a worker or a child. That leaves the rank running."""
        if self.kind is not Kind.CRASH:
            return self.signature is WORKERS_SIGNAL
        return self.record["role"] not in ("main", "launcher") or "thread" in event_of(self.record)

    @property
    def blame(self) -> Blame:
        """What the error proves.

        An exception is the program's mistake only if every exception in its chain is.
        """
        if self.cause is not Cause.EXCEPTION or self.kind not in RAISED:
            return self.signature.blame
        raised = [self.message.removeprefix("uncaught "), *exception_lines(self.record)]
        return Blame.PROGRAM if all(map(BUG.match, raised)) else Blame.UNKNOWN

    @property
    def absent(self) -> list[int]:
        """The ranks that it says did not come."""
        return list(map(int, re.findall(r"\d{1,9}", self.found.get("absent", ""))))

    @property
    def code(self) -> int | None:
        """The exit code that it states. As from `subprocess`, a signal's is negative."""
        if named := self.found.get("signal"):
            number = _SIGNALS.get(named.strip())
            return -number if number else None
        return int(self.found["code"]) if "code" in self.found else None


def may_be_evidence(record: Record, kind: Kind) -> bool:
    """A quick first test of whether a record can match a signature. Its numbers make no difference."""
    level = level_number(record["level"])
    if level >= logging.ERROR or kind in (Kind.STACK, Kind.COLLECTIVES):
        return True
    is_printed = kind is Kind.LOG and record["logger"] in STREAMS
    is_routine = level < logging.WARNING if is_printed or kind in (Kind.NCCL, Kind.C10) else kind is Kind.LOG
    return not is_routine and bool(_any_of(kind).search(record["message"][:2000]))


@cache
def _any_of(kind: Kind) -> re.Pattern[str]:
    patterns = (f"(?:{signature.pattern})" for signature in ALL_SIGNATURES if kind in signature.kinds)
    return re.compile(re.sub(r"\(\?P<\w+>", "(?:", "|".join(patterns)) or "(?!)")


def evidence_in(record: Record, place: Place) -> Iterator[Evidence]:
    """Yields the evidence in a record.

    Most have one piece or none, and torchrun's table one for each rank.
    """
    kind, rank = kind_of(record), record["rank"]
    if kind is Kind.STACK:
        # Python aborts after a fatal error that is no signal.
        name = record["message"].removeprefix("Fatal Python error: ").replace("Floating-", "Floating ")
        signature = _signature_of_stack(record)
        found = {} if signature is UNKNOWN else {"signal": name if name in _SIGNALS else "SIGABRT"}
        yield Evidence(record, place, kind, signature, record["message"], rank, found)
        return
    signature, line, found, ends = _match(record, kind)
    if signature.has_table and (rows := list(_ROW.finditer(detail(record)))):
        for row in (rows[-1], *rows[:-1]):  # the first that it saw fail comes last
            yield from _in_row(record, place, signature, row)
        return
    if spawned := _SPAWNED.search(detail(record)):
        rank = int(spawned[1])
        yield Evidence(record, place, kind, SPAWNED, spawned[0], rank, {"code": "1"})
    elif signature.role not in (Role.CAUSE, Role.SYMPTOM, None):
        rank = int(found["rank"]) if "rank" in found else None
    if signature is not UNKNOWN or level_number(record["level"]) >= logging.ERROR or kind is Kind.COLLECTIVES:
        yield Evidence(record, place, kind, signature, line, rank, found, ends)


def _signature_of_stack(record: Record) -> Signature:
    if level_number(record["level"]) < logging.CRITICAL:
        return UNKNOWN
    if " in _worker_loop" in detail(record):
        return WORKERS_SIGNAL
    is_in_python = "Current thread 0x" in detail(record)
    return NATIVE_ABORT if record["message"].endswith("Aborted") and not is_in_python else FATAL_SIGNAL


def _in_row(table: Record, place: Place, signature: Signature, row: re.Match[str]) -> Iterator[Evidence]:
    """The evidence in one rank's row of torchrun's table.

    A rank that used `@record` has its traceback there.
    """
    rank, rest = int(row["rank"]), row["rest"]
    said = re.search(r"Signal \d+ .*", rest)
    line = f"rank {rank}: exitcode {row['code']}" + (f": {said[0]}" if said else "")
    found = {name: row[name] for name in ("host", "code", "pid") if row[name]}
    time = parse_time(row["time"] or "", local=True) or table["time"]
    place = place._replace(time=time or place.time)
    yield Evidence({**table, "time": time}, place, Kind.LAUNCHER, signature, line, rank, found)
    if HEADER in rest:
        exception = exception_from_text(rest[rest.index(HEADER) :].replace("\n  ", "\n"))
        own = make_record("traceback", "ERROR", summary_of(exception), exception=exception)
        own.update(time=time, rank=rank, host=row["host"])
        yield from evidence_in({**own, "distlog": {"kind": Kind.TRACEBACK.value, "fate": "uncaught"}}, place)


class _Match(NamedTuple):
    signature: Signature
    line: str
    found: dict[str, str]
    ends: bool
    """Whether any signature that fits shows that the process is ending.

    The watchdog's last line also fits the error that it met.
    """


def _match(record: Record, kind: Kind) -> _Match:
    """Finds a record's signature.

    The first exception of a chain decides whether it is a symptom, whatever the program wrapped it in.
    """
    first, *later = _CHAINED.split(detail(record))
    exception = record.get("exception")
    named = f"{exception.get('type')}: {exception.get('message')}" if isinstance(exception, dict) else ""
    whole = "\n".join(filter(None, [record["message"][:_LONGEST], without_frames(detail(record)) or named]))
    origin = without_frames(first) if later else whole
    files = " ".join(file for file, _, _ in FRAME.findall(first)[-2:])
    context = f"{origin} {record['logger']} {record['caller']} {files}"
    match = _best_fit(kind, origin, whole, bool(re.search(DISTRIBUTED, context)))
    return match or _Match(EXCEPTION if kind in RAISED else UNKNOWN, record["message"], {}, ends=False)


@lru_cache(256)
def _best_fit(kind: Kind, origin: str, whole: str, is_distributed: bool) -> _Match | None:
    """The signature that fits a text best.

    `origin` is the first exception of a chain. Most ranks have the same text, so it is cached.
    """
    fits = {
        signature: match
        for signature in ALL_SIGNATURES
        if kind in signature.kinds and (is_distributed or not signature.in_distributed)
        if (match := re.search(signature.pattern, origin if signature.role is Role.SYMPTOM else whole))
    }
    if not fits:
        return None
    # What a launcher or Ctrl-C says beats what the text happens to quote.
    quoting = (signature for signature in fits if signature.role is Role.OUTSIDE or signature.quotes_others)
    best = next(quoting, next(iter(fits)))
    text, start = fits[best].string, fits[best].start()
    line = text[text.rfind("\n", 0, start) + 1 :].partition("\n")[0]
    found = {name.rstrip("_"): part for name, part in fits[best].groupdict().items() if part}
    return _Match(best, line.strip(), found, ends=any(signature.ends for signature in fits))


def exception_lines(record: Record) -> list[str]:
    """The line of each exception in a chain, and of those that a worker's traceback brought along."""
    return list(dict.fromkeys(line for line in detail(record).splitlines() if EXCEPTION_LINE.match(line)))
