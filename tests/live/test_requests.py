"""The file through which `stacks` and `set` reach a running job."""

import json

import pytest

from distlogcfg._live import requests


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


def test_an_inbox_gives_each_request_once_and_none_from_before_it_was_made(tmp_path):
    folder, path, owner = str(tmp_path), tmp_path / requests.NAME, tmp_path.stat().st_uid
    old, first, second = (requests.Request(name, "stacks") for name in ("old", "first", "second"))
    requests.post(folder, old, owner)
    inbox = requests.Inbox(folder)
    requests.post(folder, first, owner)
    assert inbox.take() == [first]
    assert inbox.take() == []
    path.rename(tmp_path / "away")
    assert inbox.take() == []
    (tmp_path / "away").rename(path)
    requests.post(folder, second, owner)
    assert inbox.take() == [second]
