"""Reading generated runs under `ulimit -n 1024`, as a ratio to the time that `jq -c .` needs."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from .generate import culprit, generate
from .measure import Rows, Run, run

RUNS = [(1024, 1_000_000, "", 3), (1024, 1_000_000, "worker", 1), (16_384, 1_000_000, "", 1)]
"""Files, records, a field that they lack, and rounds."""


def read_once(path: Path, flags: str, failed_rank: int) -> dict[str, Run]:
    folder, files = (path, sorted(path.iterdir())) if path.is_dir() else (path.parent, [path])
    ours, nowhere = [sys.executable, "-m", "distlogcfg"], subprocess.DEVNULL
    runs = {
        f"`jq {flags} .`": run("jq", flags, ".", *(file.name for file in files), cwd=folder, stdout=nowhere),
        "`report`": run(*ours, "report", path, codes=[1]),
        "`view --json`": run(*ours, "view", "--json", path, stdout=nowhere),
    }
    assert runs["`report`"].stdout.startswith(f"Rank {failed_rank} failed first")
    return runs


def compare(path: Path, flags: str, failed_rank: int, rounds: int) -> Rows:
    results = [read_once(path, flags, failed_rank) for _ in range(rounds)]
    seconds = {name: min(result[name].seconds for result in results) for name in results[0]}
    for name, own in seconds.items():
        peak = max(result[name].peak_mb for result in results)
        yield name, f"{own:.1f}", f"{own / seconds[f'`jq {flags} .`']:.2f}", f"{peak:.0f}"


def rows() -> Rows:
    yield "Files", "Records", "Command", "Seconds", "Ratio", "Peak MB"
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for ranks, records, missing, rounds in RUNS:
        with tempfile.TemporaryDirectory() as parent:
            folder = generate(Path(parent, "run"), ranks, records, missing)
            label = f"{records:,}" + (missing and f", without `{missing}`")
            yield from ((f"{ranks:,}", label, *row) for row in compare(folder, "-c", culprit(ranks), rounds))
