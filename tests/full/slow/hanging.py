"""Jobs that hang as jobs on GPUs do. The arguments name the job, and under which name its recorder
answers."""

import contextlib
import ctypes
import json
import os
import sys
import threading
import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

rank, how = int(os.environ["RANK"]), sys.argv[1:]
libc, kept = ctypes.CDLL(None), []
real_dump = torch._C._distributed_c10d._dump_fr_trace_json


def item(work):
    """Blocks in C and uses a core, as `.item()` does on a GPU. So only the recorder shows the wait."""
    if not os.path.exists("hang"):
        return work.wait()
    os.nice(19)
    lock = ctypes.c_int()
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    libc.pthread_spin_lock(ctypes.byref(lock))


def load_batch():
    while "busy" in how:
        sum(range(1000))
    time.sleep(600)


def settle_counters():
    """gloo's threads may count two finished calls in the wrong order, which NCCL's watchdog never does."""
    while "nccl" in how and not all(
        entry["retired"] for entry in json.loads(real_dump(True, False))["entries"]
    ):
        time.sleep(0.01)


def steps(count=3):
    """The last one hangs."""
    for _ in range(count):
        yield False
        settle_counters()
    dist.barrier()
    settle_counters()
    open("hang", "w").close()
    yield True


def reduce(group=None, size=1):
    kept.append(torch.ones(size))
    return dist.all_reduce(kept[-1], group=group, async_op=True)


def mesh():
    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    for hangs in steps():
        if hangs and rank == 1:
            load_batch()
        tp = reduce(grid.get_group("tp"))
        tp.wait() if rank > 1 else item(tp)
        item(reduce(grid.get_group("dp")))


def messages():
    group = dist.new_group()
    for _ in range(9):
        reduce(group).wait()
    dist.destroy_process_group(group)  # its entries must not pass for the messages
    for hangs in steps(1100 if "long" in how else 3):
        if rank > 0:
            work = dist.irecv(torch.ones(1), rank - 1)
            item(work) if rank > 1 else work.wait()
        if hangs and rank == 1:
            load_batch()
        if rank < dist.get_world_size() - 1:
            kept.append(dist.isend(torch.ones(1), rank + 1))
            if not hangs:
                kept[-1].wait()
    item(reduce())


def order():
    first, second = dist.new_group(), dist.new_group()
    for hangs in steps():
        item(reduce(second if hangs and rank == 1 else first))
        item(reduce(second))


def saves_aside():
    """Rank 0 is late for a collective of the other ranks' background threads."""
    side = dist.new_group()
    for hangs in steps():
        if hangs and rank:
            threading.Thread(target=dist.barrier, args=[side]).start()
        if hangs and rank == 1:
            load_batch()
        item(reduce())


def raises():
    @contextlib.contextmanager
    def tidy():
        try:
            yield
        finally:
            dist.barrier()

    with tidy():
        for hangs in steps():
            if hangs and rank == 1:
                raise ValueError("bad shard, password=hunter2hunter2")
            item(reduce())


class Layer(torch.nn.Linear):
    calls = 0

    def forward(self, batch):
        self.calls += 1
        if rank == 1 and self.calls > 4 and os.path.exists("hang"):
            load_batch()
        return super().forward(batch)


def fsdp():
    from torch.distributed.fsdp import fully_shard

    grid = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
    model = torch.nn.Sequential(Layer(4, 4), Layer(4, 4))
    for module in (*model, model):
        fully_shard(module, mesh=grid)
    for _ in steps(4):
        model(torch.ones(2, 4)).sum().backward()


def pipeline():
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    size = dist.get_world_size()
    stage = PipelineStage(Layer(4, 4), rank, size, torch.device("cpu"))
    schedule = Schedule1F1B(stage, size, loss_fn=torch.nn.functional.mse_loss)
    for _ in steps():
        batch = torch.ones(size, 4)
        schedule.step(batch) if rank == 0 else schedule.step(target=batch if rank == size - 1 else None)


def serve_as(name):
    """Real output of the recorder, under the name and the signature of an NCCL backend's."""
    bindings = torch._C._distributed_c10d

    def by_name(entries, only_active, backend="gloo"):
        return real_dump(entries, only_active).replace(b"gloo:", b"nccl2:") if backend == name else b"{}"

    def old(entries, only_active):
        if entries:
            os.abort()  # it would query CUDA
        dump = json.loads(real_dump(False, False))
        shift = int("0" in dump["pg_config"])  # from torch 2.15 gloo counts from 0
        for counters in dump["pg_status"].values():
            counters.update({key: str(int(count) + shift) for key, count in counters.items()})
        return json.dumps(dump).encode()

    bindings._dump_fr_trace_json = by_name
    if name == "nccl":
        bindings._dump_nccl_trace_json = old


for name in {"nccl", "nccl2", "nccl-lazy"}.intersection(how):
    serve_as(name)
dist.init_process_group("gloo")
globals()[how[0]]()
