"""Prints without a pause until it is preempted. Its handler prints too, saves and exits.

$ exec python $PROGRAM $$  # exits with 3
$ RANK=0 WORLD_SIZE=2 exec $RUN python $PROGRAM $$  # exits with 3
"""

import logging
import signal
import subprocess
import sys
from pathlib import Path

import probe


def save(number, frame):
    print("preempted"), logging.warning("saving")
    Path("checkpoint").write_text("the weights")
    sys.exit(3)


signal.signal(signal.SIGTERM, save)
logging.warning("started")
probe.stand_still()
probe.look("before the signal")
subprocess.Popen(["sh", "-c", f"kill {sys.argv[1]}"])
while True:
    print("step")
