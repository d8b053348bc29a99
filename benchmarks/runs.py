"""`runs` on generated folders of runs with 64 ranks, a fifth of which failed; and the time of a verdict."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from distlogcfg._launcher import verdict

from .generate import generate
from .measure import Rows, run

RANKS, RECORDS_OF_A_RANK = 64, 300


def finished_copy(failed: Path, folder: Path) -> Path:
    """The same run, with an exit record in the place of each crash."""
    folder.mkdir()
    for path in failed.iterdir():
        *lines, last = path.read_text().splitlines(keepends=True)
        record = {key: value for key, value in json.loads(last).items() if key != "exception"}
        record.update(level="INFO", message="interpreter shutting down", distlog={"event": "exit"})
        (folder / path.name).write_text("".join([*lines, json.dumps(record, separators=(",", ":")), "\n"]))
    return folder


def add_runs(logs: Path, numbers: range, failed: Path, finished: Path) -> None:
    """Every fifth has failed."""
    for number in numbers:
        (logs / str(number)).mkdir(parents=True)
        for path in (finished if number % 5 else failed).iterdir():
            os.link(path, logs / str(number) / path.name)


def rows() -> Rows:
    yield "Case", "Seconds"
    with tempfile.TemporaryDirectory() as parent:
        failed = generate(Path(parent, "failed"), RANKS, RANKS * RECORDS_OF_A_RANK)
        finished, logs = finished_copy(failed, Path(parent, "finished")), Path(parent, "logs")
        for numbers in (range(1, 251), range(251, 1001)):
            add_runs(logs, numbers, failed, finished)
            listing = run(sys.executable, "-m", "distlogcfg", "runs", logs)
            assert listing.stdout.count(" failed ") >= numbers[-1] // 5
            yield f"`runs`, {numbers[-1]:,} runs of {RANKS} ranks", f"{listing.seconds:.1f}"
        for folder, ranks in (
            (failed, RANKS),
            (generate(Path(parent, "large"), 1024, 1024 * RECORDS_OF_A_RANK), 1024),
        ):
            started = time.monotonic()
            [record] = verdict.ask([str(folder)], has_failed=True, redact=None).values()
            assert "failed first" in record.getMessage()
            yield (
                f"The verdict on {ranks:,} ranks of {RECORDS_OF_A_RANK} records",
                f"{time.monotonic() - started:.1f}",
            )
