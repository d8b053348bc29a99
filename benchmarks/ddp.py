"""A gloo DDP step of a 256 x 256 layer on four ranks, each of which logs one record."""

import json
import subprocess
import sys
import tempfile
from statistics import median, quantiles

from .measure import PROGRAMS, Rows, run


def rows() -> Rows:
    yield "Profile", "ms, no record", "ms, one record", "Ratio", "Its quartiles"
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=4"]
    for profile in ("default", "cluster", "live"):
        variables = {"DISTLOG_PROFILE": profile, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        with tempfile.TemporaryDirectory() as folder:
            job = run(
                *torchrun,
                PROGRAMS / "ddp_steps.py",
                variables=variables,
                stderr=subprocess.DEVNULL,
                cwd=folder,
            )
        pairs = json.loads(job.stdout.splitlines()[-1])
        low, middle, high = quantiles(with_record / without for without, with_record in pairs)
        times = (f"{median(column):.2f}" for column in zip(*pairs, strict=True))
        yield f"`{profile}`", *times, f"{middle:.2f}", f"{low:.2f} to {high:.2f}"
