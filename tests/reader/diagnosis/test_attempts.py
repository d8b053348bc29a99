"""Several processes can have one rank without any restart, and `report` must see a failure in each."""

import sys

import pytest
from harness import as_rank, strict, wait_for
from runs import crash, event, line, on_this_host, stored, write_run

from distlogcfg._reader.diagnosis.non_ranks import non_ranks
from distlogcfg._reader.diagnosis.processes import Process


def reports(job, console, code):
    """What the files tell, and what the console does."""
    return [job.report(source, code=code) for source in ("distlogs", job.write("console.log", console))]


@pytest.mark.parametrize(
    ("name", "world_size", "suspects"),
    [
        ("spawn-lone-parent", 2, [0]),
        ("spawn-one-rank", 1, [0]),
        ("spawn-ranked-parent", 2, [1]),
        ("spawn-ranked-nodes", 4, [0]),
        ("spawn-ranked-nodes-healthy", 4, []),
        ("spawn-lone-nodes", 4, [0]),
    ],
)
def test_the_parents_of_spawned_ranks_are_no_attempts(tmp_path, report_on, name, world_size, suspects):
    folder = stored(name, tmp_path)
    files, console = report_on(folder / "run"), report_on(folder / "console.log")
    assert files["suspect_ranks"] == console["suspect_ranks"] == suspects
    assert files["world_size"] == console["world_size"] == world_size
    assert len(files["attempts"]) == 1


@pytest.mark.parametrize("variables", [{}, as_rank(0, 1)])
def test_a_driver_that_speaks_last_does_not_stand_for_the_ranks_that_it_ran(job, variables):
    rank = job.script("log.info('working'); assert os.environ['RANK'] == '0'", name="rank.py")
    driver = f"""
        import subprocess
        for rank in "01":
            subprocess.run([sys.executable, {str(rank)!r}], env=dict(os.environ, RANK=rank, WORLD_SIZE="2"))
        log.info("all done")
    """
    result = job.python(
        driver, DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs", DISTLOG_RUN_ID="a", **variables
    )
    for found in reports(job, result.stderr, 1):
        assert (found["suspect_ranks"], len(found["attempts"])) == ([1], 1)


def test_programs_that_run_side_by_side_are_one_attempt(job):
    shared = {"DISTLOG_PROFILE": "rank0", "DISTLOG_DIR": "distlogs", "DISTLOG_RUN_ID": "sweep"}
    script = job.script("open(sys.argv[1], 'w'); sys.stdin.read(); log.info('working'); 1 / int(sys.argv[1])")
    started = []
    for divisor in "01":
        started.append(job.start(sys.executable, script, divisor, stdin=-1, **shared))
        wait_for((job.folder / divisor).exists)
    console = "".join(job.finish(process, code=None, input=b"").stderr for process in started)
    for found in reports(job, console, 1):
        assert found["summary"] == "Rank 0 failed first: uncaught ZeroDivisionError: division by zero."


def test_a_lone_script_after_a_failed_job_is_no_second_attempt(job):
    shared = {"DISTLOG_PROFILE": "rank0", "DISTLOG_DIR": "distlogs", "DISTLOG_RUN_ID": "job"}
    console = job.python("log.info('preparing')", **shared).stderr
    for rank in range(2):
        console += job.python(
            f"log.info('working'); assert not {rank}", code=rank, **shared, **as_rank(rank, 2)
        ).stderr
    console += job.python("log.info('cleaning up')", **shared).stderr
    for found in reports(job, console, 1):
        assert (found["suspect_ranks"], found["world_size"]) == ([1], 2)


