"""Lets a gloo job behave, and look from inside, like one on GPUs under the NCCL backend of torch 2.14.

A thread stands for the GPU's stream, and the program runs ahead of it. The counters follow NCCL's rules: a
call counts as enqueued at once, and as completed only at the watchdog's next poll. It is no substitute for a
GPU.
"""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
import torch.distributed as dist

_LAUNCH_QUEUE = 6


class PretendGpu:
    """Make it after `init_process_group("gloo")`."""

    def __init__(self, poll: float) -> None:
        self._stream = ThreadPoolExecutor(1)
        self._launched: deque[Future[None]] = deque()
        self._poll, self._ends = poll, list[float]()
        self.enqueued = 0
        bindings = torch._C._distributed_c10d
        bindings.ProcessGroupGloo.name = lambda _: "nccl"
        bindings.ProcessGroupGloo._get_sequence_number_for_group = lambda _: self.enqueued
        bindings._dump_nccl_trace_json = lambda *_: json.dumps({"pg_status": self.counters()})
        bindings._dump_fr_trace_json = lambda *_, **__: "{}"

    def kernel(self, seconds: float) -> None:
        self._launch(lambda: time.sleep(seconds))

    def all_reduce(self) -> None:
        self._launch(self._reduce)
        self.enqueued += 1

    def item(self) -> None:
        while self._launched:
            _await(self._launched.popleft())

    def counters(self) -> dict[str, dict[str, int]]:
        polled = time.monotonic() // self._poll * self._poll
        completed = len(self._ends) - sum(end > polled for end in self._ends[-100:])
        return {
            "0": {
                "last_enqueued_collective": self.enqueued or -1,
                "last_completed_collective": completed or -1,
            }
        }

    def _launch(self, work: Callable[[], None]) -> None:
        if len(self._launched) >= _LAUNCH_QUEUE:
            _await(self._launched.popleft())
        self._launched.append(self._stream.submit(work))

    def _reduce(self) -> None:
        dist.all_reduce(torch.ones(1))
        self._ends.append(time.monotonic())


def _await(work: Future[None]) -> None:
    """Blocks in a line of its own, as a call into CUDA does."""
    lock = threading.Lock()
    lock.acquire()
    work.add_done_callback(lambda _: lock.release())
    lock.acquire()
