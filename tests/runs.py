"""Run folders for the reader's tests: synthetic ones, and copies of those that real jobs left."""

import json
import os
import shutil
import socket
from datetime import datetime, timedelta, timezone
from pathlib import Path

EPOCH = datetime(2026, 3, 2, 9, 15, tzinfo=timezone.utc)


def line(seconds, rank, message, level="INFO", world_size=4, **more):
    record = {
        "time": (EPOCH + timedelta(seconds=seconds)).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "level": level,
        "rank": rank,
        "local_rank": rank % 8,
        "world_size": world_size,
        "host": f"node{rank // 8}",
        "pid": 1000 + rank + 100 * more.get("attempt", 0),
        "role": "main",
        "worker": None,
        "logger": "app",
        "caller": "train.py:1",
        "message": message,
    }
    return json.dumps({**record, **more}, separators=(",", ":")) + "\n"


def event(seconds, rank, name, **more):
    facts = {"format": 1, "launcher": "torchrun", "profile": "cluster"} if name == "start" else {}
    return line(seconds, rank, name, logger="distlogcfg", distlog={"event": name, **facts}, **more)


def crash(seconds, rank, kind, text, **more):
    traceback = f'Traceback (most recent call last):\n  File "train.py", line 9, in main\n{kind}: {text}'
    more.update(exception={"type": kind, "message": text, "traceback": traceback}, distlog={"event": "crash"})
    return line(seconds, rank, f"uncaught {kind}: {text}", "CRITICAL", logger="distlogcfg", **more)


def write_run(folder, lines_by_rank):
    folder.mkdir(parents=True, exist_ok=True)
    for rank, lines in lines_by_rank.items():
        with open(folder / f"rank{rank:05d}.node{rank // 8}.jsonl", "a") as file:
            file.writelines(lines)
    return folder


def on_this_host(folder):
    """Moves a run to this machine, where the reader can see that its processes are gone."""
    for path in folder.glob("*.jsonl"):
        path.write_text(path.read_text().replace('"host":"node0"', f'"host":"{socket.gethostname()}"'))
    return folder


def live_start(seconds, rank, **more):
    facts = {"event": "start", "launcher": "torchrun", "live": {"interval": 5, "stall": 300, "heartbeat": 60}}
    return line(seconds, rank, "start", logger="distlogcfg", distlog=facts, **more)


def heartbeat(seconds, rank, own=2100, used=9000, waiting=0.05, **more):
    memory = {"rank": own, "workers": 0, "used": used, "limit": 60_000}
    facts = {"event": "heartbeat", "looks": 240, "waiting": waiting, "memory": memory}
    return line(seconds, rank, "heartbeat", logger="distlogcfg", distlog=facts, **more)


def failed_run(folder, *lines_of_rank_0, traceback=None):
    failure = json.loads(crash(200, 1, "RuntimeError", "cannot load shard 12"))
    failure["exception"]["traceback"] = traceback or failure["exception"]["traceback"]
    lines = {rank: [event(0, rank, "start", world_size=2)] for rank in range(2)}
    lines[0] += lines_of_rank_0
    lines[1].append(json.dumps({**failure, "world_size": 2}) + "\n")
    return write_run(folder / "run", lines)


ECC = "RuntimeError", "CUDA error: uncorrectable ECC error encountered"
LOST = "RuntimeError", "Connection closed by peer"


def run_of_three_hosts(folder, start, failing=None, error=ECC):
    size = 24

    def lines(rank):
        begin = event(start, rank, "start", world_size=size).replace('"format"', '"user":"ada","format"')
        work = [line(start + 1 + step / 1000, rank, f"step {step}", world_size=size) for step in range(300)]
        if failing is None:
            return [begin, *work, event(start + 5, rank, "exit", world_size=size)]
        return [begin, *work, crash(start + 5, rank, *(error if rank == failing else LOST), world_size=size)]

    return write_run(folder, {rank: lines(rank) for rank in range(size)})


def stored(name, folder):
    """Copies a job of `data/jobs` into `folder`, with the times that its stack dumps had."""
    jobs = Path(__file__).parent / "data/jobs"
    copy = shutil.copytree(jobs / name, folder / name)
    times = json.loads((jobs / "stack-times.json").read_text())
    for path in copy.glob("run/*.stack"):
        os.utime(path, (0, times[str(path.relative_to(folder))]))
    return copy
