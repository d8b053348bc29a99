"""Draws its trials at random, runs each as a subprocess and keeps what that writes. The last one crashes.

$ python $PROGRAM  # exits with 1
$ RANK=0 WORLD_SIZE=2 python $PROGRAM  # exits with 1
"""

import logging
import random
import subprocess
import sys
import warnings
from pathlib import Path

import probe
import tqdm


def trial(rate):
    logging.basicConfig(level=logging.DEBUG, format="%(levelname)s %(message)s")
    logging.debug("detail"), logging.info("routine"), logging.warning("again"), logging.warning("again")
    logging.getLogger("library").propagate = False
    logging.getLogger("library").error("by the last resort")
    warnings.warn("old", stacklevel=1), print("rate", rate)
    list(tqdm.trange(2, bar_format="{n}/{total}", mininterval=0))
    raise KeyError(3)


def sweep():
    logging.warning("started")
    probe.stand_still()
    done = subprocess.run([sys.executable, __file__, str(random.random())], capture_output=True)
    Path("trial.out").write_bytes(done.stdout), Path("trial.err").write_bytes(done.stderr)
    probe.look("after the trial")
    done.check_returncode()


if sys.argv[1:]:
    trial(sys.argv[1])
else:
    sweep()
