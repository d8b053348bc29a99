"""The pure parts: what counts as progress, and what a request may be."""

import json

import pytest

from distlogcfg._common.collectives import Call, Group
from distlogcfg._live import requests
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


@pytest.mark.parametrize(
    "entry",
    [
        {"action": "import"},
        {"class": "os.system"},
        {"level": "DEBUG"},
        {"ranks": "1-"},
        {"logger": "x" * 999},
        {"seconds": float("nan")},
        {"id": ["x"]},
    ],
)
def test_a_request_that_is_not_plain_data_is_ignored(tmp_path, entry):
    good, path = {"id": "a", "action": "set", "level": 10}, tmp_path / requests.NAME
    path.write_text(json.dumps([{**good, **entry}, 7, good]))
    path.chmod(0o644)
    assert requests.read(str(tmp_path), [path.stat().st_uid]) == [requests.Request(**good)]


def test_the_file_is_bounded_and_only_its_owner_may_write_it(tmp_path):
    folder, path, owner = str(tmp_path), tmp_path / requests.NAME, tmp_path.stat().st_uid
    for number in range(200):
        requests.post(folder, requests.Request(str(number), "stacks", "1".ljust(1800)), owner)
    assert requests.read(folder, [owner])[-1].id == "199" and path.stat().st_size <= requests.MAX_BYTES
    assert requests.read(folder, [owner + 1]) == []
    path.chmod(0o664)
    assert requests.read(folder, [owner]) == []
