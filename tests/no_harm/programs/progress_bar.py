"""Writes its results under a progress bar, and never closes them. tqdm leaves a thread running at exit.

$ python $PROGRAM
$ RANK=0 WORLD_SIZE=2 python $PROGRAM crash  # exits with 1
"""

import logging
import sys

from tqdm import tqdm


class Brief(logging.Formatter):
    def format(self, record):
        return record.getMessage()


logging.basicConfig()
logging.root.handlers[0].setFormatter(Brief())
results = open("results.txt", "w")  # noqa: SIM115
for row in tqdm(range(3)):
    results.write(f"row {row}\n")
logging.warning("done")
assert sys.argv[1:] != ["crash"]
sys.exit(0)
