"""Finds what a record says about a failure."""

import logging
import re
import signal
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache

from ..._lines.record import Kind, Record, detail, event_of, kind_of, level_number, make_record
from ..._lines.times import parse_time
from ..._records.tracebacks import CHAINED, EXCEPTION_LINE, FRAME, HEADER, exception_from_text, summary_of
from .signatures import (
    DISTRIBUTED,
    EXCEPTION,
    FATAL_SIGNAL,
    RAISED,
    SIGNATURES,
    SPAWNED,
    UNKNOWN,
    WATCHDOG,
    WORKERS_SIGNAL,
    Role,
    Signature,
)

_CHAINED = re.compile(rf"\n\s*(?:{'|'.join(CHAINED)})")
_ROW = re.compile(
    r"(?:time\s*: (?P<time>\S+)\s+)?(?:host\s*: (?P<host>\S+)\s+)?rank\s*: "
    r"(?P<rank>\d{1,9}) \(local_rank: \d+\)\s+exitcode\s*: "
    r"(?P<code>-?\d{1,4})"
    r"(?P<rest>.*(?:\n(?!\[\d+\]:|-{9}|={9}).*)*)"
)
_SPAWNED = re.compile(r"-- Process (\d{1,9}) terminated with the following error")
_SIGNALS = {
    name: known
    for known in signal.Signals
    for name in (known.name, str(known.value), signal.strsignal(known))
}
_LONGEST = 20_000
_STREAMS = ("stdout", "stderr")


@dataclass(eq=False)
class Clue:
    record: Record
    kind: Kind
    signature: Signature
    line: str
    """The line that fits the signature."""
    rank: int | None
    """Whom it is about, which for a launcher's line is not who wrote it."""
    found: dict[str, str] = field(default_factory=dict)
    source: int = 0
    position: int = 0
    work: float = 0
    """How many lines of its input showed work being done before it."""
    work_after: float = 0
    has_own_time: bool = True
    """If not, its record has the time of the last line before it that had one."""
    is_before_prints: bool = False
    """Whether all the work after it is plain prints, which may have waited in a buffer."""
    was_outlived: bool = False
    """Whether the input shows that the job lived through it."""
    was_survived: bool = False
    """Whether the job had gone on working after the same message before."""
    is_result: bool = False
    """Whether it came of a signal that was sent to end the job."""
    worked_on_for: float = 0
    """Seconds from it to its input's last line of work. Negative if that came earlier."""
    lines_before: list[Record] = field(default_factory=list)
    errors_before: list[Record] = field(default_factory=list)
    """For a launcher's line: what the program wrote just before, and the unusual errors close before."""
    lines_after: list[Record] = field(default_factory=list)
    """For a traceback: the records that follow it."""

    @property
    def role(self) -> Role | None:
        return self.signature.role

    @property
    def name(self) -> str:
        return self.signature.name

    @property
    def cause(self) -> str:
        return self.signature.cause

    @property
    def proves_hardware(self) -> bool:
        return self.signature.proves_hardware

    @property
    def time(self) -> str | None:
        return self.record["time"] if self.has_own_time and type(self.record["time"]) is str else None

    def precedes(self, other: "Clue") -> bool:
        """In the same input. Two inputs have no order that can be trusted."""
        return self.source == other.source and self.position < other.position

    @property
    def absent(self) -> list[int]:
        """The ranks that it says did not come."""
        return list(map(int, re.findall(r"\d{1,9}", self.found.get("absent", ""))))

    @property
    def code(self) -> int | None:
        """As `subprocess` gives it: negative for a signal."""
        if named := self.found.get("signal"):
            number = _SIGNALS.get(named.strip())
            return -number if number else None
        return int(self.found["code"]) if "code" in self.found else None


@cache
def _any_of(kind: Kind) -> re.Pattern[str]:
    patterns = (f"(?:{signature.pattern})" for signature in SIGNATURES if kind in signature.kinds)
    return re.compile(re.sub(r"\(\?P<\w+>", "(?:", "|".join(patterns)) or "(?!)")


