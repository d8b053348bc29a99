"""Prints the share of a core that the thread of `live` uses while the rank sleeps."""

import sys
import threading
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
for _ in range(3000):  # fills the flight recorder
    dist.all_reduce(torch.ones(1))
(thread,) = sys._current_frames().keys() - {other.ident for other in threading.enumerate()}
clock = time.pthread_getcpuclockid(thread)
before = time.clock_gettime(clock)
time.sleep(60)
print((time.clock_gettime(clock) - before) / 60)
dist.destroy_process_group()
