"""What counts as progress."""

import pytest

from distlogcfg._common.collectives import Call, Group
from distlogcfg._live.progress import Progress, Sample

FIRST = Sample(counters=1, position="a", has_logged=False, is_in_collective=False, now=0, cpu=0)
COLLECTIVE, MESSAGE = Call(Group("0", "nccl"), 3), Call(Group("0", "nccl", "", "0,1", True), 3, "recv")


@pytest.mark.parametrize(
    ("changes", "calls", "still"),
    [
        ({"cpu": 0.01}, [], 5),
        ({"position": "b"}, [], 0),
        ({"has_logged": True}, [], 0),
        ({"cpu": 4}, [], 0),
        ({"cpu": 5, "is_in_collective": True}, [], 5),
        ({"cpu": 5, "position": "b", "has_logged": True}, [COLLECTIVE], 5),
        ({"counters": 2}, [COLLECTIVE], 0),
        ({"cpu": 5}, [MESSAGE], 5),
        ({"has_logged": True}, [MESSAGE], 0),
        ({"now": 9999}, [], 11),
    ],
)
def test_progress(changes, calls, still):
    progress = Progress()
    progress.observe(FIRST, 5)
    progress.observe(FIRST._replace(**{"now": 5, **changes}), 5)
    assert progress.still(calls) == still
