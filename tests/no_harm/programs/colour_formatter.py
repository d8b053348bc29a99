"""Has a colour formatter and a filter on its console, and a log file for each stage.

$ python $PROGRAM
$ RANK=1 WORLD_SIZE=2 python $PROGRAM
"""

import logging

import probe

log = logging.getLogger("train")


class Metrics:
    def __str__(self):
        return "loss=0.25"


class Colours(logging.Formatter):
    def format(self, record):
        return f"\x1b[32m{super().format(record)}\x1b[0m"


class StageFile(logging.FileHandler):
    pass


def stage(name):
    metrics = Metrics()
    log.addHandler(file := StageFile(f"{name}.log"))
    file.setFormatter(logging.Formatter("%(levelname)s %(funcName)s:%(lineno)d %(message)s"))
    log.debug("hidden: %s", metrics), log.info("%s", metrics), log.warning("late", extra={"metrics": metrics})
    try:
        raise ValueError("bad shard")
    except ValueError:
        log.exception("skipped")
    probe.stand_still()
    log.removeHandler(file), file.close()


console = logging.StreamHandler()
console.setFormatter(Colours("%(levelname)s %(message)s"))
logging.basicConfig(level=logging.INFO, handlers=[console])
stage("warm-up")
probe.look("after the first stage")
console.addFilter(lambda record: record.msg != "late")
stage("training")
probe.look("after the second stage")
