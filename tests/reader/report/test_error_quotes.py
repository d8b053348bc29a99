"""Rules that hold whatever words a library chooses."""

import pytest

WORK = "".join(f"2026-03-02 09:2{minute}:00 INFO train: step {minute} done\n" for minute in range(6))
TOP = 'Traceback (most recent call last):\n  File "/job/fit.py", line 9, in <module>\n    main()\n'
OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=4.0.\n"
EXIT = "srun: error: a01: task 0: Exited with exit code 1\n"


def said(found):
    return " ".join([found["summary"], *found["first_failure"]["evidence"]])


@pytest.mark.parametrize(
    "head", ["[2026-03-02 09:30:00 TP0] Scheduler hit an exception", "The engine stopped"]
)
@pytest.mark.parametrize(("after", "status"), [("", "failed"), (WORK, "no failure seen")])
def test_a_traceback_in_mid_line_ended_the_job_unless_work_follows(report_on, head, after, status):
    traceback = TOP.replace("<module>", "serve") + "KeyError: 'pages'\n"
    assert report_on(text=f"{WORK}{head}: {traceback}{after}")["status"] == status


def test_the_last_line_of_a_message_is_quoted(report_on):
    message = "RuntimeError: it could not start\nFirst detail\nSecond detail\nThird detail\n"
    message += "Reason: the licence ran out\n"
    assert "the licence ran out" in said(report_on(text=TOP + message))


def test_of_copies_that_tore_each_other_a_whole_one_is_quoted(report_on):
    whole = "OSError: the shard /data/07.tar is empty"
    found = report_on(text=f"{TOP}OSError: the shOSError: the shard /data/07.tar is empty\n{TOP}{whole}\n")
    assert found["first_failure"]["message"] == whole


@pytest.mark.parametrize(
    ("exception", "cause"),
    [
        ("RuntimeError: a helper went away", "host-oom"),
        ("EOFError", "host-oom"),
        ("KeyError: 'labels'", "exception"),
    ],
)
def test_a_reported_kill_beats_any_exception_but_a_plain_bug(report_on, exception, cause):
    assert report_on(text=f"{WORK}{TOP}{exception}\n{OOM}")["first_failure"]["cause"] == cause


def test_the_earliest_unusual_error_is_quoted_as_a_guess(report_on):
    usual = "Error: the cache is cold\n"
    ending = f"{usual}Error: no mesh in grid.h5\nError: giving up\nsee the manual\nElapsed: 3 s\n{EXIT}"
    found = report_on(text=f"{usual}{WORK * 2}{ending}")
    assert "no mesh in grid.h5 (a guess)" in found["summary"] and "Elapsed" not in said(found)


def test_the_first_line_keeps_the_path_at_the_end_of_a_message(job):
    job.write(
        "a.log",
        f"{TOP}ValueError: {'the image cannot be decoded, ' * 9}in /data/train/shard-0042/000123.jpg\n",
    )
    assert "/data/train/shard-0042/000123.jpg" in job.cli("report", "a.log", code=1).stdout.splitlines()[0]


@pytest.mark.parametrize(
    "line", ["saved /ckpt/step9000/model.pt", "saved /ckpt/step9000", "saved e=1-step=9000.ckpt"]
)
def test_a_number_in_a_path_is_no_step(report_on, line):
    assert report_on(text=f"[rank0]:train/step: 12\n[rank0]:{line}\n")["positions"][0]["step"] == 12


@pytest.mark.parametrize(("hour", "is_advised"), [("09", True), ("19", False)])
def test_more_time_is_not_advised_for_a_job_that_had_stopped_working(report_on, hour, is_advised):
    ending = (
        f"slurmstepd: error: *** JOB 4 ON a01 CANCELLED AT 2026-03-02T{hour}:26:00 DUE TO TIME LIMIT ***\n"
    )
    assert ("Raise --time" in report_on(text=WORK + ending)["first_failure"]["advice"]) == is_advised
