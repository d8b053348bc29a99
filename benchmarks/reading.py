"""Reading generated runs under `ulimit -n 1024`, as a ratio to the time that `jq -c .` needs."""

import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .generate import culprit, generate
from .measure import Rows, Run, run

RUNS = [(1024, 1_000_000, 3), (1024, 10_000_000, 1), (16_384, 1_000_000, 1)]
"""Files, records and rounds."""


def read_once(folder: Path, ranks: int, with_lnav: bool) -> dict[str, Run]:
    files, ours = sorted(folder.iterdir()), [sys.executable, "-m", "distlogcfg"]
    runs = {
        "`jq -c .`": run("jq", "-c", ".", *(it.name for it in files), cwd=folder, stdout=subprocess.DEVNULL),
        "`report`": run(*ours, "report", folder, codes=[1]),
        "`view --json`": run(*ours, "view", "--json", folder, stdout=subprocess.DEVNULL),
    }
    assert runs["`report`"].stdout.startswith(f"Rank {culprit(ranks)} failed first")
    if with_lnav:  # it holds every file open, so it gets a higher limit
        home = {"HOME": str(folder.parent)}
        run(
            "lnav",
            "-i",
            Path(__file__).parent.parent / "configs/lnav/distlogcfg.json",
            variables=home,
            stderr=subprocess.DEVNULL,
        )
        lnav = ["sh", "-c", 'ulimit -n 4096; exec lnav -n "$0"', folder]
        runs["`lnav -n`"] = run(*lnav, variables=home, stdout=subprocess.DEVNULL)
    return runs


def rows() -> Rows:
    yield "Files", "Records", "Command", "Seconds", "Ratio", "Peak MB"
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for number, (ranks, records, rounds) in enumerate(RUNS):
        with tempfile.TemporaryDirectory() as parent:
            folder = generate(Path(parent, "run"), ranks, records)
            results = [
                read_once(folder, ranks, number == 0 and bool(shutil.which("lnav"))) for _ in range(rounds)
            ]
        seconds = {name: min(result[name].seconds for result in results) for name in results[0]}
        for name, own in seconds.items():
            peak = max(result[name].peak_mb for result in results)
            figures = f"{own:.1f}", f"{own / seconds['`jq -c .`']:.2f}", f"{peak:.0f}"
            yield f"{ranks:,}", f"{records:,}", name, *figures
