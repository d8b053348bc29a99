"""The heartbeat of real processes, and how `set` tells by it which job is running."""

import json
import signal
import sys

import pytest
from harness import as_rank, events, strict, wait_for

pytestmark = pytest.mark.usefixtures("json_console")

FAST = "extends: live\nlive: {interval: 0.1, heartbeat: 0.3, stall: %s}"
WORK = """
    import time
    def compute():
        time.sleep(600)
    logging.getLogger("myapp.data")
    compute()
"""


def start(job, *sources, stall="false", name="job.py", **variables):
    job.write("fast.yaml", FAST % stall)
    variables = {"DISTLOG_PROFILE": "fast.yaml", **as_rank(0, 1), **variables}
    return job.start(sys.executable, job.script(*sources, name=name), **variables)


def heartbeats(job, count, run="*"):
    def found():
        return [
            heartbeat
            for own in job.files(f"distlogs/{run}/rank*.jsonl").values()
            for heartbeat in events(own, "heartbeat")
        ]

    return wait_for(lambda: len(found()) >= count and found())


def test_a_heartbeat_has_places_and_memory_is_small_is_not_shown_and_hides_no_stall(job):
    process = start(job, WORK, stall=0.5)
    heartbeat = heartbeats(job, 3)[-1]
    facts = heartbeat["distlog"]
    assert facts["places"][0] == {"place": "compute (job.py:6)", "share": 1}
    assert 0 < facts["memory"]["rank"] <= facts["memory"]["used"] < facts["memory"]["limit"]
    assert facts["waiting"] is None and len(json.dumps(heartbeat)) < 1000
    wait_for(lambda: events(job.files()["rank00000"], "stall"))
    process.kill()
    assert not events(job.finish(process, None).records, "heartbeat")


def test_false_turns_it_off(job):
    job.write("off.yaml", "extends: live\nlive: {interval: 0.1, heartbeat: false, stall: 0.5}")
    job.start(sys.executable, job.script(WORK), DISTLOG_PROFILE="./off.yaml", **as_rank(0, 1))
    records = wait_for(lambda: (own := job.files().get("rank00000", [])) and events(own, "stall") and own)
    assert not events(records, "heartbeat") and records[0]["distlog"]["live"]["heartbeat"] == 0


def test_pages_that_workers_share_are_counted_once(job):
    script = """
        import multiprocessing, time
        shared = b"x" * 300_000_000
        for _ in range(4):
            multiprocessing.get_context("fork").Process(target=time.sleep, args=[600]).start()
        open("forked", "w").close()
        time.sleep(600)
    """
    start(job, script)
    wait_for((job.folder / "forked").exists)
    # The next heartbeat may have been measured between two forks, so this takes one that began after it.
    memory = heartbeats(job, len(heartbeats(job, 1)) + 2)[-1]["distlog"]["memory"]
    assert memory["workers"] > 200
    assert 300 <= memory["rank"] + memory["workers"] < 400


def test_a_rank_that_is_killed_has_its_memory_in_the_report(job):
    script = """
        import time
        kept = [time.sleep(0.03) or b"x" * (5_000_000 + step) for step in range(60)]
        time.sleep(600)
    """
    process = start(job, script)
    wait_for(lambda: heartbeats(job, 2)[-1]["distlog"]["memory"].get("rank", 0) > 300)
    process.send_signal(signal.SIGKILL), job.finish(process, None)
    found = job.report(code=1)
    assert "its memory grew from" in found["first_failure"]["evidence"][-1]
    assert "out of memory" not in json.dumps(found)


def test_set_changes_neither_of_two_running_jobs_and_finds_the_only_one(job):
    first, _ = (start(job, WORK, name=f"{name}.py", DISTLOG_RUN_ID=name) for name in ("first", "second"))
    heartbeats(job, 1, "first"), heartbeats(job, 1, "second")
    said = job.call("set", "--level", "DEBUG", code=2).stderr
    assert (
        "distlogs/first" in said
        and "distlogs/second" in said
        and not list(job.folder.glob("distlogs/*/requests.json"))
    )
    first.kill(), job.finish(first, None)
    (job.folder / "distlogs/first").joinpath(
        next((job.folder / "distlogs/first").glob("*.jsonl")).name
    ).touch()
    said = job.call("set", "--level", "DEBUG", "--logger", "myap.data").stdout
    assert "No rank has a logger 'myap.data' so far. Did you mean 'myapp.data'?" in said
    assert "No rank has" not in job.call("set", "--level", "DEBUG", "--logger", "myapp").stdout
    listed = map(strict, job.call("runs", "--json").stdout.splitlines())
    assert {row["run"]: row["status"] for row in listed} == {"first": "failed", "second": "running"}
