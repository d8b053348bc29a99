"""The ways in which jobs end on an ordinary day."""

import signal
import sys

import pytest
from harness import as_rank, wait_for
from runs import stored

SERVES = """
    import signal, time
    asked = []
    signal.signal(signal.SIGTERM, lambda *_: asked.append(1))
    log.info("serving")
    open(f"ready{os.environ.get('RANK', 0)}", "w").close()
    while not asked:
        time.sleep(0.01)
"""
RAISES_IT_AGAIN = "signal.signal(signal.SIGTERM, signal.SIG_DFL); signal.raise_signal(signal.SIGTERM)"


def started(job, *sources, ranks=None):
    launcher = ["torchrun", "--standalone", f"--nproc-per-node={ranks}"] if ranks else [sys.executable]
    with open(job.folder / "console", "w") as console:
        script = job.script(*sources)
        process = job.start(*launcher, script, DISTLOG_PROFILE="live", stdout=console, stderr=console)
    wait_for(lambda: len(list(job.folder.glob("ready*"))) == (ranks or 1))
    return process


def test_a_job_that_is_ended_from_outside_has_no_suspect(tmp_path, report_on):
    """Not even a rank that had no time to leave its stack."""
    run = stored("sigterm-to-all", tmp_path) / "run"
    next(run.glob("rank00001.*.stack")).write_text("")
    found = report_on(run)
    assert found["first_failure"]["cause"] == "signal"
    assert found["suspect_ranks"] == found["vanished_ranks"] == []


def test_a_rank_that_alone_is_sent_sigterm_is_named(tmp_path, report_on):
    found = report_on(stored("sigterm-to-one-rank", tmp_path) / "run")
    assert found["summary"].startswith("Rank 1 ended with signal 15 (SIGTERM), which its")


@pytest.mark.parametrize(("ending", "ranks"), [("", None), ("", 2), (RAISES_IT_AGAIN, None)])
def test_a_server_that_stops_cleanly_has_not_failed(job, ending, ranks):
    process = started(job, SERVES, ending, ranks=ranks)
    process.terminate()
    job.finish(process, code=None)
    assert job.report()["status"] == "finished" and "verdict" not in job.read("console")


def test_a_suspended_job_has_not_failed(job):
    process = started(job, SERVES)
    process.send_signal(signal.SIGSTOP)
    assert job.report()["status"] == "running"
    [path] = job.folder.glob("distlogs/*/rank*.jsonl")
    year = job.files()["rank00000"][0]["time"][:4]
    elsewhere = job.read(path).replace(f'"time":"{year}', '"time":"2020').replace('"host":"', '"host":"far-')
    job.write("copy/rank00000.far.jsonl", elsewhere)
    found = job.report("copy")
    assert (found["status"], found["vanished_ranks"]) == ("no failure seen", [])
    assert "may be suspended" in found["summary"]


def test_an_error_that_is_followed_by_exit_code_0_is_no_failure(job):
    job.python("log.critical('the upload failed')", DISTLOG_PROFILE="cluster")
    assert (job.report()["status"], job.report()["summary"]) == ("finished", "No rank failed.")


@pytest.mark.parametrize(("pause", "reason"), [(0, ", after: no data"), (1.5, "")])
def test_sys_exit_has_its_place_and_only_a_fresh_line_as_its_reason(job, pause, reason):
    job.python(
        f"import time; log.warning('no data'); time.sleep({pause})\nsys.exit(1)",
        code=1,
        DISTLOG_PROFILE="live",
    )
    assert job.report(code=1)["summary"] == f"Rank 0 exited with exit code 1 at job.py:4{reason}."


def test_an_exit_code_that_nobody_recorded_is_called_unknown(job):
    source = "log.info('step 1'); raise SystemExit(1)"
    job.python(source, code=1, DISTLOG_PROFILE="cluster", DISTLOG_DIR="alone")
    assert "the exit code of rank 0 is unknown" in job.report("alone")["summary"]
    job.cli("run", "--", sys.executable, job.script(source), code=1)
    assert job.report(code=1)["first_failure"]["exit_code"] == 1


def test_a_printed_traceback_explains_a_failing_exit_and_an_interrupt_blames_nobody(job):
    script = "import traceback\ntry: {}['key']\nexcept KeyError: traceback.print_exc(), sys.exit(2)"
    job.python(script, code=2, DISTLOG_PROFILE="cluster", DISTLOG_DIR="a", **as_rank(0, 1))
    assert job.report("a", code=1)["first_failure"]["message"] == "KeyError: 'key'"
    job.python("raise KeyboardInterrupt", code=None, DISTLOG_PROFILE="cluster", **as_rank(0, 1))
    assert "Traceback" not in job.report(code=1)["summary"]


@pytest.mark.parametrize("variables", [{}, as_rank(0, 1)])
def test_an_exit_with_a_message_is_a_failed_run(job, variables):
    assert (
        job.python("sys.exit('no dataset')", code=1, DISTLOG_PROFILE="cluster", **variables).stderr
        == "no dataset\n"
    )
    found = job.report("distlogs", code=1)
    assert "no dataset" in found["summary"] and found["first_failure"]["exit_code"] == 1
