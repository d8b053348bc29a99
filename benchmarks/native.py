"""What the two helpers of `native: log` cost."""

import json
import sys
import tempfile
from subprocess import DEVNULL

from .measure import PROGRAMS, Rows, run


def rows() -> Rows:
    yield "Case", "Cost"
    with tempfile.TemporaryDirectory() as folder:
        rank = {"DISTLOG_PROFILE": "all-json", "RANK": "1", "LOCAL_RANK": "1", "WORLD_SIZE": "2"}
        run(sys.executable, PROGRAMS / "followed_rank.py", variables=rank, cwd=folder, stderr=DEVNULL)
        with open(f"{folder}/costs.json") as file:
            costs = json.load(file)
    yield "Both helpers while the rank is silent, over a minute", f"{costs['idle']:.3%} of a core"
    yield "A decoder's flood on stderr, filed and collapsed", f"{costs['flood']:,.0f} lines a second"
    yield "Distinct lines on stdout, filed", f"{costs['distinct']:,.0f} lines a second"
    yield "The drain's peak memory after both", f"{costs['drain']:.1f} MB"
    yield "The follower's", f"{costs['follower']:.1f} MB"
