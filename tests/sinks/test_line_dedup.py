"""The console shows a repeated line once for the job, and counts the rest."""

import logging
import os
import sys

import pytest
from harness import RANKS_MEET, as_rank, needs

from distlogcfg._sinks.dedup.line_dedup import LineDedup

STORES = """
    def stores():
        links = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        return [link for link in links if "distlogcfg-" in os.path.basename(link)]
"""


def test_a_metric_that_stays_constant_loses_no_line(job):
    result = job.python("for _ in range(12): log.info('lr 0.1')", DISTLOG_PROFILE="default")
    assert [record.get("repeated") for record in result.of()] == [None] * 12


def test_the_leads_lines_on_stderr_all_show_and_the_other_ranks_copies_do_not(job):
    script = "for step in range(50): print('step', step, file=sys.stderr), print('lr 0.1', file=sys.stderr)"
    result = job.ranks(RANKS_MEET, script, ranks=3, DISTLOG_PROFILE="all-json")
    ranks = [record["rank"] for record in result.of("stderr") if "repeated" not in record]
    assert ranks.count(0) == 100 and len(ranks) <= 106


def test_extra_makes_a_warning_new_bind_does_not_and_errors_always_show(job):
    result = job.python(
        """
        import distlogcfg
        for step in range(3):
            distlogcfg.bind(step=step)
            log.warning("same")
            log.warning("shard", extra={"shard": step})
            log.error("broken")
        """,
        DISTLOG_PROFILE="default",
    )
    assert sorted(result.messages()) == ["broken"] * 3 + ["same"] + ["shard"] * 3


def test_a_warning_is_the_same_whichever_way_it_is_formatted(job):
    script = (
        "import distlogcfg\nfor value in (1, [1]): distlogcfg.bind(v=value), log.warning('x', extra={'a': 1})"
    )
    assert job.python(script, DISTLOG_PROFILE="default").messages() == ["x"]


def test_the_programs_that_a_driver_runs_do_not_silence_each_other(job):
    job.script("log.warning('slow')", name="trial.py")
    driver = (
        "import subprocess; log.warning('go'); [subprocess.run([sys.executable, 'trial.py']) for _ in 'ab']"
    )
    assert job.python(driver, DISTLOG_PROFILE="default").messages() == ["go", "slow", "slow"]


def test_the_next_copy_after_the_window_carries_the_count():
    dedup = LineDedup(60, show=None)
    record = logging.makeLogRecord({"name": "app", "levelno": logging.WARNING, "msg": "slow"})
    assert [dedup.admit(record) for _ in range(4)] == [0, None, None, None]
    record.created += 61
    assert dedup.admit(record) == 3


