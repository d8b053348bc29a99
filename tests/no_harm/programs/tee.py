"""Copies its prints to a file through a tee that holds a lock. Stderr gets such a tee, and then a logger.

$ RANK=0 WORLD_SIZE=2 python $PROGRAM
$ RANK=1 WORLD_SIZE=2 python $PROGRAM
"""

import logging
import sys
import threading

import probe


class Tee:
    def __init__(self, *streams):
        self.streams, self.lock = streams, threading.Lock()

    def write(self, text):
        with self.lock:
            for stream in self.streams:
                stream.write(text)

    def flush(self):
        with self.lock:
            for stream in self.streams:
                stream.flush()


class ToLogger:
    def write(self, text):
        logging.error(text.strip())

    def __getattr__(self, name):
        return getattr(sys.__stderr__, name)


logging.basicConfig(filename="own.log", level=logging.INFO, format="%(message)s")
with open("prints.txt", "w") as prints, open("copy-of-stderr", "w") as errors:
    sys.stderr = Tee(sys.stderr, errors)
    logging.warning("begun"), print("a note", file=sys.stderr)
    sys.stdout, sys.stderr = Tee(sys.stdout, prints), ToLogger()
    logging.info("routine")
    print("loss is", end="", flush=True), print(" nan")
    probe.stand_still()
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
probe.look("with its streams back")
