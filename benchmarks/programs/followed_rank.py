"""A rank under `all-json` that measures its follower, and leaves the figures in costs.json."""

import json
import os
import re
import time
from pathlib import Path

from distlogcfg import _api
from distlogcfg._common.spools import parsed_bytes

LINES = 300_000
process = Path(f"/proc/{_api.active._native._follower[0]}")  # type: ignore[union-attr, index]


def busy_seconds() -> float:
    return sum(int(it.read_text().split()[0]) for it in process.glob("task/*/schedstat")) / 1e9


def rate(number: int, line: bytes) -> float:
    data = b"".join(line % it for it in range(LINES))
    start, spool = time.perf_counter(), os.readlink(f"/proc/self/fd/{number}")
    os.write(number, data)
    while parsed_bytes(spool) < os.fstat(number).st_size:
        time.sleep(0.01)
    return LINES / (time.perf_counter() - start)


time.sleep(2)
before = busy_seconds()
time.sleep(60)
costs = {"idle": (busy_seconds() - before) / 60}
costs["flood"] = rate(2, b"[h264 @ 0x55d%x] mmco: unref short failure\n")
costs["distinct"] = rate(1, b"decoded frame %d of the clip\n")
costs["memory"] = int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) / 1024
Path("costs.json").write_text(json.dumps(costs))