def may_be_clue(record: Record, kind: Kind) -> bool:
    """Records that differ only in numbers get the same answer."""
    level = level_number(record["level"])
    if level >= logging.ERROR or kind in (Kind.STACK, Kind.COLLECTIVES):
        return True
    is_printed = kind is Kind.LOG and record["logger"] in _STREAMS
    is_routine = level < logging.WARNING if is_printed or kind in (Kind.NCCL, Kind.C10) else kind is Kind.LOG
    return not is_routine and bool(_any_of(kind).search(record["message"][:2000]))


def clues_in(record: Record) -> Iterator[Clue]:
    kind, rank = kind_of(record), record["rank"]
    if kind is Kind.STACK:
        yield Clue(record, kind, _of_stack(record), record["message"], rank)
        return
    if kind is Kind.LOG and record["logger"] in _STREAMS and HEADER in record["message"]:
        exception = record["exception"] = exception_from_text(record["message"])
        record["message"] = summary_of(exception)
    signature, line, found = _match(record, kind)
    if signature.has_table and (rows := list(_ROW.finditer(detail(record)))):
        for row in (rows[-1], *rows[:-1]):  # the first that it saw fail comes last
            yield from _row(record, signature, row)
        return
    if spawned := _SPAWNED.search(detail(record)):
        rank = int(spawned[1])
        yield Clue(record, kind, SPAWNED, spawned[0], rank, {"code": "1"})
    elif signature.role in (Role.EXIT, Role.OUTSIDE, Role.START):
        rank = int(found["rank"]) if "rank" in found else None
    if signature is not UNKNOWN or level_number(record["level"]) >= logging.ERROR or kind is Kind.COLLECTIVES:
        yield Clue(record, kind, signature, line, rank, found)


def _of_stack(record: Record) -> Signature:
    if level_number(record["level"]) < logging.CRITICAL:
        return UNKNOWN
    if " in _worker_loop" in detail(record):
        return WORKERS_SIGNAL
    # NCCL's watchdog and gloo abort from a thread that runs no Python.
    is_native = record["message"].endswith("Aborted") and "Current thread 0x" not in detail(record)
    return WATCHDOG if is_native else FATAL_SIGNAL


def _row(table: Record, signature: Signature, row: re.Match[str]) -> Iterator[Clue]:
    """A rank in torchrun's table. One that used `@record` has its traceback there."""
    rank, rest = int(row["rank"]), row["rest"]
    said = re.search(r"Signal \d+ .*", rest)
    line = f"rank {rank}: exitcode {row['code']}" + (f": {said[0]}" if said else "")
    found = {name: row[name] for name in ("host", "code") if row[name]}
    own_time = parse_time(row["time"] or "", local=True)
    yield Clue(
        {**table, "time": own_time or table["time"]},
        Kind.LAUNCHER,
        signature,
        line,
        rank,
        found,
    )
    if HEADER in rest:
        exception = exception_from_text(rest[rest.index(HEADER) :].replace("\n  ", "\n"))
        own = make_record(
            "traceback",
            "ERROR",
            summary_of(exception),
            time=own_time or table["time"],
            rank=rank,
            host=row["host"],
            exception=exception,
        )
        yield from clues_in({**own, "distlog": {"kind": Kind.TRACEBACK.value, "fate": "uncaught"}})


