"""A rank under `all-json` that measures its drain and its follower, and leaves the figures in costs.json."""

import json
import os
import re
import time
from pathlib import Path

from distlogcfg import _api
from distlogcfg._common.spools import parsed_bytes

LINES = 300_000
assert _api.active and _api.active._native
redirection = _api.active._native
helpers = [Path(f"/proc/{pid}") for pid in (redirection._drain, redirection._follower)]


def busy_seconds() -> float:
    files = (file for helper in helpers for file in helper.glob("task/*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def peak_megabytes(helper: Path) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", (helper / "status").read_text())[0]) / 1024


def lines_a_second(descriptor: int, line: bytes) -> float:
    """Writes many lines, and waits until the last has become a record."""
    data = b"".join(line % number for number in range(LINES))
    spool = redirection._redirected[descriptor].spool.path
    start, end_of_spool = time.perf_counter(), os.path.getsize(spool) + len(data)
    os.write(descriptor, data)
    while parsed_bytes(spool) < end_of_spool:
        time.sleep(0.01)
    return LINES / (time.perf_counter() - start)


time.sleep(2)
before = busy_seconds()
time.sleep(60)
costs = {"idle": (busy_seconds() - before) / 60}
costs["flood"] = lines_a_second(2, b"[h264 @ 0x55d%x] mmco: unref short failure\n")
costs["distinct"] = lines_a_second(1, b"decoded frame %d of the clip\n")
costs["drain"], costs["follower"] = map(peak_megabytes, helpers)
Path("costs.json").write_text(json.dumps(costs))
