"""The lines of NCCL, gloo and torch, whose Python side writes in the style of its C++ side."""

import re

from ..parsed_record import LEVEL_OF_LETTER, Kind, Record, make_record
from ..times import parse_time, with_year

_NCCL_LEVELS = {
    "WARN": "WARNING",
    "ATTN": "WARNING",
    "INFO": "INFO",
    "DIAG": "INFO",
    "CALL": "DEBUG",
    "TRACE": "DEBUG",
}
_CLOCK = r"(?P<month>\d{1,2})(?P<day>\d\d) (?P<clock>\d\d:\d\d:\d\d(?:\.\d+)?)"
NCCL = re.compile(
    r"(?:\[(?P<time>[^\]]{1,60})\] ?)?(?P<host>[\w.-]{1,255}):(?P<pid>\d{1,10})(?::\d+)? "
    r"(?:\[(?P<device>-?\d{1,10})\] )?(?:[\d.]+ )?(?:(?P<caller>\S{1,200}:\d+) (?:\(\S+\) )?)?"
    r"NCCL (?P<kind>INFO|WARN|ATTN|DIAG|CALL|TRACE) ?(?P<text>.*)"
)
C10 = re.compile(rf"\[(?P<letter>[IWEF])(?:{_CLOCK})? (?P<caller>[^\s\]]+:\d+)\] ?(?P<text>.*)")
GLOG = re.compile(
    rf"(?P<letter>[VDIWECF]){_CLOCK} +(?P<pid>\d{{1,18}}) (?P<caller>[^\s\]]+:\d+)\] ?"
    r"(?P<text>(?:\[[\d/_]+\] )?(?:\[__(?P<artifact>\w+)\])?.*)"
)
_DEFAULT_GROUPS_RANK = re.compile(r"\[(?:PG (?:ID )?0 [^\]]*)?Rank (\d{1,9})\]")
FRAME = (
    r"(?P<text>(?:frame #\d+: |Exception raised from |<omitting python frames>|\[[\w.-]+:\d+\] \[ ?\d+\] ).*)"
)


def read_nccl(match: re.Match[str], near: str | None) -> Record:
    """Reads a line of NCCL's. Its number in brackets is a CUDA device, and not the rank."""
    record = make_record(
        "nccl", _NCCL_LEVELS[match["kind"]], match["text"], Kind.NCCL, caller=match["caller"]
    )
    record.update(
        time=match["time"] and parse_time(match["time"], local=True),
        host=match["host"],
        pid=int(match["pid"]),
    )
    return {**record, "device": int(match["device"])} if match["device"] else record


def read_glog(match: re.Match[str], near: str | None) -> Record:
    found = match.groupdict()
    is_native = ".py:" not in match["caller"]
    # The fraction on a c10 line comes from another clock than its seconds.
    clock = (found["clock"] or "")[: None if "pid" in found else 8]
    fields = {
        "time": with_year(found["month"], found["day"], clock, near) if clock else None,
        "pid": found.get("pid") and int(found["pid"]),
        "caller": match["caller"],
    }
    if is_native and (rank := _DEFAULT_GROUPS_RANK.match(match["text"])):
        fields["_group_rank"] = int(rank[1])
    name = "c10" if is_native else f"torch.__{found['artifact']}" if found.get("artifact") else "torch"
    return make_record(
        name, LEVEL_OF_LETTER[match["letter"]], match["text"], Kind.C10 if is_native else None, **fields
    )
