"""Catches an out-of-memory error, logs it, and tries half the batch. That needs the first try's memory.

$ RANK=0 WORLD_SIZE=2 python $PROGRAM
$ RANK=1 WORLD_SIZE=2 python $PROGRAM
"""

import logging
import traceback
import warnings

import loguru
import probe

log = logging.getLogger("train")


class Activations:
    pass


class OutOfMemoryError(RuntimeError):
    pass


def forward(size):
    activations = Activations()
    probe.look(f"at size {size}")
    if size > 8:
        raise OutOfMemoryError("CUDA out of memory")
    return activations


def fit(size):
    while True:
        try:
            return forward(size)
        except OutOfMemoryError as error:
            log.exception("size %d does not fit", size)
            log.warning("trying again after: %s", error, exc_info=error)
            log.info("halving", extra={"error": error}, stack_info=True)
            warnings.warn(str(error), RuntimeWarning, stacklevel=1)
            loguru.logger.exception("size {} does not fit", size)
            traceback.print_exc()
            probe.stand_still()
        size //= 2


logging.basicConfig(level=logging.INFO)
fit(64)
probe.look("at the end")
