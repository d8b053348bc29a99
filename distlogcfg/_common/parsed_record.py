"""A record as the reader holds it: a dict with at least our keys, each of the right type."""

import logging
import re
from enum import Enum
from functools import lru_cache
from typing import Any

from .levels import parse_level
from .stack_frames import Frame
from .times import TIME, parse_time
from .tracebacks import FRAME, HEADER

Record = dict[str, Any]

TYPES: dict[str, type] = {
    "time": str,
    "level": str,
    "rank": int,
    "local_rank": int,
    "world_size": int,
    "host": str,
    "pid": int,
    "role": str,
    "worker": int,
    "logger": str,
    "caller": str,
    "message": str,
}
"""All but `logger` and `message` may also be None."""

LEVEL_OF_LETTER = {
    "V": "DEBUG",
    "D": "DEBUG",
    "I": "INFO",
    "W": "WARNING",
    "E": "ERROR",
    "C": "CRITICAL",
    "F": "CRITICAL",
}
"""As glog, torch and NeMo shorten them."""

_WHOLE = re.compile(r"([0-9]{1,18})(?:\.0)?")


class Kind(str, Enum):
    """What wrote a record, as the form of its line shows.

    A logger's name proves nothing, since a program chooses it.
    """

    LOG = "log"
    """A program's own record or print."""
    TEXT = "text"
    """A line of no known form."""
    PROGRESS = "progress"
    TRACEBACK = "traceback"
    CRASH = "crash"
    """Our record of an exception that nobody caught."""
    EVENT = "event"
    """Any other record of ours."""
    ABORT = "abort"
    STACK = "stack"
    FRAME = "frame"
    """A stray piece of a stack."""
    NCCL = "nccl"
    C10 = "c10"
    LAUNCHER = "launcher"
    COLLECTIVES = "collectives"


_EMPTY = dict.fromkeys(TYPES)
_KINDS = {kind.value: kind for kind in Kind}
_MARKS = {kind: {"kind": kind.value} for kind in Kind}
_LAUNCHER_CODE = re.compile(
    r"torch[./]distributed[./](?:elastic|run\b|launch)|(?:^|/)launch\.py:|^api\.py:|\.strategies\.launchers\."
    r"|torch[./]multiprocessing[./]spawn"
    r"|^raylet$|(?:^|/)(?:multiproc_executor|multiproc_worker_utils|tune_controller|core_client)\.py:"
)
"""The loggers and source files of torch, DeepSpeed, Lightning, Ray and vLLM that watch over processes."""
_OTHER_NAMES = {
    "message": ("event", "msg"),
    "level": ("levelname", "severity", "log.level"),
    "logger": ("name", "log.logger"),
    "time": ("timestamp", "@timestamp", "asctime"),
}
"""What other programs' JSON calls our fields."""


def make_record(
    logger: str, level: str | None, message: str, kind: Kind | None = None, **fields: Any
) -> Record:
    record = {**_EMPTY, "level": level, "logger": logger, "message": message, **fields}
    if kind:
        record["distlog"] = _MARKS[kind]
    return record


def kind_of(record: Record) -> Kind:
    event = event_of(record)
    if event.get("event") == "crash":
        return Kind.CRASH
    if kind := _KINDS.get(str(event.get("kind"))):
        return kind
    if event.get("event") not in (None, "last_words"):
        return Kind.EVENT
    if record["role"] == "launcher" or _is_launcher_code(record["logger"], record["caller"], record["role"]):
        return Kind.LAUNCHER
    return Kind.TEXT if record["level"] is None else Kind.LOG


@lru_cache(4096)
def _is_launcher_code(logger: str, caller: str | None, role: str | None) -> bool:
    """Whether a record comes from code that watches over processes.

    In a rank that is only Lightning's, whose rank 0 starts the others.
    """
    if role:
        return ".strategies.launchers." in logger
    return bool(_LAUNCHER_CODE.search(logger) or _LAUNCHER_CODE.search(caller or ""))


def has_message(data: Record) -> bool:
    return any(isinstance(data.get(key), str) for key in ("message", *_OTHER_NAMES["message"]))


def normalise(data: Record) -> Record:
    """Makes a record of any JSON object with a message. A value of the wrong type is kept as `extra_KEY`."""
    record = make_record("unknown", None, "")
    if "role" not in data:
        names = {other: key for key, others in _OTHER_NAMES.items() for other in others if key not in data}
        data = {names.get(key, key): value for key, value in data.items()}
        if isinstance(data.get("level"), str):
            data["level"] = data["level"].upper()
    for key, value in data.items():
        if key == "time" and isinstance(value, str):
            parsed = value if TIME.fullmatch(value) else parse_time(value)
            record[key if parsed else "extra_time"] = parsed or value
        elif key not in TYPES or type(value) is TYPES[key]:
            record[key] = value
        elif TYPES[key] is int and (whole := _WHOLE.fullmatch(str(value))):
            record[key] = int(whole[1])  # as a table tool exports a column that has nulls
        elif value is not None:
            record[f"extra_{key}"] = value
    return {key: record[key] for key in (*data, *record) if key in record} if "role" in data else record


@lru_cache(256)
def level_number(level: str | None) -> int:
    """A level's number. A line without a known level counts as INFO."""
    try:
        return parse_level(str(level).removeprefix("Level "))
    except ValueError:
        return logging.INFO


def is_own_record(record: Record) -> bool:
    """Whether distlogcfg wrote it. A record that was parsed from any other line has no role."""
    return bool(record["role"])


def event_of(record: Record) -> Record:
    event = record.get("distlog")
    return event if isinstance(event, dict) else {}


def detail(record: Record) -> str:
    """The record's traceback, or else its stack."""
    exception = record.get("exception")
    return str((exception.get("traceback") if isinstance(exception, dict) else record.get("stack")) or "")


def frames(record: Record) -> list[Frame]:
    """The frames of a record's traceback or stack dump, innermost first.

    Of several threads, the current one or else the main.
    """
    text = detail(record)
    if "(most recent call first):" not in text or HEADER in text:
        return FRAME.findall(text.rpartition(HEADER)[2])[::-1]
    threads = [
        thread for thread in re.split(r"(?m)^(?=\S.*most recent call first)", text) if FRAME.search(thread)
    ]
    return (
        FRAME.findall(next((thread for thread in threads if thread.startswith("Current")), threads[-1]))
        if threads
        else []
    )
