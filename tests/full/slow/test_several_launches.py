"""Cases that take several launches of torchrun, in a row or side by side."""

import os
import sys

import pytest
from harness import RANKS_MEET, free_port, needs, parse
from identity.test_parents_and_children import RANK
from identity.test_run_folders import SPEAKS, runs
from launcher.test_run import CRASH, verdicts
from launcher.test_verdict import RANK_1_CRASHES, last_record
from live.test_stalls import check_rank_1_sleeps

pytestmark = needs("torch")

FAILS_ONCE = "log.info('step 1'); sys.exit(os.environ['TORCHELASTIC_RESTART_COUNT'] == '0')"
LOGGING_FILE = """
version: 1
handlers:
  file: {class: logging.FileHandler, filename: app.log, mode: w}
root: {level: INFO, handlers: [file]}
"""


def static_torchrun(port, *more):
    return "torchrun", "--nproc-per-node=2", f"--master-port={port}", "--rdzv-id=none", *more


def test_two_launches_on_one_port_get_a_folder_each_and_a_restart_stays(job):
    command = *static_torchrun(free_port(), "--max-restarts=1"), job.script(FAILS_ONCE)
    for _ in range(2):
        job.run(*command, DISTLOG_PROFILE="cluster")
    assert [len(job.report(run)["attempts"]) for run in runs(job)] == [2, 2]
    assert all(list(job.folder.glob(f"distlogs/{run}/launcher.*")) for run in runs(job))


def test_in_a_batch_job_each_launch_finds_its_folder_again_after_a_requeue(job):
    command = *static_torchrun(free_port()), job.script(SPEAKS)
    for restarts in (None, None, 1):
        job.run(*command, DISTLOG_PROFILE="cluster", SLURM_JOB_ID=9, SLURM_RESTART_COUNT=restarts)
    assert {run: len(job.report(run)["attempts"]) for run in runs(job)} == {"9.run0": 2, "9.run1": 1}


@pytest.mark.parametrize("run_id", [None, "same"])
def test_a_file_of_mode_w_is_emptied_once_for_each_launch(job, run_id):
    job.write("helper.py", "import logging; logging.warning('helper')")
    source = """
        import subprocess
        for number in range(200):
            log.info("line %d", number)
        subprocess.run([sys.executable, "helper.py"])
    """
    late = f"[ $RANK = 0 ] || sleep 1; {sys.executable} {job.script(source)}; {sys.executable} helper.py"
    for _ in range(2):
        command = "torchrun", "--standalone", "--nproc-per-node=2", "--no-python", "sh", "-c", late
        job.run(*command, DISTLOG_PROFILE=job.write("logging.yaml", LOGGING_FILE), DISTLOG_RUN_ID=run_id)
        lines = job.read("app.log").splitlines()
        assert [line for line in lines if line != "helper"] == [f"line {number}" for number in range(200)]


def test_the_launchers_of_two_nodes_give_one_verdict_on_one_console(job):
    source = """
        import torch.distributed as dist
        dist.init_process_group("gloo"), dist.barrier()
        assert dist.get_rank() != 3, "bad sample"
        dist.barrier()
    """
    flags = f"--nnodes=2 --nproc-per-node=2 --master-addr=127.0.0.1 --master-port={free_port()}"
    nodes = "".join(
        f"torchrun {flags} --node-rank={node} {job.script(source)} >> out 2>&1 & " for node in range(2)
    )
    job.run("sh", "-c", f"{nodes} wait", DISTLOG_PROFILE="live")
    console = job.read("out")
    assert console.count("Traceback (most") == console.count("Rank 3 failed first") == 1


