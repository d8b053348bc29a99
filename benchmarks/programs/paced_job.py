"""Four gloo ranks that train for some seconds: `paced_job.py SHAPE PACE SECONDS [STEP]`.

The shape is ddp, mesh or pipeline. The pace is healthy, rotating, saves, or how much slower rank 2
is. A sleep stands in for the GPU's work, so that four ranks fit on two cores.
"""

import os
import random
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch._dynamo  # DDP imports it, and here that happens once
import torch.distributed as dist
import torch.multiprocessing as mp
from torch.distributed.device_mesh import init_device_mesh

shape, pace, seconds = sys.argv[1], sys.argv[2], float(sys.argv[3])
STEP = float(sys.argv[4]) if sys.argv[4:] else 0.2


def load_batch(rank: int, step: int) -> torch.Tensor:
    slow = {"rotating": random.Random(step).randrange(4)}.get(pace, 2)
    extra = 0.25 if pace == "rotating" else float(pace) if pace[0] == "0" else 0
    time.sleep(STEP * (0.15 + extra * (rank == slow)))
    return torch.randn(8, 64)


def compute() -> None:
    time.sleep(STEP * random.uniform(0.8, 0.86))


def save_checkpoint() -> None:
    time.sleep(1)


def stepper(rank: int) -> Callable[[torch.Tensor], None]:
    layers = torch.nn.Sequential(*(torch.nn.Linear(64, 64) for _ in range(4)))
    model = (
        torch.nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=0.03) if shape == "ddp" else layers
    )
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")) if shape == "mesh" else None

    def step(batch: torch.Tensor) -> None:
        if shape == "pipeline" and rank:
            dist.irecv(batch, rank - 1).wait()  # type: ignore[union-attr]
        compute()
        if shape == "pipeline":
            dist.isend(batch, rank + 1).wait() if rank < 3 else None  # type: ignore[union-attr]
            dist.all_reduce(batch)
        model(batch).sum().backward()
        for name in ("tp", "dp") if grid else ():
            dist.all_reduce(batch, group=grid.get_group(name))  # type: ignore[union-attr]

    return step


def train(rank: int) -> None:
    dist.init_process_group("gloo", init_method=f"file://{os.getcwd()}/store", rank=rank, world_size=4)
    take_step, started = stepper(rank), time.monotonic()
    for step in range(int(seconds / STEP / (4 if shape == "pipeline" else 1))):
        take_step(load_batch(rank, step))
        if rank == 0 and step % 20 == 19 and pace == "saves":
            save_checkpoint()
    (monitor,) = sys._current_frames().keys() - {thread.ident for thread in threading.enumerate()}
    busy = time.clock_gettime(time.pthread_getcpuclockid(monitor))
    Path(f"share{rank}").write_text(str(busy / (time.monotonic() - started)))
    time.sleep(0.5)  # gloo can deadlock if its group is freed while its threads still free their work
    dist.destroy_process_group()


mp.start_processes(train, nprocs=4, start_method="fork")
