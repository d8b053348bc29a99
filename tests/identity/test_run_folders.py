"""Each launch has a folder of its own."""

import os
import sys

from harness import as_rank, events, needs_programs, wait_for

from distlogcfg._identity.run_id import numbered_run

SPEAKS = "log.info('step 1')"


def runs(job):
    return sorted(os.listdir(job.folder / "distlogs"))


@needs_programs("mpiexec.mpich")
def test_two_mpich_jobs_at_once_get_a_folder_each_also_behind_a_wrapper(job):
    command = "mpiexec.mpich", "-n", "2", "sh", "-c", f"{sys.executable} {job.script(SPEAKS)}; true"
    for process in [job.start(*command, DISTLOG_PROFILE="cluster") for _ in range(2)]:
        job.finish(process)
    assert [len(job.files(f"distlogs/{run}/rank*.jsonl")) for run in runs(job)] == [2, 2]


def test_jobs_with_no_id_that_share_a_folder_say_so(job):
    variables = {"DISTLOG_PROFILE": "live", "MASTER_ADDR": "head", "MASTER_PORT": 1, **as_rank(0, 2)}
    first = job.start(
        sys.executable, job.script("import time; time.sleep(600)", name="first.py"), **variables
    )
    wait_for(job.files)
    with open(job.folder / "console", "w") as console:
        job.start(*first.args, **variables, stderr=console)
    wait_for(
        lambda: len(events(job.files()["rank00000"], "start")) == 2 and "another job" in job.read("console")
    )
    assert "mixes 2 jobs" in job.report(code=None)["notes"][0]
    assert "none was changed" in job.call("set", "--level", "DEBUG", code=2).stderr


def test_a_folder_that_cannot_keep_the_count_of_launches_is_tried_once(tmp_path):
    (tmp_path / "9.run0").mkdir()
    (tmp_path / "9.run0/.restart0").symlink_to("/dev/full")
    assert numbered_run("9", "abc", {}, str(tmp_path)) == "9.abc"
    assert os.listdir(tmp_path) == ["9.run0"]


def test_the_numbers_of_a_batch_jobs_launches_run_out(tmp_path):
    for number in range(1000):
        (tmp_path / f"9.run{number}").mkdir()
        (tmp_path / f"9.run{number}/.restart0").write_text(f"launch{number}\n")
    names = [numbered_run("9", token, {}, str(tmp_path)) for token in ("launch999", "abc")]
    assert names == ["9.run999", "9.abc"]
