"""Samples a rank's stack and its collectives, and says from those whether it makes progress and what it is
doing."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from time import monotonic, process_time, thread_time
from typing import Any

from .._common.collectives import to_data
from .._common.stack_frames import is_in_collective, own_frame, place, waits_for_worker
from .._plan.plan import Live
from . import stack_sample, workers
from .progress import Progress, Sample, WorkDetector
from .stack_sample import StackSample
from .torch_recorder import Counters, Reading, Recorder

_BULK = 10_000
"""Bytes a second from which a thread's reading and writing is work, and not polling."""
_LONGEST_WINDOW = 300.0
"""Seconds for which a sign of work counts, where no stalls are reported."""


class Sampler:
    def __init__(self) -> None:
        self.recorder, self.progress, self._work = Recorder(), Progress(), WorkDetector()
        self.thread, self.latest = stack_sample.main_thread(), StackSample()
        self._counters: Counters = {}
        self._exception = "", 0
        """The exception that the program is handling, and in how many samples it has made collective calls
        since."""
        self._workers: list[workers.Worker] = []
        self._moved_bytes: tuple[stack_sample.ThreadInfo, int] | None = None

    def sample_stack_only(self) -> StackSample:
        """Samples the stack alone, which is cheap."""
        self.thread, self.latest = stack_sample.program()
        self._work.add_stack(self.latest.stack, monotonic())
        return self.latest

    def sample_all(self, has_logged: bool, interval: float) -> None:
        """Samples the stack, torch's counters, the workers and the use of the CPU."""
        stack, self._counters = self.sample_stack_only().stack, self.recorder.counters()
        self._workers = workers.of_rank() if waits_for_worker(stack) else []
        has_output = (bool(self._counters) and self._has_moved_bytes(_BULK * interval)) or has_logged
        if has_output:
            self._work.note_output(monotonic())
        sample = Sample(
            counters=self._counters,
            position=(stack, [worker.stack for worker in self._workers]),
            has_logged=has_output,
            is_in_collective=is_in_collective(stack),
            now=monotonic(),
            cpu=process_time() - thread_time() + sum(worker.cpu for worker in self._workers),
        )
        self.progress.observe(sample, interval)
        exception, (before, samples) = stack_sample.exception_of(self.thread), self._exception
        if exception != before:
            self._exception = exception, 0
        elif not self.progress.without_calls:
            self._exception = exception, samples + 1

    def _has_moved_bytes(self, least: float) -> bool:
        """Whether the thread has read or written so many bytes since the last sample, as it does in a
        checkpoint."""
        try:
            counts = Path(f"/proc/self/task/{self.thread.native_id}/io").read_text()
        except OSError:
            return False
        total = sum(map(int, re.findall(r"[rw]char: (\d+)", counts)))
        before, self._moved_bytes = self._moved_bytes, (self.thread, total)
        return before is not None and before[0] == self.thread and total - before[1] >= least

    def _reading(self) -> Reading:
        return self.recorder.read(self._counters, self.thread.ident)

    def still(self) -> float:
        """Seconds without progress.

        It reads the recorder's entries, unless the counters have just changed.
        """
        if not self.progress.without_calls:
            return 0
        return self.progress.still(self._reading().calls, self._may_spin_unseen())

    def _may_spin_unseen(self) -> bool:
        """Whether it could be waiting for a GPU although no collective is open, as inside a CUDA graph."""
        backends = [name for name, _ in self.recorder.issued()]
        has_gpu = any(name.startswith("nccl") for name in backends)
        return has_gpu or (bool(backends) and self.latest.kind in ("device", "collective"))

    def is_working(self, live: Live) -> bool:
        """Whether it has visibly worked in the second half of the time since its last collective.

        So a rank that logged a line and then hung does not count as working.
        """
        if self.latest.outside_wait:
            return False  # that may poll, and log that it does
        window = min(max(self.progress.without_calls / 2, 2 * live.interval), live.stall or _LONGEST_WINDOW)
        return self._work.has_worked(monotonic() - window, self.progress.is_busy)

    def works_unhindered(self, live: Live) -> bool:
        """Whether it is working with no collective open. That is no stall, even if it pauses."""
        return self.is_working(live) and not any(call.state == "open" for call in self._reading().calls)

    def is_idle_by_design(self, is_alone: bool) -> bool:
        """Whether standing still is normal here: at a prompt, or in a script that waits for the job that it
        started."""
        waits = ("/subprocess.py", "/multiprocessing/popen_fork.py") if is_alone else ()
        return hasattr(sys, "ps1") or any(
            file.endswith(waits) or (file.endswith("/torch/multiprocessing/spawn.py") and function == "join")
            for file, _, function in self.latest.stack
        )

    def facts(self, live: Live) -> dict[str, Any]:
        """The facts about this rank for the event of a stall, or of an answer to `stacks`."""
        reading, (exception, samples_with_calls) = self._reading(), self._exception
        optional = {
            "calling": bool(reading.calls) and not self.progress.without_calls,
            "working": self.is_working(live),
            "busy": self.progress.is_busy,
            "waits_outside": self.latest.outside_wait,
            "exception": exception if samples_with_calls < 2 else "",  # or it goes on working in an `except`
            "workers": [
                {"pid": worker.pid, "stack": worker.stack} for worker in self._workers if worker.stack
            ],
        }
        facts = {
            "seconds": round(self.still(), 1),
            "calls": to_data(reading.calls),
            "recorded": reading.recorded,
        }
        return {**facts, **{key: value for key, value in optional.items() if value}}

    def doing(self) -> str:
        """Says in words what the rank is doing. One rank alone cannot know who is to blame."""
        stack = self.latest.stack
        if call := next((call for call in self._reading().calls if call.state == "open"), None):
            own = own_frame(stack)
            return f"waits for others in {call}" + (f", from {place([own])}" if own else "")
        return f"{'waits for others' if is_in_collective(stack) else 'is'} in {place(stack)}"
