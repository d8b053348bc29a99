"""The cost of one call, as a ratio to stock python-json-logger on a FileHandler."""

import subprocess
import sys
import tempfile
from functools import partial

from .measure import PROGRAMS, Rows, best_of, run

WRITTEN = {
    "loguru": "loguru, serialised",
    "json_logger_pipe": "python-json-logger, into a pipe",
    "json_logger": "python-json-logger",
    "json_logger_orjson": "python-json-logger with orjson",
    "plain_text": "stdlib plain text",
    "structlog": "structlog with orjson and the call site",
    "structlog_no_site": "structlog with orjson, no call site",
    "floor": "The floor: a stock `LogRecord` and one `os.write`",
    "floor_pipe": "The floor, into a pipe under a lock",
    "file": "**distlogcfg, to the per-rank file**",
    "file_bound": "**distlogcfg, to the file, with a bound `step`**",
    "file_basic": "**distlogcfg, to the file, on a launched rank after `basicConfig`**",
    "console": "**distlogcfg, to the JSON console, into a pipe, collapse on**",
}
BOTH = {
    "both_stock": "`basicConfig` with a `FileHandler` and a `StreamHandler`, no profile",
    "both_rank0": "**The same under `rank0`**",
    "both_cluster": "**The same under `cluster`, which writes a third line**",
}
COLOUR = {
    "colour_stock": "A console handler with a colour formatter, no profile",
    "colour_rank0": "**The same under `rank0`**",
}
HIDDEN = {
    "disabled": "A disabled stdlib call",
    "rank_filter": "Hidden by a hand-made rank filter",
    "hidden_rank": "**distlogcfg, hidden on another rank**",
    "hidden_worker": "**distlogcfg, hidden in a worker**",
}


def microseconds(case: str) -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as reader,
    ):
        return float(
            run(sys.executable, PROGRAMS / "record_cost.py", case, folder, stderr=reader.stdin).stdout
        )


def rows() -> Rows:
    yield "Case", "µs", "Ratio"
    costs = best_of(
        15, {case: partial(microseconds, case) for case in {**WRITTEN, **BOTH, **COLOUR, **HIDDEN}}
    )
    groups = (
        (WRITTEN, "json_logger", ""),
        (BOTH, "both_stock", " of no profile"),
        (COLOUR, "colour_stock", " of no profile"),
        (HIDDEN, "disabled", " of a disabled call"),
    )
    for labels, baseline, unit in groups:
        for case, label in labels.items():
            yield label, f"{costs[case]:.3g}", f"{costs[case] / costs[baseline]:.2f}{unit}"