def test_a_parent_that_is_killed_after_its_ranks_have_ended_fails_the_run(job):
    driver = """
        import subprocess
        log.info("starting")
        rank = dict(os.environ, RANK="0", WORLD_SIZE="1")
        subprocess.run([sys.executable, "-c", "pass"], env=rank, check=True)
        os.kill(os.getpid(), 9)
    """
    job.python(driver, code=-9, DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs", DISTLOG_RUN_ID="a")
    found = job.report("distlogs", code=1)
    assert (found["first_failure"]["kind"], found["suspect_ranks"]) == ("vanished", [])


def test_a_console_with_two_runs_keeps_their_processes_apart(job):
    def run(at, ending):
        return [event(at, 0, "start", pid=at), ending(at + 1, pid=at + 2)]

    def fails(at, **more):
        return crash(at, 2, "KeyError", "x", **more)

    def warns(at, **more):
        return line(at, 2, "slow", "WARNING", **more)

    found = job.report(job.write("console.log", "".join(run(10, warns) + run(20, fails))), code=1)
    assert [attempt["status"] for attempt in found["attempts"]] == ["no failure seen", "failed"]
    found = job.report(job.write("console.log", "".join(run(10, fails) + run(20, warns))), code=0)
    assert [attempt["status"] for attempt in found["attempts"]] == ["failed", "no failure seen"]
    assert found["summary"].endswith("1 earlier attempt failed.")


def test_a_process_that_changes_its_rank_on_a_console_fails_under_the_new_one(job):
    lines = [event(0, 0, "start", pid=7), event(1, 0, "start"), crash(2, 3, "KeyError", "x", pid=7)]
    found = job.report(job.write("console.log", "".join(lines)), code=1)
    assert (found["suspect_ranks"], len(found["attempts"])) == ([3], 1)


def test_ranks_that_outlive_the_restart_of_one_belong_to_the_next_attempt_too(job):
    ranks = {rank: [event(0, rank, "start"), event(9, rank, "exit")] for rank in range(4)}
    ranks[2] = [event(0, 2, "start"), event(3, 2, "start", pid=7), event(9, 2, "exit", pid=7)]
    ranks[1][1:1] = [crash(8, 1, "KeyError", "x")]
    found = job.report(write_run(job.folder / "run", ranks), code=1)
    assert (found["suspect_ranks"], found["never_started_ranks"], len(found["attempts"])) == ([1], [], 2)


def test_a_child_that_speaks_before_its_lone_parent_makes_no_attempt_and_joins_none(job):
    script = """
        if os.fork() == 0:
            log.warning("first")
            os._exit(0)
        os.wait()
        log.info("second")
        assert sys.argv[1] == "works"
    """
    shared = {"DISTLOG_PROFILE": "rank0", "DISTLOG_DIR": "distlogs", "DISTLOG_RUN_ID": "a"}
    console = job.python(script, args=["fails"], code=1, **shared).stderr
    console += job.python(script, args=["works"], **shared).stderr
    for found in reports(job, console, 0):
        assert [attempt["status"] == "failed" for attempt in found["attempts"]] == [True, False]


def test_of_ranks_that_were_all_killed_the_one_whose_last_word_is_an_error_is_the_suspect(job):
    ranks = {rank: [event(0, rank, "start"), line(1, rank, "step")] for rank in range(4)}
    ranks[2].append(line(2, 2, "Error in training function", "ERROR"))
    found = job.report(on_this_host(write_run(job.folder / "run", ranks)), code=1)
    assert found["suspect_ranks"] == [2]


def lived(start, rank, *middle, end=None, launcher="torchrun", parent=None, **who):
    """One process's lines. Each of `middle` is a time, a function of `runs`, and its further arguments."""
    facts = {"event": "start", "launcher": launcher, "parent": parent}
    return [
        line(start, rank, "start", logger="distlogcfg", distlog=facts, **who),
        *(write(at, rank, *arguments, **who) for at, write, *arguments in middle),
        *([event(end, rank, "exit", **who)] if end else []),
    ]


def lone(start, *middle, pid=7, **more):
    return lived(start, 0, *middle, launcher=None, world_size=1, pid=pid, **more)


def pair(start, *middle, **more):
    """Two ranks, of which rank 1 says `middle`."""
    return [
        lived(start, rank, *middle * rank, end=start + 5, world_size=2, pid=100 * start + rank, **more)
        for rank in range(2)
    ]


def lightning(start, world_size, *middle):
    return [
        lived(
            start + rank,
            rank,
            *middle * rank,
            end=start + 5,
            world_size=world_size,
            pid=1 + rank,
            parent=1 if rank else None,
        )
        for rank in range(world_size)
    ]


def four(start, *middle, ranks=range(4), **more):
    return [
        lived(start, rank, *middle, pid=100 * start + rank, **{"host": f"h{rank // 2}", **more})
        for rank in ranks
    ]


BROKE = (crash, "KeyError", "x")
TIMED_OUT = (crash, "DistBackendError", "Watchdog caught collective operation timeout")
RETRYING = (line, "ProcessRaisedException: -- Process 1 terminated with the following error", "ERROR")
NODE_LOST = [*four(1, (20, *BROKE), ranks=(0, 1), end=21), *four(1, (600, *TIMED_OUT), ranks=(2, 3), end=601)]
SHAPES = {
    "a later script gives up": ([*pair(10), lone(20, (21, line, "no model", "CRITICAL"), end=22)], [True]),
    "a later script is killed": ([*pair(10), lone(20)], [True]),
    "a monitor is killed": ([lone(1, (12, line, "50%")), *pair(10)], [False]),
    "one of two programs gives up": (
        [lone(1, (3, line, "x", "CRITICAL"), end=4), lone(2, end=9, pid=8)],
        [True],
    ),
    "a parent is killed after two spawns": (
        [lone(1), *pair(10, parent=7), *pair(20, parent=7)],
        [False, True],
    ),
    "a parent tries again": (
        [lone(1, (16, *RETRYING), end=30), *pair(10, (12, *BROKE), parent=7), *pair(20, parent=7)],
        [True, False],
    ),
    "a rank runs a lone script": ([*pair(10), lone(12, end=13, parent=1000)], [False]),
    "a rank runs a smaller job": (
        [*pair(10), lived(12, 0, end=13, world_size=1, pid=7, parent=1000)],
        [False],
    ),
    "a job shrinks while the lost node lingers": (
        [*NODE_LOST, *four(60, ranks=(0, 1), end=900, attempt=1, world_size=2)],
        [True, False],
    ),
    "a lost node is replaced while it lingers": (
        [
            *NODE_LOST,
            *four(60, ranks=(0, 1), end=900, attempt=1),
            *four(60, ranks=(2, 3), end=900, host="new"),
        ],
        [True, False],
    ),
    "a container's pid recurs in another world": (
        [*lightning(1, 3, (4, *BROKE)), *lightning(20, 2)],
        [True, False],
    ),
}


@pytest.mark.parametrize(("processes", "failed"), SHAPES.values(), ids=SHAPES)
def test_which_attempts_failed(job, processes, failed):
    for text in sorted(text for process in processes for text in process):
        record = strict(text)
        with open(job.folder / f"rank{record['rank']:05d}.{record['host']}.jsonl", "a") as file:
            file.write(text)
    found = job.report(".", code=int(failed[-1]))
    assert [attempt["status"] == "failed" for attempt in found["attempts"]] == failed


def test_containers_that_share_a_host_name_and_a_pid_keep_their_ranks(job):
    lines = [
        event(0, 0, "start", pid=1),
        crash(1, 2, "KeyError", "x", pid=1),
        line(2, 3, "slow", "WARNING", pid=1),
    ]
    assert job.report(job.write("console.log", "".join(lines)), code=1)["suspect_ranks"] == [2]
    ranks = {rank: lived(rank, rank, end=None if rank == 1 else 9, pid=1) for rank in range(4)}
    found = job.report(write_run(job.folder / "run", ranks), code=1)
    assert found["vanished_ranks"] == [1]


def test_ranks_that_share_a_host_name_and_a_pid_are_each_compared_with_a_few_others(monkeypatch):
    compared = []
    monkeypatch.setattr(
        "distlogcfg._reader.diagnosis.non_ranks._went_on", lambda *pair: compared.append(pair)
    )
    ranks = [Process(rank, "pod", 1, 0, 4096, has_main=True, first=f"{rank:09}") for rank in range(4096)]
    assert non_ranks(ranks) == {} and 4096 <= len(compared) <= 4 * 4096
