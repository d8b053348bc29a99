"""`report` and `runs`, as a ratio to the time that the latest release needs. It needs the git history."""

import compileall
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from .consoles import write_console
from .generate import generate
from .measure import Rows, best_of, run
from .runs import RANKS, RECORDS_OF_A_RANK, add_runs, finished_copy

RELEASE = "b29e86c"
ROOT = Path(__file__).parent.parent


def check_out(folder: Path) -> Path:
    folder.mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE, "distlogcfg"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def cases(parent: Path) -> Iterator[tuple[str, str, Path, int]]:
    """The command, what it reads in words and as a path, and the rounds."""
    failed = generate(parent / "failed", RANKS, RANKS * RECORDS_OF_A_RANK)
    yield "report", f"{RANKS} files, {RANKS * RECORDS_OF_A_RANK:,} records", failed, 30
    for ranks in (1024, 16_384):
        yield "report", f"{ranks:,} files, 1,000,000 records", generate(parent / str(ranks), ranks, 10**6), 5
    write_console(parent / "console.log", 300_000)
    yield "report", "A console of 300,000 lines", parent / "console.log", 15
    add_runs(parent / "logs", range(1, 251), failed, finished_copy(failed, parent / "finished"))
    yield "runs", f"250 runs of {RANKS} ranks", parent / "logs", 10


def seconds(tree: Path, command: str, path: Path) -> float:
    """`python -m` takes the package from the folder that it runs in."""
    result = run(sys.executable, "-m", "distlogcfg", command, path, codes=(0, 1), cwd=tree)
    assert "failed first" in result.stdout
    return result.seconds


def rows() -> Rows:
    yield "Command", "Input", "Seconds", "The release's", "Ratio"
    with tempfile.TemporaryDirectory() as parent:
        trees = {"now": ROOT, "release": check_out(Path(parent, "release"))}
        for tree in trees.values():
            compileall.compile_dir(tree / "distlogcfg", quiet=1)
        for command, label, path, rounds in cases(Path(parent)):
            best = best_of(
                rounds, {name: partial(seconds, tree, command, path) for name, tree in trees.items()}
            )
            now, then = best["now"], best["release"]
            yield f"`{command}`", label, f"{now:.2f}", f"{then:.2f}", f"{now / then:.2f}"
