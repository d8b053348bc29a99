"""What distlogcfg adds to the start of a process."""

import sys
from functools import partial

from .measure import PROGRAMS, Rows, best_of, run

IMPORTS = "import logging.config, yaml, pythonjsonlogger.json"
APPLY = "import distlogcfg; distlogcfg.apply()"


def milliseconds(code: str) -> float:
    return run(sys.executable, "-c", code).seconds * 1000


def rows() -> Rows:
    yield "Process", "ms", "Ratio"
    milliseconds(APPLY)  # writes the bytecode
    times = best_of(200, {code: partial(milliseconds, code) for code in (IMPORTS, APPLY)})
    for code in times:
        yield f"`{code}`", f"{times[code]:.1f}", f"{times[code] / times[IMPORTS]:.2f}"
    hook = min(float(run(sys.executable, "-S", PROGRAMS / "idle_hook.py").stdout) for _ in range(21))
    yield "The start-up hook while `DISTLOG_PROFILE` is unset", f"{hook:.2f}", ""
