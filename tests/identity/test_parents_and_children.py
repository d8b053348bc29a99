"""One job has one folder and the right ranks, whoever starts it."""

import os
import sys

import pytest
from harness import as_rank, events, free_port, needs, parse

RANK = "log.info('working'); print('printed'); sys.exit(3 * (os.environ['RANK'] == sys.argv[1]))"
BORROWS_ITS_ENVIRONMENT = """
    import subprocess
    {before}
    ranks = []
    for rank in "012":
        theirs = dict(RANK=rank, LOCAL_RANK=rank, WORLD_SIZE="3", LOCAL_WORLD_SIZE="3", MASTER_PORT="1")
        os.environ.update(theirs, MASTER_ADDR="127.0.0.1")
        {during}
        ranks.append(subprocess.Popen([sys.executable, "rank.py", "none"]))
        {after}
    [rank.wait() for rank in ranks]
    log.warning("all done")
"""


LOGS, RESTORES = "log.info('launching')", "[os.environ.pop(name) for name in theirs]"


@pytest.mark.parametrize(
    ("before", "during", "after"),
    [("", "", ""), (LOGS, LOGS, ""), (LOGS, "", RESTORES), ("", LOGS, RESTORES)],
)
def test_a_launcher_that_sets_rank_in_its_own_environment_is_no_rank(job, before, during, after):
    job.script(RANK, name="rank.py")
    result = job.python(BORROWS_ITS_ENVIRONMENT.format(**locals()), DISTLOG_PROFILE="cluster")
    working = [(record["rank"], record["role"]) for record in result.of() if record["message"] == "working"]
    assert (working, result.stdout) == ([(0, "main")], "printed\n")
    assert (result.of()[-1]["role"], result.of()[-1]["rank"]) == ("launcher", None)
    [run] = (job.folder / "distlogs").iterdir()
    assert [record["message"] for record in parse(next(run.glob("launcher.*")).read_text())] == ["all done"]
    found = job.report("distlogs")
    assert (found["status"], found["world_size"], len(found["attempts"])) == ("finished", 3, 1)


def test_a_task_that_copies_its_rank_into_rank_keeps_its_launcher_and_its_children(job):
    job.script("log.warning('helper')", name="helper.py")
    result = job.python(
        """
        import subprocess
        os.environ.update(RANK="1", WORLD_SIZE="2", LOCAL_RANK="1", MASTER_ADDR="a", MASTER_PORT="1")
        log.warning("rank")
        subprocess.run([sys.executable, "helper.py"])
        """,
        DISTLOG_PROFILE="cluster",
        PMI_RANK=1,
        PMI_SIZE=2,
        MPI_LOCALRANKID=1,
    )
    assert [(record["rank"], record["role"]) for record in result.of()] == [(1, "main"), (1, "child")]
    assert (
        os.listdir(job.folder / "distlogs") == ["mpich"]
        and len(events(job.files()["rank00001"], "start")) == 1
    )


def test_a_script_that_runs_after_a_crash_does_not_hide_the_job(job):
    for rank in range(2):
        job.python(f"assert not {rank}", code=rank, DISTLOG_PROFILE="cluster", **as_rank(rank, 2))
    job.python("log.info('plotting')", DISTLOG_PROFILE="cluster")
    first, second, *_ = job.call("report", "distlogs", code=1).stdout.splitlines()
    assert (
        first.startswith("Rank 1")
        and second == "Read distlogs/env. distlogs holds 1 other run; name one to read it."
    )
    assert "Read distlogs/env" in job.call("view", "distlogs").stderr


def test_a_launcher_that_crashes_before_any_rank_leaves_its_crash(job):
    job.run(sys.executable, job.write("torchrun", "1 / 0"), code=1, DISTLOG_PROFILE="cluster")
    assert "ZeroDivisionError" in job.report("distlogs", code=1)["summary"]


SPAWN = """
    import torch.distributed as dist, torch.multiprocessing as mp
    if __name__ == "__mp_main__":
        log.warning("importing in %d", os.getpid())

    def run(index, port):
        log.info("first line")
        print("printed by", index, flush=True)
        # The group gives each process the other's rank, and has the last word.
        dist.init_process_group("gloo", init_method=f"tcp://127.0.0.1:{port}", rank=1 - index, world_size=2)
        log.info("index %d in the group", index)
        dist.barrier()
        dist.destroy_process_group()
        log.info("index %d after the group", index)
        if index == 1:
            raise KeyError("missing")

    if __name__ == "__main__":
        try:
            mp.start_processes(run, (int(sys.argv[2]),), nprocs=2, start_method=sys.argv[1])
        except mp.ProcessRaisedException as error:
            assert "missing" in str(error)
            print("caught")
"""


def check_children_are_ranks(job, method, **parent):
    result = job.python(
        SPAWN, args=[method, free_port()], DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs", **parent
    )
    routine = [record["message"] for record in result.of() if record["level"] == "INFO"]
    assert routine == ["first line", "index 1 in the group", "index 1 after the group"]
    early = [
        (record["rank"], record["world_size"], record["role"])
        for record in result.of()
        if record["level"] == "WARNING"
    ]
    assert sorted(early) == ([(0, 2, "main"), (1, 2, "main")] if method == "spawn" else [])
    assert result.stdout == "printed by 0\ncaught\n"
    [crash] = events(result.python_records, "crash")
    assert (crash["rank"], crash["level"], crash["exception"]["type"]) == (0, "CRITICAL", "KeyError")
    assert len(list((job.folder / "distlogs").iterdir())) == 1
    assert '"suspect_ranks": [\n    0\n  ]' in job.call("report", "distlogs", "--json", code=1).stdout
    assert job.cli("report", "-", input=result.stderr, code=1).stdout.startswith("Rank 0 failed first")


@needs("torch")
@pytest.mark.core_torch
@pytest.mark.parametrize("parent", [{}, as_rank(0, 1)])
def test_mp_spawn_children_are_ranks_from_their_first_line(job, parent):
    check_children_are_ranks(job, "fork", **parent)