def test_a_wrapper_shares_its_first_jobs_folder_and_the_files_have_the_exit_code(job):
    job.script(RANKS_MEET, RANK, name="rank.py")
    wrapper = """
        import subprocess
        log.info("starting")
        for failing in sys.argv[1:]:
            subprocess.run(["torchrun", "--standalone", "--nproc-per-node=2", "rank.py", failing])
        log.info("over")
    """
    job.python(wrapper, args=["1"], DISTLOG_PROFILE="cluster", OMP_NUM_THREADS=None)
    [run] = (job.folder / "distlogs").iterdir()
    launcher = parse(next(run.glob("launcher.*")).read_text())
    assert "OMP_NUM_THREADS" in launcher[0]["message"]
    assert {record["role"] for record in launcher} == {"launcher"}
    found = job.report("distlogs", code=1)
    assert (found["suspect_ranks"], found["first_failure"]["exit_code"], found["world_size"]) == ([1], 3, 2)
    job.python(wrapper, args=["none", "none"], DISTLOG_PROFILE="cluster", DISTLOG_DIR="sweep")
    assert len(os.listdir(job.folder / "sweep")) == 2


def test_two_agents_are_two_nodes_that_agree_on_the_run(job):
    script, port = job.script("log.info('hello')"), free_port()
    agents = [
        job.start(
            "torchrun", "--nnodes=2", f"--node-rank={node}", "--nproc-per-node=2", "--master-addr=127.0.0.1",
            f"--master-port={port}", script, DISTLOG_PROFILE="cluster", DISTLOG_LEAD="local:0",
        )
        for node in range(2)
    ]  # fmt: skip
    consoles = [job.finish(agent).of() for agent in agents]
    assert [
        [(record["rank"], record["local_rank"], record["world_size"]) for record in node] for node in consoles
    ] == [
        [(0, 0, 4)],
        [(2, 0, 4)],
    ]
    assert [path.name for path in (job.folder / "distlogs").iterdir()] == [f"127.0.0.1-{port}"]
    assert list(job.files()) == [f"rank0000{rank}" for rank in range(4)]


def test_an_agent_that_sees_only_its_own_files_blames_no_absent_rank(job, json_console):
    script, port = job.script(RANKS_MEET, RANK_1_CRASHES), free_port()
    flags = "--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"
    agents = [
        job.start(
            "torchrun",
            *flags,
            f"--node-rank={node}",
            script,
            DISTLOG_PROFILE="live",
            DISTLOG_DIR=f"node{node}",
        )
        for node in range(2)
    ]
    verdict = last_record(job.finish(agents[0], code=1).stderr)
    assert verdict["distlog"]["suspect_ranks"] == [1]
    assert "only 2 of 4 ranks have a file here" in verdict["distlog"]["evidence"]
    agents[1].terminate()
    verdict = last_record(job.finish(agents[1], code=1).stderr)
    assert (verdict["distlog"]["suspect_ranks"], verdict["distlog"]["cause"]) == ([], "signal")


def test_under_run_a_script_that_starts_one_nodes_ranks_leaves_one_job_in_one_folder(job):
    flags = f"--nnodes=2 --node-rank=$1 --master-addr=127.0.0.1 --master-port={free_port()}"
    job.write("node.sh", f"torchrun {flags} {job.script('log.info(1)')}")
    for node in [job.start("distlogcfg", "run", "--", "bash", "node.sh", rank) for rank in range(2)]:
        job.finish(node)
    [run] = os.listdir(job.folder / "distlogs")
    assert list(job.files()) == ["rank00000", "rank00001"] and job.report(run)["status"] == "finished"


@pytest.mark.parametrize(("last", "code"), [("true", 0), ("false", 1)])
def test_under_run_each_job_of_a_script_has_its_own_run_and_its_own_verdict(job, json_console, last, code):
    jobs = [job.script(source, name=name) for name, source in (("a.py", CRASH), ("b.py", "log.info('done')"))]
    job.write("two.sh", "".join(f"torchrun --standalone {script}\n" for script in jobs) + last)
    [verdict] = verdicts(job.cli("run", "--", "bash", "two.sh", code=code, SLURM_JOB_ID=77).stderr)
    assert "ValueError: bad x" in verdict["message"]
    assert job.report(verdict["distlog"]["folder"], code=1)["command"].endswith("a.py")
    assert (job.report("77")["status"], job.report("77")["command"][-4:]) == ("finished", "b.py")


def test_a_rank_that_sleeps_is_named_across_two_nodes_and_their_console_has_one_stall(job, json_console):
    flags = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    check_rank_1_sleeps(job, [*flags, "--node-rank=0"], [*flags, "--node-rank=1"])
