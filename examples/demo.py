"""Runs train.py on four ranks, without distlogcfg and under six profiles. Two leave files in ./distlogs."""

import os
import subprocess
import sys
from pathlib import Path

RUNS = [
    (None, "text"),
    ("rank0", "text"),
    ("live", "text"),
    ("quiet", "json"),
    ("all-json", "json"),
    ("debug-rank0", "text"),
    ("all-ranks", "text"),
]
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "4"]


def main() -> int:
    base = {name: value for name, value in os.environ.items() if not name.startswith("DISTLOG_")}
    base.update(OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
    counts = {}
    for profile, style in RUNS:
        chosen = {"DISTLOG_PROFILE": profile, "DISTLOG_FORMAT": style} if profile else {}
        words = [
            *(f"{name}={value}" for name, value in chosen.items()),
            "torchrun --nproc-per-node 4 train.py",
        ]
        print(f"\n$ {' '.join(words)}", flush=True)
        command = [*TORCHRUN, str(Path(__file__).with_name("train.py"))]
        job = subprocess.run(
            command, env=base | chosen, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        print(job.stdout, end="")
        if job.returncode:
            return job.returncode
        counts[profile or "no profile"] = job.stdout.count("\n")
    print("\nLines of output:", ", ".join(f"{name} {count}" for name, count in counts.items()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
