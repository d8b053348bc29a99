"""The process that the shell started gets SIGKILL.

$ exec $RUN python $PROGRAM $$  # exits with -9
"""

import os
import signal
import sys
import time
from pathlib import Path

Path("started").touch()
os.kill(int(sys.argv[1]), signal.SIGKILL)
time.sleep(3)
Path("went on").touch()
