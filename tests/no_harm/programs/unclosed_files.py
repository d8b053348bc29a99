"""Leaves its files to close when their last reference goes, and one when Python exits.

$ python $PROGRAM
"""

import contextlib
import logging
import shutil

import probe


class Brief(logging.Formatter):
    def format(self, record):
        return record.getMessage()


def save():
    file = open("config.txt", "w")  # noqa: SIM115
    file.write("lr=0.1")
    probe.stand_still()


def evaluate():
    logging.root.addHandler(logging.FileHandler("evaluation.log"))
    with contextlib.redirect_stdout(open("scores.txt", "w")):
        print("f1=0.9"), logging.warning("evaluated")
    logging.root.handlers.pop()


def test():
    console = logging.root.handlers[0]
    before = console.setStream(file := open("test.txt", "w"))  # noqa: SIM115
    logging.warning("testing")
    console.setStream(before), file.write("done")
    (own := logging.Logger("trial")).addHandler(logging.FileHandler("trial.log"))
    own.warning("tested")


logging.basicConfig()
logging.root.handlers[0].setFormatter(Brief())
logging.warning("started")
save(), evaluate()
shutil.copy("config.txt", "config.copy"), shutil.copy("scores.txt", "scores.copy")
probe.look("after saving")
test()
probe.look("after testing")
results = open("results.txt", "w")  # noqa: SIM115
results.write("accuracy=0.9")
