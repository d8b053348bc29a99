"""What `live` costs an idle rank, and how long it takes to find the cause of a hang among 16,384 ranks."""

import sys
import tempfile
import time
from pathlib import Path

from distlogcfg._common.collectives import Call, Group, to_data
from distlogcfg._common.parsed_record import normalise
from distlogcfg._common.stack_frames import thread_text
from distlogcfg._reader.diagnosis.hangs.reasoning import who_waits
from distlogcfg._reader.diagnosis.hangs.sources import facts_in_snapshot
from distlogcfg._reader.logs import codec
from distlogcfg._reader.report import hang_text

from .measure import PROGRAMS, Rows, run

RANKS, TENSOR, LATE = 16_384, 8, 4_099


def answer(rank: int) -> bytes:
    """On a mesh of data and tensor groups. Each rank has 40 frames and a line of its own, so no two are
    alike."""
    row, column = divmod(rank, TENSOR)
    tensor = Group(f"t{row}", "nccl", "tp", f"{row * TENSOR}-{row * TENSOR + TENSOR - 1}/1")
    data = Group(f"d{column}", "nccl", "dp", f"{column}-{RANKS - TENSOR + column}/{TENSOR}")
    if rank == LATE:
        calls = [Call(tensor, 20, "all_reduce", "done"), Call(data, 9, "all_reduce", "done")]
    elif row == LATE // TENSOR:
        calls = [Call(tensor, 21, "all_reduce"), Call(data, 10, "all_reduce", "queued")]
    else:
        calls = [Call(tensor, 21, "all_reduce", "done"), Call(data, 10, "all_reduce")]
    frames = [("model.py", str(rank if depth == 39 else depth), "forward") for depth in range(40)]
    event = {"event": "stacks", "seconds": 30, "recorded": "all", "calls": to_data(calls)}
    return codec.dumps(
        {"rank": rank, "message": "", "stack": thread_text("MainThread", frames), "distlog": event}
    )


def rows() -> Rows:
    yield "Case", "Cost"
    with tempfile.TemporaryDirectory() as folder:
        variables = {"DISTLOG_PROFILE": "live", "GLOO_SOCKET_IFNAME": "lo"}
        share = float(run(sys.executable, PROGRAMS / "idle_rank.py", variables=variables, cwd=folder).stdout)
    yield "The thread of an idle rank with a process group, over a minute", f"{share:.3%} of a core"
    with tempfile.TemporaryDirectory() as folder:
        variables["OMP_NUM_THREADS"] = "1"
        run(sys.executable, PROGRAMS / "paced_job.py", "ddp", "healthy", 130, variables=variables, cwd=folder)
        share = max(float(file.read_text()) for file in Path(folder).glob("share*"))
        heartbeats = [
            line
            for file in Path(folder).glob("distlogs/*/*.jsonl")
            for line in file.read_bytes().splitlines()
            if b"heartbeat" in line
        ]
    yield "The thread beside DDP steps on four ranks", f"{share:.3%} of a core"
    yield "Its longest record", f"{max(map(len, heartbeats))} bytes"
    yield from hang()


def hang() -> Rows:
    lines, start = list(map(answer, range(RANKS))), time.perf_counter()
    facts = {rank: facts_in_snapshot(normalise(codec.loads(line))) for rank, line in enumerate(lines)}
    parsed = time.perf_counter()
    conclusion = who_waits(facts, range(RANKS))
    reasoned = time.perf_counter()
    hang_text.sentence(conclusion), hang_text.groups(conclusion), hang_text.waits(conclusion)
    assert conclusion.suspects == [LATE]
    yield f"Who waits for whom among {RANKS:,} ranks on a mesh", f"{reasoned - parsed:.2f} s"
    yield (
        "The same, with parsing their answers and grouping their stacks",
        f"{time.perf_counter() - start:.2f} s",
    )
