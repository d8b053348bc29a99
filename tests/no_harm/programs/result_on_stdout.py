"""A tool whose result is on stdout. Prints, its workers and three handlers all write a part of it.

$ python $PROGRAM >> out.jsonl
$ $RUN timeout 200 python $PROGRAM | cat > out.jsonl
$ $RUN python $PROGRAM > out.jsonl
$ RANK=1 WORLD_SIZE=2 bash -c 'result=$(python $PROGRAM); echo "$result" > out.jsonl'
"""

import json
import logging
import multiprocessing
import sys

import probe


class Printer(logging.Handler):
    def emit(self, record):
        print(record.msg)


rows = logging.getLogger("rows")
rows.handlers = [logging.StreamHandler(sys.stdout), logging.FileHandler("/dev/stdout"), Printer()]
rows.setLevel(logging.INFO)
rows.propagate = False

logging.warning("the model is old")
for answer in ("password=hunter2", "Error: loss is nan", "the same", "the same"):
    print(json.dumps({"answer": answer}))
    rows.info(json.dumps({"logged": answer}))
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(print, [json.dumps({"from": "a worker"})], {"flush": True})
sys.stdout.buffer.write(b"\xff no end of line")
probe.stand_still()
