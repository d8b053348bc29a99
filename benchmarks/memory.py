"""Peak memory of one process that logs distinct messages to the console, collapse on."""

import subprocess
import sys

from .measure import PROGRAMS, Rows, run

COUNTS = (10_000, 1_000_000, 10_000_000)


def rows() -> Rows:
    yield "Messages", "MB"
    peaks = run(sys.executable, PROGRAMS / "distinct_messages.py", *COUNTS, stderr=subprocess.DEVNULL).stdout
    for count, peak in zip(COUNTS, peaks.split(), strict=True):
        yield f"{count:,}", f"{float(peak):.1f}"
