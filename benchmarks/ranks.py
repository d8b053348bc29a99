"""What a rank hides under `rank0`, as a ratio to writing it into a pipe with no profile."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

from .measure import PROGRAMS, Rows, best_of, scrubbed

CASES = {
    "print": ("A hidden `print`, 40 frames deep, against a flushed one", [1]),
    "warning": ("A repeated warning on four ranks at once, against stock logging", [0, 1, 2, 3]),
}


def microseconds(case: str, **variables: str) -> float:
    ranks = CASES[case][1]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader,
    ):
        command = [sys.executable, PROGRAMS / "rank_cost.py", case, folder]
        shared = {**scrubbed(), **variables, "WORLD_SIZE": "4", "RANKS": str(len(ranks))}
        shared["MASTER_PORT"] = str(os.getpid())  # it only names the job
        processes = [
            subprocess.Popen(
                command,
                env={**shared, "RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdout=reader.stdin,
                stderr=reader.stdin,
            )
            for rank in ranks
        ]
        assert not any(process.wait() for process in processes)
        return mean(float(file.read_text()) for file in Path(folder).glob("cost*"))


def rows() -> Rows:
    yield "Case", "µs, no profile", "µs, `rank0`", "Ratio"
    for case, (label, _) in CASES.items():
        runs = {
            "stock": partial(microseconds, case),
            "ours": partial(microseconds, case, DISTLOG_PROFILE="rank0"),
        }
        stock, ours = best_of(9, runs).values()
        yield label, f"{stock:.3g}", f"{ours:.3g}", f"{ours / stock:.2f}"
