"""What heartbeats tell `report`: whether a job lives, and whether it ran out of memory."""

import json
import os
import time

import pytest
from runs import EPOCH, crash, heartbeat, live_start, write_run


def with_heartbeats(folder, ages):
    """Each rank's last heartbeat was so many seconds ago."""
    now = time.time() - EPOCH.timestamp()
    return write_run(
        folder,
        {rank: [live_start(now - 9000, rank), heartbeat(now - age, rank)] for rank, age in enumerate(ages)},
    )


@pytest.mark.parametrize(
    ("ages", "status", "words"),
    [
        ([10, 50, 100, 170], "running", "live"),
        ([300, 320, 310, 900], "no failure seen", "No rank has written for 5 min"),
        ([300, 300, 300, 300], "no failure seen", "killed as a whole"),
        ([10, 20, 900, 30], "running", "rank 2 has had no heartbeat for 15 min"),
    ],
)
def test_heartbeats_tell_whether_a_job_on_other_hosts_lives_and_name_no_suspect(
    tmp_path, report_on, ages, status, words
):
    found = report_on(with_heartbeats(tmp_path / "run", ages))
    assert (found["status"], found["suspect_ranks"]) == (status, []) and words in found["summary"]


@pytest.mark.parametrize(
    ("skew", "written", "status"), [(3000, 20, "running"), (-3000, 400, "no failure seen")]
)
def test_the_time_of_the_file_beats_a_skewed_clock(tmp_path, report_on, skew, written, status):
    folder = with_heartbeats(tmp_path / "run", [skew] * 4)
    for path, age in ((folder, 9000), *((path, written) for path in folder.iterdir())):
        os.utime(path, (time.time() - age,) * 2)
    assert report_on(folder)["status"] == status


@pytest.mark.parametrize(("last", "is_oom"), [(58_000, True), (20_000, False)])
def test_out_of_memory_is_said_only_near_the_limit(tmp_path, report_on, last, is_oom):
    lines = {
        rank: [live_start(0, rank), crash(2500, rank, "RuntimeError", "Connection closed by peer")]
        for rank in range(4)
    }
    sizes = [2100 + (last - 2100) * minute // 40 for minute in range(41)]
    lines[2][1:] = [heartbeat(60 * minute, 2, size, size + 500) for minute, size in enumerate(sizes)]
    found = report_on(write_run(tmp_path / "run", lines))
    figures = f"its memory grew from 2.1 to {last // 1000} GB in 40 minutes; the limit was 60 GB"
    assert found["suspect_ranks"] == [2] and figures in found["first_failure"]["evidence"]
    assert ("out of memory" in json.dumps(found), figures in found["summary"]) == (is_oom, is_oom)


@pytest.mark.parametrize(
    ("of", "words"), [("host", "the host had 60 GB"), ("cgroup", "cgroup's limit was 60 GB")]
)
def test_the_limit_is_named_as_the_hosts_or_a_cgroups(tmp_path, report_on, of, words):
    last = heartbeat(60, 0, 58_000, 59_000, world_size=1).replace('"limit"', f'"of":"{of}","limit"')
    summary = report_on(write_run(tmp_path / "run", {0: [live_start(0, 0, world_size=1), last]}))["summary"]
    assert "out of memory" in summary and words in summary
