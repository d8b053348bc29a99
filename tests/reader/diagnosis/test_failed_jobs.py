"""`report` names the right rank after torchrun jobs on gloo, from the files and from the console."""

import pytest
from harness import needs
from runs import stored

TRAIN = """
    import datetime, signal, time, torch, torch.distributed as dist, distlogcfg
    dist.init_process_group("gloo")
    group = dist.new_group(timeout=datetime.timedelta(seconds={timeout}))
    for step in range(3):
        if step == 2 and dist.get_rank() == 1:
            {fault}
        distlogcfg.bind(step=step)
        log.info("reducing")
        dist.all_reduce(torch.ones(1), group=group if step == 2 else None)
"""


def reports(report_on, folder):
    """The reports on the run folder, and on the console alone."""
    run, console = folder / "run", folder / "console.log"
    files, both = report_on(run), report_on(run, console)
    assert (both["suspect_ranks"], len(both["attempts"])) == (files["suspect_ranks"], len(files["attempts"]))
    return files, report_on(console)


def check_first_failure(files, console, rank, kind, words):
    assert (files["first_failure"]["rank"], files["first_failure"]["kind"]) == (rank, kind)
    assert words in files["first_failure"]["message"]
    assert files["suspect_ranks"] == console["suspect_ranks"] == [rank]
    assert files["vanished_ranks"] == ([rank] if kind == "vanished" else [])


@needs("torch")
@pytest.mark.parametrize(
    ("fault", "timeout", "kind", "words"),
    [
        ("raise ValueError('bad batch')", 100, "crashed", "ValueError: bad batch"),
        ("os.kill(os.getpid(), signal.SIGKILL)", 100, "vanished", "SIGKILL"),
        ("time.sleep(200)", 5, "stuck", "job.py:9"),
    ],
    ids=["raises", "killed", "sleeps"],
)
def test_the_rank_is_named_after_a_real_job(job, report_on, fault, timeout, kind, words):
    variables = {"DISTLOG_PROFILE": "cluster", "DISTLOG_DIR": ".", "DISTLOG_RUN_ID": "run"}
    result = job.torchrun(TRAIN.format(fault=fault, timeout=timeout), ranks=2, code=1, **variables)
    job.write("console.log", result.stderr)
    check_first_failure(*reports(report_on, job.folder), 1, kind, words)


@pytest.mark.parametrize(
    ("name", "rank", "kind", "words"),
    [("rank-exits", 2, "exited", "exited while"), ("worker-raises", 1, "crashed", "OSError: bad shard")],
)
def test_the_rank_is_named_among_four(tmp_path, report_on, name, rank, kind, words):
    files, console = reports(report_on, stored(name, tmp_path))
    assert files["world_size"] == 4
    check_first_failure(files, console, rank, kind, words)


def test_a_restart_that_succeeds_lists_the_attempt_that_failed(tmp_path, report_on):
    files, _ = reports(report_on, stored("restart-succeeds", tmp_path))
    assert (files["first_failure"], files["suspect_ranks"]) == (None, [])
    assert [attempt["status"] for attempt in files["attempts"]] == ["failed", "finished"]
    assert files["attempts"][0]["first_failure"]["rank"] == 2


def test_a_healthy_run_blames_nobody(tmp_path, report_on):
    for found in reports(report_on, stored("healthy", tmp_path)):
        assert (found["first_failure"], found["suspect_ranks"], found["vanished_ranks"]) == (None, [], [])


def test_a_rank_that_is_ended_inside_all_reduce_shows_where_it_stood(tmp_path, report_on):
    files, _ = reports(report_on, stored("sigterm-in-all-reduce", tmp_path))
    assert files["suspect_ranks"] == [0]
    assert sum(peers["count"] for peers in files["positions"] if peers["where"].startswith("all_reduce")) == 3


def test_an_extra_collective_on_one_rank_is_a_mismatch(tmp_path, report_on):
    files, _ = reports(report_on, stored("extra-collective", tmp_path))
    assert (files["first_failure"]["cause"], files["suspect_ranks"]) == ("collective-mismatch", [1])


def test_the_log_dir_of_torchrun_is_read_with_its_ranks(tmp_path, report_on):
    found = report_on(stored("torchrun-log-dir", tmp_path) / "out")
    assert found["suspect_ranks"] == [1] and "ZeroDivisionError" in found["summary"]
