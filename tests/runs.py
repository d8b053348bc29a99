"""Writes synthetic run folders, for the reader's tests."""

import json
import socket
from datetime import datetime, timedelta, timezone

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
