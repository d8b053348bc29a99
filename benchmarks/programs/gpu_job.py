"""Four ranks on pretend GPUs: `gpu_job.py PACE STEP POLL SECONDS`, all in seconds.

The pace is healthy, lead-syncs (only rank 0 calls `.item()`), slow-gpu (on rank 1), or how much slower the
loading of rank 2 makes its step.
"""

import os
import random
import sys
import threading
import time
from pathlib import Path

import torch.distributed as dist
import torch.multiprocessing as mp
from pretend_gpu import PretendGpu

pace, (step, poll, seconds) = sys.argv[1], map(float, sys.argv[2:5])
extra = float(pace) if pace[0] == "0" else 0
size = int(os.environ.get("RANKS", 4))


def load_batch(rank: int) -> None:
    time.sleep(step * (0.15 + extra * (rank == 2)))


def train(rank: int) -> None:
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=size)
    gpu, started = PretendGpu(poll), time.monotonic()
    for _ in range(int(seconds / step / (1 + extra)) + 1):
        load_batch(rank)
        gpu.kernel(step * random.uniform(0.82, 0.88) * (1.3 if (pace, rank) == ("slow-gpu", 1) else 1))
        gpu.all_reduce()
        if pace != "lead-syncs" or rank == 0:
            gpu.item()
    gpu.item()
    (monitor,) = sys._current_frames().keys() - {thread.ident for thread in threading.enumerate()}
    busy = time.clock_gettime(time.pthread_getcpuclockid(monitor))
    Path(f"share{rank}").write_text(str(busy / (time.monotonic() - started)))
    time.sleep(0.5)  # gloo can deadlock if its group is freed while its threads still free their work
    dist.destroy_process_group()


mp.start_processes(train, nprocs=size, start_method="fork")