def test_many_distinct_lines_take_bounded_memory_and_lose_no_count():
    shown = []
    dedup = LineDedup(60, lambda record, count: shown.append(count))
    records = (
        logging.makeLogRecord(
            {"name": "app", "levelno": 30, "msg": f"line {number // 7}", "lineno": number // 7}
        )
        for number in range(70_000)
    )
    held = list(map(dedup.admit, records)).count(None)
    assert len(dedup._lines) <= 1024
    dedup.flush()
    assert held == sum(shown) == 60_000


@needs("torch")
def test_a_warning_that_all_ranks_and_every_epochs_workers_share_shows_once(job):
    script = job.script(
        STORES,
        """
        import torch
        class Data:
            def __len__(self):
                return 2
            def __getitem__(self, index):
                log.warning("slow disk")
                return index
        for epoch in range(2):
            list(torch.utils.data.DataLoader(Data(), num_workers=2))
        [path] = stores()
        os.write(1, f"{path} {oct(os.stat(path).st_mode)}\\n".encode())
        """,
    )
    result = job.finish(job.fork_ranks(script, profile="default", DISTLOG_DIR="distlogs"))
    assert result.messages() == ["slow disk"]
    assert [messages.count("slow disk") for messages in job.filed()] == [4, 4]
    [(path, mode)] = {tuple(line.split()) for line in result.stdout.splitlines()}
    assert mode == "0o40700" and not os.path.exists(path)


@pytest.mark.parametrize("variables", [{}, as_rank(1, MASTER_ADDR="127.0.0.1", MASTER_PORT=29500)])
def test_two_runs_in_a_row_do_not_silence_each_other(job, variables):
    for _ in range(2):
        assert job.python("log.warning('slow')", DISTLOG_PROFILE="default", **variables).messages() == [
            "slow"
        ]


def test_two_jobs_at_once_do_not_silence_each_other_and_a_killed_one_is_swept(job):
    script = job.script(STORES, "log.warning('slow'); print(*stores(), flush=True); sys.stdin.read()")
    jobs = [
        job.start(sys.executable, script, stdin=-1, DISTLOG_PROFILE="default", **as_rank(1, MASTER_PORT=port))
        for port in (29500, 29501)
    ]
    paths = [process.stdout.readline().decode().strip() for process in jobs]
    jobs[0].kill()
    assert [job.finish(process, code=None).messages() for process in jobs] == [["slow"], ["slow"]]
    assert all(paths) and not any(map(os.path.exists, paths))


def test_warnings_that_differ_only_in_numbers_show_five_times_and_are_then_counted(job):
    script = """
        for number in range(40):
            log.warning("sample %d is too long", number)
            log.error("sample %d is broken", number)
        log.warning("sample 40 is too long")  # another line of code
    """
    result = job.python(script, DISTLOG_PROFILE="quiet", DISTLOG_DIR="distlogs")
    warnings = [
        (record["message"].split()[1], record.get("repeated"))
        for record in result.of()
        if record["level"] == "WARNING"
    ]
    assert warnings == [*((str(number), None) for number in (0, 1, 2, 3, 4, 40)), ("5", 35)]
    assert (len(result.of()), len(job.filed()[0])) == (47, 81)


def side_by_side(job, script, hosts, per_host, **variables):
    """Ranks that wait for each other before and after the script. Each host's have a token of their own."""
    wait = """
        import time
        open(f"at{0}-{{os.environ['RANK']}}", "w")
        while not all(os.path.exists(f"at{0}-{{rank}}") for rank in range(int(os.environ["WORLD_SIZE"]))):
            time.sleep(0.02)
    """
    path, size = job.script(wait.format(0), script, wait.format(1)), hosts * per_host
    ranks = [
        job.start(
            sys.executable,
            path,
            **as_rank(rank, size, LOCAL_RANK=rank % per_host, LOCAL_WORLD_SIZE=per_host),
            MASTER_PORT=rank // per_host,
            DISTLOG_RUN_ID="run",
            DISTLOG_PROFILE="quiet",
            **{name: template.format(host=rank // per_host) for name, template in variables.items()},
        )
        for rank in range(size)
    ]
    records = [record for rank in ranks for record in job.finish(rank).of()]
    for path in job.folder.glob("at?-*"):
        path.unlink()
    return records


def test_the_count_at_exit_is_one_line_for_all_ranks(job):
    records = side_by_side(job, "for _ in range(20_000): log.warning('slow')", 1, 4)
    assert sorted(record.get("repeated", 0) for record in records) in ([0, 19_999], [0, 20_000])


def test_similar_warnings_show_five_times_for_a_host(job):
    records = side_by_side(job, "log.warning('cuda:%s lacks bf16', os.environ['RANK'])", 1, 8)
    assert sorted(record.get("repeated", 0) for record in records) == [0] * 5 + [1]


@pytest.mark.parametrize(("folder", "copies"), [("shared", 1), ("local{host}", 3), ("", 3)])
def test_a_warning_of_every_host_shows_once_if_they_share_the_folder_and_again_in_a_rerun(
    job, folder, copies
):
    for _ in range(2):
        assert len(side_by_side(job, "log.warning('old driver')", 3, 1, DISTLOG_DIR=folder)) == copies


def test_the_count_at_exit_is_one_line_for_all_hosts(job):
    records = side_by_side(job, "for _ in range(100): log.warning('slow')", 2, 2, DISTLOG_DIR="shared")
    assert sorted(record.get("repeated", 0) for record in records) in ([0, 99], [0, 100])


def test_a_table_whose_rows_come_in_another_order_on_each_rank_is_shown_once(job):
    script = "rows = ['a | MISSING', 'b | MISSING'][:: 1 - 2 * int(os.environ['RANK'])]\n"
    script += "log.warning('REPORT\\n' + '\\n'.join(rows))"
    assert len(job.ranks(script, RANKS_MEET, DISTLOG_PROFILE="rank0").messages()) == 1