def _match(record: Record, kind: Kind) -> tuple[Signature, str, dict[str, str]]:
    """The first exception of a chain decides whether it is a symptom, whatever the program wrapped it in."""
    first, *later = _CHAINED.split(detail(record))
    exception = record.get("exception")
    named = f"{exception.get('type')}: {exception.get('message')}" if isinstance(exception, dict) else ""
    whole = "\n".join(filter(None, [record["message"][:_LONGEST], _without_frames(detail(record)) or named]))
    origin = _without_frames(first) if later else whole
    files = " ".join(file for file, _, _ in FRAME.findall(first)[-2:])
    context = f"{origin} {record['logger']} {record['caller']} {files}"
    if not (hit := _first_fit(kind, origin, whole, bool(DISTRIBUTED.search(context)))):
        return EXCEPTION if kind in RAISED else UNKNOWN, record["message"], {}
    signature, match = hit
    line = match.string[match.string.rfind("\n", 0, match.start()) + 1 :].partition("\n")[0]
    return (
        signature,
        line.strip(),
        {name.rstrip("_"): part for name, part in match.groupdict().items() if part},
    )


@lru_cache(256)
def _first_fit(
    kind: Kind, origin: str, whole: str, is_distributed: bool
) -> tuple[Signature, re.Match[str]] | None:
    """`origin` is the first exception of a chain. Most ranks of a job have the same text."""
    hits = [
        (signature, match)
        for signature in SIGNATURES
        if kind in signature.kinds and (is_distributed or not signature.in_distributed)
        if (match := re.search(signature.pattern, origin if signature.role is Role.SYMPTOM else whole))
    ]
    # What a launcher or Ctrl-C says beats what the text happens to quote.
    quoting = [hit for hit in hits if hit[0].role is Role.OUTSIDE or hit[0].quotes_others]
    return next(iter(quoting or hits), None)


def _without_frames(text: str) -> str:
    """A line of source, such as `raise TimeoutError`, is no statement about what happened."""
    lines = (
        line for line in text.splitlines() if not line.startswith((" ", "frame #", "│")) or "what():" in line
    )
    return "\n".join(line[:2000] for line in lines if HEADER not in line)[-_LONGEST:]


def exception_lines(record: Record) -> list[str]:
    """Of each exception in a chain, and of those that a worker's traceback brought along."""
    return list(dict.fromkeys(line for line in detail(record).splitlines() if EXCEPTION_LINE.match(line)))


def is_fatal(clue: Clue) -> bool:
    """Whether it shows that its process ended badly, as far as the record and what follows it tell."""
    if clue.was_outlived or clue.is_result:
        return False
    if clue.kind is Kind.CRASH:
        return clue.record["role"] in ("main", "launcher") and "thread" not in event_of(clue.record)
    if clue.kind is Kind.LAUNCHER:
        return clue.role in (Role.EXIT, Role.OUTSIDE)
    if clue.kind is Kind.TRACEBACK:
        return _is_fatal_traceback(clue)
    if clue.kind in (Kind.ABORT, Kind.STACK):
        return clue.signature is not UNKNOWN and clue.signature is not WORKERS_SIGNAL
    if clue.kind is Kind.NCCL:
        return clue.signature.ends and clue.work_after < 3
    if clue.kind in (Kind.C10, Kind.TEXT) and clue.signature is not UNKNOWN:
        level = level_number(clue.record["level"])
        # torch tries a connection again, and a program may catch Ctrl-C.
        is_last_word = (level >= logging.ERROR or clue.role is Role.OUTSIDE) and clue.work_after < 1
        return is_last_word or (clue.signature.ends and level != logging.WARNING) or level >= logging.CRITICAL
    return False


def _is_fatal_traceback(clue: Clue) -> bool:
    fate, is_known = event_of(clue.record).get("fate"), clue.signature is not EXCEPTION
    if fate == "uncaught" or (fate == "unknown" and clue.role is Role.EXIT):
        return True
    room = 3 if clue.role is Role.SYMPTOM else 1  # a process group does not recover
    is_last = clue.work_after < room and not clue.was_survived
    # Ray puts a worker's pid before its lines, and its driver raises again what really ended a task.
    if fate == "announced":  # as by a server, whose scheduler logs the exception that ends it
        return is_last
    if is_known:
        return is_last and fate in ("child", "unknown", "caught")
    return is_last and fate in ("child", "unknown") and clue.record["pid"] is None
