"""Its children leave their results to close themselves, and then exit or crash.

$ python $PROGRAM
"""

import multiprocessing
import sys
from pathlib import Path


def trial(name):
    results = open(name, "w")  # noqa: SIM115
    results.write("accuracy=0.9")
    if name == "crashes":
        raise ValueError("diverged")
    sys.exit(3)


for name in ("exits", "crashes"):
    child = multiprocessing.get_context("fork").Process(target=trial, args=[name])
    child.start(), child.join()
    Path(f"{name}.code").write_text(str(child.exitcode))
