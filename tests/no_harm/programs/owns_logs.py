"""Keeps its checkpoints in ./logs, which it makes if it is not there, and later clears.

$ RANK=0 WORLD_SIZE=2 python $PROGRAM
$ $RUN python $PROGRAM
"""

import logging
import os
import shutil
from pathlib import Path

import probe

logging.warning("started")
if not os.path.exists("logs"):
    os.makedirs("logs/checkpoints")
Path("logs/checkpoints/last.pt").write_text("the weights")
Path("listing").write_text(" ".join(os.listdir("logs")))
shutil.rmtree("logs")
probe.stand_still()
probe.look("after clearing")
