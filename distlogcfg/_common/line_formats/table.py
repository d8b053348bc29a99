"""Every form of line that the reader knows. To add one, add an entry: a test checks its sample.

The first entry whose pattern matches the start of a line, and whose `read` gives a record, wins.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from ..parsed_record import Kind, Record, make_record
from . import crash_lines, launcher_lines, logger_lines, native_lines

Read = Callable[[re.Match[str], str | None], Record | None]
"""Makes the record. It also gets the time of a record close by, for a line whose own time has no year."""


class LineFormat(NamedTuple):
    logger: str
    """Of the record that the sample gives."""
    pattern: re.Pattern[str]
    read: Read
    sample: str


class Block(Protocol):
    """A record of several lines, which is still open."""

    is_complete: bool

    def take(self, line: str) -> bool: ...
    def record(self) -> Record: ...


def _plain(logger: str, level: str | None, kind: Kind, pattern: str, sample: str) -> LineFormat:
    """A line whose message is the pattern's group `text`."""
    return LineFormat(
        logger, re.compile(pattern), lambda match, _: make_record(logger, level, match["text"], kind), sample
    )


def _launcher(logger: str, pattern: str, sample: str) -> LineFormat:
    """A launcher's or a scheduler's line. Only these can say how a rank or a job ended."""
    return LineFormat(logger, re.compile(pattern), partial(launcher_lines.read_line, logger), sample)


NATIVE = (
    LineFormat(
        "nccl", native_lines.NCCL, native_lines.read_nccl, "gpu-a1:71:90 [0] NCCL INFO Using network IB"
    ),
    _plain("nccl", "WARNING", Kind.NCCL, r"NCCL WARN (?P<text>.*)", "NCCL WARN Cuda failure 'out of memory'"),
    _plain("nccl", "INFO", Kind.NCCL, r"(?P<text>NCCL version .*\S)", "NCCL version 2.27.3+cuda12.9"),
    LineFormat(
        "c10", native_lines.C10, native_lines.read_glog, "[W203 12:00:01.1 socket.cpp:464] The socket is slow"
    ),
    LineFormat(
        "torch",
        native_lines.GLOG,
        native_lines.read_glog,
        "W0203 12:00:01.100000 71 torch/hub.py:5] A warning",
    ),
    _plain(
        "gloo", "INFO", Kind.C10, r"(?P<text>\[Gloo\] .*\S)", "[Gloo] Rank 0 is connected to 1 peer ranks."
    ),
    _plain(
        "text",
        None,
        Kind.FRAME,
        native_lines.FRAME,
        "frame #0: c10::Error::Error() + 0x96 (0x7f in libc10.so)",
    ),
)
"""What a rank's own native code writes."""

FORMATS = (
    *NATIVE,
    _launcher(
        "slurm",
        r" *(?:srun|slurmstepd[\w.-]*): (?:error: |(?P<routine>))(?P<text>.*)",
        "srun: error: gpu-a1: task 2: Killed",
    ),
    _launcher(
        "slurm",  # from 25.05, slurmstepd does not give its name
        r"(?:\[(?P<time>[\dT:.-]+)\] )?error: +(?P<text>(?:\*\*\* (?:JOB|STEP) |Detected \d+ oom).*)",
        "[2026-02-03T12:00:03.410] error: Detected 1 oom_kill event in StepId=4.0.",
    ),
    _launcher("pbs", r"=>> PBS: (?P<text>.*)", "=>> PBS: job killed: walltime 3610 exceeded limit 3600"),
    _launcher(
        "memory",  # the kernel, or a hook of the site's scheduler
        r"(?:\[ *[\d.]+\] )?(?P<text>(?:Job \S+ has (?:exceeded|gone over) .{0,20}memory"
        r"|(?:Memory cgroup o|O)ut of memory: Kill|[Cc]group.{0,30}mem\w* limit).*)",
        "Job 5150 has exceeded memory allocation on node gpu-a1",
    ),
    _launcher(
        "lsf", r"(?P<text>TERM_[A-Z]+: .*|Exited with exit code \d+\.)", "TERM_OWNER: job killed by owner."
    ),
    _launcher("jsrun", r"ERROR: +(?P<text>One or more process.*)", "ERROR:  One or more process terminated"),
    _launcher(
        "mpirun",
        r"a non-zero exit code\. (?P<text>Per user-direction, the job has been aborted)",
        "a non-zero exit code. Per user-direction, the job has been aborted.",
    ),
    _launcher("pdsh", r"pdsh@\S+ (?P<text>.*)", "pdsh@gpu-a1: gpu-a2: ssh exited with exit code 1"),
    _launcher(
        "pals",
        r"(?P<text>\S+: rank \d+ (?:died from signal|exited with code) \d+.*)",
        "gpu-a1: rank 1 died from signal 6",
    ),
    _launcher(
        "lightning",
        r"(?P<text>\[rank: \d+\] (?:Child process with PID|Received SIGTERM).*)",
        "[rank: 1] Received SIGTERM: 15",
    ),
    _launcher(
        "shell",
        r"(?P<text>\S+: line \d+: +\d+ "
        r"(?:Killed|Segmentation|Aborted|Bus error|Floating|Illegal|Terminated|Hangup).*)",
        "job.sh: line 12: 4101 Killed    python fit.py",
    ),
    _launcher(
        "shell",
        r"(?P<text>(?:Killed|Terminated|Segmentation fault|Aborted|Bus error)(?: +\(core dumped\))?)\s*$",
        "Segmentation fault (core dumped)",
    ),
    LineFormat(
        "py.warnings",
        logger_lines.WARNING,
        logger_lines.read_warning,
        "/job/fit.py:25: FutureWarning: it is deprecated",
    ),
    LineFormat(
        "train",
        logger_lines.MAY_HAVE_HEAD,
        logger_lines.read_logged,
        "2026-02-03 12:00:01,100 - train - INFO - step 1",
    ),
    LineFormat(
        "progress", logger_lines.BAR, logger_lines.read_bar, " 50%|#####     | 5/10 [00:01<00:01,  5.00it/s]"
    ),
)


def parse_line(line: str, near: str | None, formats: Sequence[LineFormat] = FORMATS) -> Record | None:
    """The record of one line, or None if the line has no known form."""
    for _, pattern, read, _ in formats:
        if (match := pattern.match(line)) and (record := read(match, near)):
            return record
    return None


def open_block(line: str, is_from_torchs_hook: bool, before: str) -> Block | None:
    """Begins the record of several lines that this line opens. `before` is the same writer's last line."""
    return crash_lines.open_crash(line, is_from_torchs_hook, before) or launcher_lines.open_notice(line)
