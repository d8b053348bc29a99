"""`python -m benchmarks.generate FOLDER RANKS RECORDS` writes the run folder of a job that fails.

All ranks train in step, one host pauses for a while, and then one rank crashes and the others lose it.
"""

import json
import random
import sys
from pathlib import Path

from distlogcfg._common.times import stamp

START, LENGTH = 1_772_442_900, 3600
_PEER = "[gloo/transport/tcp/pair.cc:547] Connection closed by peer"
_OWN = "CUDA out of memory. Tried to allocate 2.00 GiB"


def culprit(ranks: int) -> int:
    return ranks * 2 // 3


def generate(folder: Path, ranks: int, records: int, missing: str = "") -> Path:
    folder.mkdir(parents=True)
    for rank in range(ranks):
        _write_rank(folder, rank, ranks, -(-records // ranks) - 2, missing)
    return folder


def _write_rank(folder: Path, rank: int, ranks: int, steps: int, missing: str) -> None:
    chance, host = random.Random(rank), f"gpu-{rank // 8:04d}"
    who = {"rank": rank, "local_rank": rank % 8, "world_size": ranks, "host": host, "pid": 4100 + rank % 8}

    def line(seconds: float, level: str, logger: str, message: str, **fields: object) -> str:
        source = {"role": "main", "worker": None, "logger": logger, "caller": "train.py:88"}
        record = {
            "time": stamp(START + seconds),
            "level": level,
            **who,
            **source,
            "message": message,
            **fields,
        }
        record.pop(missing, None)
        return json.dumps(record, separators=(",", ":")) + "\n"

    start = {"event": "start", "format": 1, "launcher": "torchrun", "profile": "cluster", "run": folder.name}
    lines = [line(chance.random(), "INFO", "distlogcfg", f"{ranks} processes under torchrun", distlog=start)]
    for step in range(steps):
        at = 1 + (step + chance.random() / 4) / steps * LENGTH
        if rank // 8 == ranks // 40 and 0.3 < step / steps < 0.42:
            at = 1 + 0.42 * LENGTH
        if chance.random() < 60 / ranks / steps:
            lines.append(line(at, "WARNING", "train.data", f"shard {step} is slow to read", step=step))
        else:
            lines.append(
                line(at, "INFO", "train", f"step {step} done", step=step, loss=chance.random(), lr=3e-4)
            )
    kind, text, delay = (
        ("torch.OutOfMemoryError", _OWN, 0) if rank == culprit(ranks) else ("RuntimeError", _PEER, 30)
    )
    frame = f'  File "train.py", line {"61, in forward" if text == _OWN else "74, in reduce"}'
    error = {
        "type": kind,
        "message": text,
        "traceback": f"Traceback (most recent call last):\n{frame}\n{kind}: {text}",
    }
    crash = {"exception": error, "distlog": {"event": "crash"}}
    lines.append(line(LENGTH + 2 + delay, "CRITICAL", "distlogcfg", f"uncaught {kind}: {text}", **crash))
    (folder / f"rank{rank:05d}.{host}.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    generate(Path(sys.argv[1]), *map(int, sys.argv[2:]))
