"""`file.max_size`"""

import os
import sys

import pytest
from harness import as_rank, events, strict, wait_for

BOUNDED = "extends: cluster\nfile: {max_size: %s}\nconsole: false"
FLOOD = """
    import multiprocessing, time
    def flood(name):
        for number in range(1500):
            log.info("%s %d", name, number), time.sleep(float(sys.argv[1]))
    workers = [multiprocessing.get_context("fork").Process(target=flood, args=[name]) for name in "ab"]
    [worker.start() for worker in workers], flood("main"), [worker.join() for worker in workers]
"""
ALL = sorted(f"{name} {number}" for name in ("a", "b", "main") for number in range(1500))


def flood(job, size, pause=0, ending=""):
    script, profile = job.script(FLOOD, ending), job.write("p.yaml", BOUNDED % size)
    return job.start(sys.executable, script, pause, DISTLOG_PROFILE=profile, **as_rank(0, 1))


def viewed(job):
    result = job.call("view", "--json")
    return list(map(strict, result.stdout.splitlines())), result.stderr


def said(records):
    return sorted(record["message"] for record in records if record["logger"] == "app")


def test_the_files_stay_within_twice_the_size_and_keep_the_start_and_the_newest(job):
    job.finish(flood(job, "100KB", ending="raise KeyError('the end')"), code=1)
    assert 100_000 < sum(path.stat().st_size for path in job.folder.glob("distlogs/*/*")) < 210_000
    (records, told), found = viewed(job), job.report(code=1)
    assert (
        len(events(records, "start")) == 1 and "were dropped" in told and "were dropped" in found["notes"][0]
    )
    assert (found["launcher"], len(found["attempts"])) == ("env", 1) and "'the end'" in found["summary"]


def test_two_parts_read_as_one_and_lose_nothing(job):
    job.finish(flood(job, "600KB"))
    records, told = viewed(job)
    assert len(list(job.folder.glob("distlogs/*/*.jsonl*"))) == 2
    assert (said(records), len(events(records, "start")), told) == (ALL, 1, "")


def test_a_collector_that_follows_the_name_loses_nothing(job):
    process, opened = flood(job, "200KB", pause=0.002), {}
    [path] = wait_for(lambda: list(job.folder.glob("distlogs/*/*.jsonl")))
    while not opened or process.poll() is None or path.stat().st_ino not in opened:
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            continue
        if opened.setdefault(os.fstat(descriptor).st_ino, descriptor) != descriptor:
            os.close(descriptor)
    lines = []
    for descriptor in opened.values():
        with open(descriptor) as file:
            lines += file
    assert len(opened) > 3 and said(map(strict, lines)) == ALL


@pytest.mark.parametrize(
    ("size", "words"), [("big", "such as 500MB"), ("500", "too small"), ("-1MB", "not valid")]
)
def test_a_bad_size_is_refused(job, size, words):
    result = job.cli("check", job.write("p.yaml", BOUNDED % size), code=2)
    assert words in result.stdout + result.stderr
