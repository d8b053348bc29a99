"""Prints rank 0's milliseconds for a DDP step, without a record and with one, in alternating blocks."""

import json
import logging
import sys
import time

import torch
import torch.distributed as dist

log = logging.getLogger("train")
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(256, 256))
optimizer, batch = torch.optim.SGD(model.parameters(), lr=3e-4), torch.randn(32, 256)


def block(logs: bool, steps: int = 20) -> float:
    start = time.perf_counter()
    for step in range(steps):
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if logs:
            log.info("step %d done", step, extra={"loss": loss.item(), "lr": 3e-4})
    return (time.perf_counter() - start) / steps * 1000


block(logs=True)
pairs = [(block(logs=False), block(logs=True)) for _ in range(150)]
if dist.get_rank() == 0:
    sys.stdout.write(json.dumps(pairs))
dist.destroy_process_group()
