"""What the reader refuses, under a small limit on memory."""

import gzip
import json
import subprocess

import pytest
from runs import crash, event, line, write_run

WRONG = [[1], {"a": 1}, 1.5, "text", True]
FACTS = ("launcher", "profile", "parent", "run", "live", "gpus", "command", "launch", "code", "calls")
FACTS += ("ranks", "seconds", "memory", "places")


def limited(job, *arguments, code):
    return job.run("sh", "-c", 'ulimit -v 700000; exec distlogcfg "$@"', "-", *arguments, code=code)


@pytest.mark.parametrize("command", ["report", "view"])
def test_an_endless_line_and_an_endless_world_are_refused(job, command):
    (job.folder / "long.log.gz").write_bytes(gzip.compress(b"x" * 10**7) * 100)
    assert "a line of more than 16 MB" in limited(job, command, "long.log.gz", code=2).stderr
    write_run(job.folder / "run", {0: [event(0, 0, "start", world_size=10**9)]})
    assert "1,000,000,000 ranks; the limit is" in limited(job, command, "run", code=2).stderr


@pytest.mark.parametrize("value", WRONG, ids=repr)
def test_a_fact_of_the_wrong_type_is_passed_over(tmp_path, report_on, value):
    def damaged(seconds, name):
        return line(seconds, 0, name, world_size=1, distlog={"event": name, **dict.fromkeys(FACTS, value)})

    lines = [damaged(0, "start"), damaged(1, "heartbeat"), damaged(2, "stall"), damaged(2, "ended")]
    lines += [crash(3, 0, "KeyError", "'x'", world_size=1), damaged(4, "exit")]
    assert (
        "KeyError"
        in report_on(write_run(tmp_path / "run", {0: lines}), "--html", tmp_path / "a.html")["summary"]
    )


@pytest.mark.parametrize("options", [[], ["--json"]], ids=json.dumps)
def test_a_closed_pipe_does_not_change_the_exit_code(job, options):
    write_run(job.folder / "run", {0: [event(0, 0, "start"), crash(1, 0, "KeyError", "'x'")]})
    process = job.start("distlogcfg", "report", "run", *options, stderr=subprocess.DEVNULL)
    process.stdout.close()
    assert process.wait() == 1
