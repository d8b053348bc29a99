"""MPI, and the launchers that live inside a Python program."""

import os
import re
import sys

import pytest
from harness import NATIVE_DEATH, NCCL, ROOT, check_native_death, events, free_port, needs, needs_programs

OPEN_MPI = ["mpirun.openmpi", "--oversubscribe", *["--allow-run-as-root"] * (os.geteuid() == 0)]


@pytest.mark.parametrize(
    ("command", "launcher"),
    [
        pytest.param(OPEN_MPI, "openmpi", marks=needs_programs("mpirun.openmpi")),
        pytest.param(["mpiexec.mpich"], "mpich", marks=needs_programs("mpiexec.mpich")),
    ],
)
def test_mpi_processes_are_ranks(job, command, launcher):
    script = job.script(
        """
        import distlogcfg, time
        log.info("routine"), log.warning("shared"), print("printed")
        log.error(distlogcfg.identity().launcher)
        open(f"done{os.getpid()}", "w")
        while sum(name.startswith("done") for name in os.listdir()) < 3:
            time.sleep(0.01)
        """
    )
    # As from a batch script, whose Slurm variables every process inherits.
    result = job.run(*command, "-n", 3, sys.executable, script, DISTLOG_PROFILE="cluster", SLURM_PROCID=0)
    errors = [record for record in result.of() if record["level"] == "ERROR"]
    found = sorted(
        (record["rank"], record["local_rank"], record["world_size"], record["message"]) for record in errors
    )
    assert found == [(rank, rank, 3, launcher) for rank in range(3)]
    assert sorted(result.messages()) == [launcher] * 3 + ["routine", "shared"]
    assert result.stdout.splitlines() == ["printed"]
    assert len(list((job.folder / "distlogs").iterdir())) == 1 and len(job.files()) == 3


@pytest.mark.parametrize(
    ("command", "suspects"),
    [
        pytest.param(OPEN_MPI, [1], marks=needs_programs("mpirun.openmpi")),
        pytest.param(["mpiexec.mpich"], [], marks=needs_programs("mpiexec.mpich")),
    ],
)
def test_the_reader_takes_mpiruns_word_for_a_rank_that_was_killed(job, command, suspects):
    """MPICH names only a pid."""
    script = job.script(
        """
        import time
        os.kill(os.getpid(), 9) if os.getenv("PMIX_RANK", os.getenv("PMI_RANK")) == "1" else time.sleep(99)
        """
    )
    result = job.run(*command, "-n", 2, sys.executable, script, code=None)
    found = job.report("-", input=result.stdout + result.stderr, code=1)
    assert "ended with signal 9" in found["summary"] and found["suspect_ranks"] == suspects


@needs("nvidia")
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(OPEN_MPI, marks=needs_programs("mpirun.openmpi")),
        pytest.param(["mpiexec.mpich"], marks=needs_programs("mpiexec.mpich")),
    ],
)
def test_under_mpi_native_lines_are_records_up_to_an_abort(job, command):
    script = job.script(NCCL, NATIVE_DEATH)
    result = job.run(*command, "-n", 2, sys.executable, script, code=None, DISTLOG_PROFILE="all-json")
    check_native_death(result.stdout + result.stderr)


@pytest.mark.libraries
@needs("lightning")
@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_the_lightning_example_says_nothing_twice(job, strategy):
    result = job.run(
        sys.executable,
        ROOT / "examples/lightning_trainer.py",
        strategy,
        DISTLOG_PROFILE="rank0",
        DISTLOG_DIR="distlogs",
    )
    launcher = {"ddp": "lightning", "ddp_spawn": "mp.spawn"}[strategy]
    assert [record["message"] for record in events(result.python_records, "start")] == [
        f"2 processes under {launcher}"
    ]
    assert job.report("distlogs")["launcher"] == launcher and len(os.listdir(job.folder / "distlogs")) == 1
    assert result.said("all_ranks") == [(0, "process 0 is done"), (1, "process 1 is done")]
    assert {record["world_size"] for record in result.of("all_ranks")} == {2}
    assert result.said("fit") == [(0, "trained for 4 steps")]
    assert [record["rank"] for record in result.of("progress")] == [0]
    messages = [record["message"] for record in result.python_records]
    assert len(set(messages)) == len(messages) and any("GPU available" in message for message in messages)
    assert result.stdout.count("training is over") == 1 and "\r" not in result.stdout + result.stderr


@pytest.mark.libraries
@needs("accelerate")
@pytest.mark.parametrize(
    "launch",
    [
        "debug_launcher(train, num_processes=2)",
        "notebook_launcher(train, num_processes=2, use_port=sys.argv[1])",
    ],
)
def test_accelerates_in_process_launchers_start_ranks(job, launch):
    result = job.python(
        """
        from accelerate import PartialState, debug_launcher, notebook_launcher
        from accelerate.logging import get_logger
        def train():
            log.info("first line")
            state = PartialState(cpu=True)
            get_logger("adapter").info("routine")
            log.error("process %d", state.process_index)
            state.wait_for_everyone()
            state.destroy_process_group()
        """,
        launch,
        args=[free_port()],
        DISTLOG_PROFILE="rank0",
    )
    assert result.said() == [(0, "first line"), (0, "process 0"), (1, "process 1")]
    assert [record["rank"] for record in result.of("adapter")] == [0]
    assert {(record["world_size"], record["role"]) for record in result.of()} == {(2, "main")}


LIGHTNING = """
    import time, lightning, torch
    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, batch, index):
            if index == 11:
                print("about to decode on", self.global_rank)
                exec(os.environ["ENDING"].split(";")[self.global_rank])
            return self.layer(batch).sum()
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)
    trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, logger=False)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(34, 1)))
"""


@pytest.mark.libraries
@needs("lightning")
@pytest.mark.parametrize(
    ("ending", "code", "words"),
    [
        ("1 / 0;pass", 1, "Rank 0 failed first: uncaught ZeroDivisionError"),
        ("time.sleep(60);os.kill(os.getpid(), 9)", -9, "Rank 1 was killed by signal 9"),
        (
            "time.sleep(1), os.killpg(0, 2), time.sleep(60);time.sleep(60)",
            1,
            "interrupted by Ctrl-C or SIGINT. No rank",
        ),
    ],
    ids=["rank 0 raises", "rank 1 is killed", "ctrl-c"],
)
def test_the_verdict_ends_the_console_under_lightnings_own_launcher(job, ending, code, words):
    console = job.python(LIGHTNING, code=code, ENDING=ending, DISTLOG_PROFILE="live").stderr
    before, _, verdict = console.rpartition(" distlogcfg: ")
    assert words in verdict and verdict.splitlines()[-1].startswith("    | Logs: ")
    assert re.search(r"progress bar stood at Epoch 0\S* \d+/17", verdict)
    assert ("(earlier) about to decode on 1" in before) == (code == -9)
    assert words in job.report(code=1)["summary"]
