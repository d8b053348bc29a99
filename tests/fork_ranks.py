"""A launcher that imports torch once for all ranks: `fork_ranks.py COUNT SCRIPT [ARGUMENT ...]`.

Each rank is a fork that applies the profile in `RANKS_PROFILE` and runs the script. `PRELOAD` names the
modules to import first.
"""

import gc
import importlib
import os
import sys
from pathlib import Path

import distlogcfg

count, sys.argv = sys.argv[1], sys.argv[2:]
sys.path[0] = os.path.dirname(sys.argv[0])
gc.disable()  # collecting torch's objects is a third of the time that a rank takes
for module in os.environ.get("PRELOAD", "torch").split(","):
    importlib.import_module(module)
gc.freeze(), gc.enable()

for rank in map(str, range(int(count))):
    if not os.fork():
        os.environ.update(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=count, LOCAL_WORLD_SIZE=count)
        os.environ["DISTLOG_PROFILE"] = os.environ["RANKS_PROFILE"]
        distlogcfg.apply()
        exec(compile(Path(sys.argv[0]).read_text(), sys.argv[0], "exec"), {"__name__": "__main__"})
        break
else:
    statuses = [os.wait()[1] for _ in range(int(count))]
    sys.exit(any(statuses))
