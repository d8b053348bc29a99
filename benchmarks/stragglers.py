"""How often `report` names the slow rank within three heartbeats, and how often a wrong one."""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, islice, product
from pathlib import Path

from .measure import PROGRAMS, Rows, run

STEPS, POLLS, SECONDS = (0.05, 0.2, 0.5, 1, 2), (0.1, 1), 31.5
Job = tuple[object, ...]


def on_gloo(
    pace: str, count: int, shapes: tuple[str, ...] = ("ddp", "mesh"), steps: tuple[float, ...] = STEPS
) -> list[Job]:
    seconds = SECONDS / (1 + float(pace) if pace[0] == "0" else 1)
    jobs = (("paced_job.py", shape, pace, seconds, step) for step, shape in product(steps, shapes))
    return list(islice(cycle(jobs), count))


def on_the_model(pace: str, count: int) -> list[Job]:
    jobs = (("gpu_job.py", pace, step, poll, SECONDS) for poll, step in product(POLLS, STEPS))
    return list(islice(cycle(jobs), count))


CASES = {
    "Model: rank 2 is 15% slower": on_the_model("0.15", 10),
    "Model: healthy": on_the_model("healthy", 20),
    "Model: healthy, and only rank 0 calls `.item()`": on_the_model("lead-syncs", 10),
    "Model: the GPU of rank 1 is slow": on_the_model("slow-gpu", 2),
    "gloo: rank 2 is 15% slower": on_gloo("0.15", 10),
    "gloo: healthy": on_gloo("healthy", 20),
    "gloo: another rank is 25% slower in each step": on_gloo("rotating", 2, steps=(0.2,)),
    "gloo: rank 0 saves for a second in every five": on_gloo("saves", 2, steps=(0.2,)),
    "gloo: a pipeline of four stages": on_gloo("healthy", 2, ("pipeline",), (0.2,)),
}


def outcome(job: Job) -> list[int]:
    """The slow ranks."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "beats.yaml").write_text("extends: live\nlive: {heartbeat: 10}")
        variables = {"DISTLOG_PROFILE": "beats.yaml", "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
        run(sys.executable, PROGRAMS / str(job[0]), *job[1:], variables=variables, cwd=folder)
        found = json.loads(run(sys.executable, "-m", "distlogcfg", "report", "--json", cwd=folder).stdout)
    return list(found["slow_ranks"])


def rows() -> Rows:
    yield "Job", "Runs", "Named rank 2", "Named another"
    with ThreadPoolExecutor(6) as pool:
        runs = {label: [pool.submit(outcome, job) for job in jobs] for label, jobs in CASES.items()}
        for label, futures in runs.items():
            found = [future.result() for future in futures]
            hits, others = found.count([2]), sum(ranks not in ([], [2]) for ranks in found)
            yield label, *map(str, (len(found), hits, others))
