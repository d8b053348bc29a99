"""A real Slurm cluster of two nodes, on this host."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import (
    NATIVE_DEATH,
    NCCL,
    ROOT,
    check_native_death,
    free_port,
    needs,
    needs_programs,
    parse,
    wait_for,
)

pytestmark = needs_programs("srun", "slurmd", "slurmctld", "munged", "ip", "unshare", "nsenter")
WHO = """
    import distlogcfg
    log.warning("shared")
    log.error(distlogcfg.identity().launcher)
    print("printed")
"""


@pytest.fixture(scope="module")
def cluster():
    """The start of a command line that runs on the cluster."""
    unshare = ["unshare", "--net", "--uts"]
    if os.geteuid() or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs root, and the right to make namespaces")
    home = Path(tempfile.mkdtemp())  # a socket's path must be short
    command = [*unshare, "bash", Path(__file__).with_name("slurm.sh"), home]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout.readline() == b"ready\n", (home / "daemons.log").read_text()
        yield ["nsenter", f"--target={server.pid}", "--net", "--uts", "env", f"SLURM_CONF={home}/slurm.conf"]
    shutil.rmtree(home)


def places(records):
    found = [record for record in records if record["level"] == "ERROR"]
    return sorted(
        (record["rank"], record["local_rank"], record["world_size"], record["message"]) for record in found
    )


def test_srun_tasks_are_ranks_that_share_a_run_and_their_repeats(job, cluster):
    result = job.run(*cluster, "srun", "-n3", sys.executable, job.script(WHO), DISTLOG_PROFILE="cluster")
    assert places(result.records) == [(rank, rank, 3, "slurm") for rank in range(3)]
    assert (result.messages().count("shared"), result.stdout) == (1, "printed\n")
    [run] = (job.folder / "distlogs").iterdir()
    assert run.name.endswith(".0") and run.name[:-2].isdecimal() and len(job.files()) == 3


@needs("nvidia")
def test_under_srun_native_lines_are_records_up_to_an_abort(job, cluster):
    command = ["srun", "-n2", sys.executable, job.script(NCCL, NATIVE_DEATH)]
    result = job.run(*cluster, *command, code=None, DISTLOG_PROFILE="all-json")
    check_native_death(result.stdout + result.stderr)


def test_a_batch_script_without_srun_is_a_lone_process(job, cluster):
    batch = ["sbatch", "--wait", "-n2", "--error=batch.err", f"--wrap={sys.executable} {job.script(WHO)}"]
    job.run(*cluster, *batch, DISTLOG_PROFILE="rank0")
    assert places(parse((job.folder / "batch.err").read_text())) == [(0, 0, 1, "None")]


@needs("torch")
def test_torchrun_inside_srun_has_the_last_word(job, cluster):
    torchrun = ["torchrun", "--standalone", "--nproc-per-node=2", job.script(WHO)]
    result = job.run(*cluster, "srun", "-n1", *torchrun, DISTLOG_PROFILE="rank0")
    assert places(result.python_records) == [(0, 0, 2, "torchrun"), (1, 1, 2, "torchrun")]
    assert result.stdout == "printed\n"


def test_a_wrapper_script_under_srun_gets_the_output_that_it_captures(job, cluster):
    job.write("count.py", "print(42)")
    wrapper = job.write(
        "wrapper.sh", 'N=$(python count.py); echo "$SLURM_PROCID has $N"; python count.py; true'
    )
    result = job.run(*cluster, "srun", "-n2", "bash", wrapper, DISTLOG_PROFILE="rank0")
    assert sorted(result.stdout.splitlines()) == ["0 has 42", "1 has 42", "42"]


def test_the_reader_takes_ranks_from_sruns_labels(job, cluster):
    script = job.script("if os.environ['SLURM_PROCID'] == '1': raise KeyError('shard')")
    console = job.run(*cluster, "srun", "-n2", "--label", sys.executable, script, code=1).stderr
    assert job.cli("report", "-", input=console, code=1).stdout.startswith("Rank 1 failed first: KeyError")


def test_an_interactive_shell_is_no_rank_and_the_jobs_started_from_it_are_right(job, cluster):
    script = job.script(
        "import distlogcfg; open(sys.argv[1], 'a').write(f'{distlogcfg.identity().launcher} ')"
    )
    python = f"{sys.executable} {script}"
    commands = f"""
        [ $SLURM_PROCID = 0 ] || exit 0
        {python} shell
        srun --overlap -n2 {python} step
        sbatch --wait --mem=1 -N1 -n2 -w b --wrap '{python} batch; srun {python} batch-step'
    """
    shell = [
        "srun",
        "-n2",
        "-w",
        "a",
        "--mem=1",
        "--pty",
        "bash",
        "--norc",
        "-i",
        job.write("typed.sh", commands),
    ]
    job.run("script", "-qec", shlex.join(map(str, [*cluster, *shell])), "/dev/null", SHELL="/bin/sh")
    found = {name: (job.folder / name).read_text() for name in ("shell", "step", "batch", "batch-step")}
    assert found == {"shell": "None ", "step": "slurm slurm ", "batch": "None ", "batch-step": "slurm slurm "}


def run_on_two_nodes(job, cluster, commands):
    """The report on a batch job, which must have left one folder."""
    script = job.write("batch.sh", f"#!/bin/bash\n{commands}\nwait\n")
    job.run(*cluster, "sbatch", "--wait", "-N2", "-n2", script, DISTLOG_PROFILE="cluster")
    assert len(os.listdir(job.folder / "distlogs")) == 1
    return job.report("distlogs")


@needs_programs("mpirun.openmpi")
def test_mpirun_on_two_nodes_leaves_one_folder(job, cluster):
    mpirun = f"mpirun.openmpi --allow-run-as-root --bind-to none -n 2 {sys.executable} {job.script(WHO)}"
    # Open MPI knows its own node by name, and starts that node's ranks without srun.
    found = run_on_two_nodes(job, cluster, f"unshare --uts sh -c 'hostname a; {mpirun}'")
    assert (found["launcher"], found["world_size"], found["never_started_ranks"]) == ("openmpi", 2, [])


@needs("torch")
def test_one_srun_of_torchrun_for_each_node_leaves_one_folder(job, cluster):
    torchrun = f"torchrun --nnodes=2 --master-addr=127.0.0.1 --master-port={free_port()}"
    steps = (
        f"srun -N1 -n1 -w {'ab'[node]} {torchrun} --node-rank={node} {job.script(WHO)} &" for node in range(2)
    )
    found = run_on_two_nodes(job, cluster, "\n".join(steps))
    assert (found["launcher"], found["world_size"], found["never_started_ranks"]) == ("torchrun", 2, [])


@needs_programs("jq")
def test_the_recipe_requeues_one_task_of_an_array_without_the_faulty_node(job, cluster):
    """The last task has the array's own id, and no host is named as its node is."""
    recipe = re.search(r"(?s)#!/bin/bash\n#SBATCH.*?(?=```)", (ROOT / "docs/ops.md").read_text())[0]
    recipe = recipe.replace("--nodes=16 --ntasks-per-node=8", "--nodes=1 --ntasks-per-node=2 --array=0-1")
    recipe = recipe.replace("if distlogcfg run", "srun true\nif distlogcfg run").replace(
        " python ", " sh on-node.sh "
    )
    job.write("on-node.sh", 'exec unshare --uts sh -c "hostname host-$SLURMD_NODENAME; exec python $1"')
    source = """
        log.info("step 1")
        open("ran", "a").write(os.environ["SLURM_ARRAY_TASK_ID"])
        if os.environ["SLURM_ARRAY_TASK_ID"] == "1" and "SLURM_RESTART_COUNT" not in os.environ:
            raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    """
    job.script(source, name="train.py")
    number = job.run(
        *cluster, "sbatch", "--parsable", job.write("batch.sh", recipe), SCRATCH=job.folder
    ).stdout.strip()

    def shown():
        return job.run(*cluster, "scontrol", "show", "job", f"{number}_1").stdout

    wait_for(lambda: re.search("JobState=(COMPLETED|FAILED)", shown()), seconds=180)
    first = job.report(number, "--attempt", "0", code=1)
    [faulty] = first["next"]["exclude_hosts"]
    assert f"ExcNodeList={faulty}" in shown() and "JobState=COMPLETED" in shown()
    assert (job.report(number)["status"], job.report(number)["hosts"]) == (
        "finished",
        [f"host-{node}" for node in {"a", "b"} - {faulty}],
    )
    assert job.read("ran").count("0") == 2, "the healthy task ran again"
    assert "    | Logs: " in job.read(f"slurm-{number}_1.out")
