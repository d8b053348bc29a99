"""Real hangs in which the waiting ranks spin in the program's own line, as they do on GPUs."""

from pathlib import Path

import pytest
from harness import events, needs, strict, wait_for

from distlogcfg._profile.installed import torch_version

VERSION = torch_version() or ()
RECORDS_MESSAGES = VERSION >= (2, 15)
pytestmark = [
    needs("torch"),
    pytest.mark.skipif(VERSION < (2, 13), reason="gloo has no flight recorder"),
    pytest.mark.usefixtures("json_console"),
]
SCRIPT = Path(__file__).with_name("hanging.py")


def start(job, size, *how, stall=1, **variables):
    profile = job.write("p.yaml", f"extends: live\nlive: {{interval: 0.1, stall: {stall}}}")
    with open(job.folder / "console", "ab") as console:
        job.fork_ranks(SCRIPT, *how, ranks=size, profile=profile, stderr=console, **variables)
    wait_for(lambda: (job.folder / "hang").exists(), 200)


def hang(job, size, *how, **options):
    """Returns what `stacks` says once every rank stands still or is known to be busy."""
    start(job, size, *how, **options)

    def settled():
        found = job.stacks()
        tops = [(group["stack"][0]["function"], group["seconds"]) for group in found["groups"]]
        is_still = all(seconds > 1.5 or top == "load_batch" for top, seconds in tops)
        return is_still and not found["silent_ranks"] and found

    return wait_for(settled)


@pytest.mark.parametrize(
    "how",
    [pytest.param([], marks=pytest.mark.core_torch), ["busy", "nccl2"], ["nccl-lazy"], ["nccl"]],
    ids=str,
)
def test_on_a_mesh_the_rank_at_the_end_of_the_chain_is_named(job, how):
    asked = hang(job, 4, "mesh", *how)
    reported = job.report("distlogs", "--html=page.html", code=1)
    operation = None if "nccl" in how else "all_reduce"
    for found in (asked, reported):
        assert found["suspect_ranks"] == [1] and "load_batch (hanging.py:" in found["summary"]
        assert "rank 0 waits for it in" in found["summary"] and "rank 2 waits behind them" in found["summary"]
        assert [list(wait.values()) for wait in found["waits"]] == [
            [[0], "mesh_tp", operation, 4, [1]],
            [[3], "mesh_dp", operation, 4, [1]],
            [[2], "mesh_dp", operation, 4, [0]],
        ]
    assert ", from mesh (hanging.py:" in reported["first_failure"]["evidence"][0]
    assert "<td>mesh_tp</td><td>rank 1</td>" in job.read("page.html")
    warning = events(map(strict, job.read("console").splitlines()), "stall")[-1]
    assert "`distlogcfg stacks " in warning["message"]
    assert warning["rank"] == 1 or f"rank {warning['rank']} waits for others in" in warning["message"]


def test_an_answer_to_stacks_explains_a_job_that_was_killed_before_any_stall(job):
    hang(job, 4, "mesh", stall="false")
    job.kill_ranks()
    found = job.report("distlogs", code=1)
    assert (found["status"], found["suspect_ranks"]) == ("failed", [1])


def test_a_sharded_model_on_a_mesh(job):
    asked = hang(job, 4, "fsdp", PRELOAD="torch.distributed.fsdp,torch._dynamo")
    assert asked["suspect_ranks"] == job.report("distlogs", code=1)["suspect_ranks"] == [1]


@pytest.mark.core_torch
def test_a_pipeline_schedule_names_the_stage_that_never_sent(job):
    asked = hang(job, 3, "pipeline", PRELOAD="torch.distributed.pipelining,torch._dynamo")
    assert asked["suspect_ranks"] == job.report("distlogs", code=1)["suspect_ranks"] == [1]


@pytest.mark.core_torch
@pytest.mark.skipif(not RECORDS_MESSAGES, reason="a rank that spins on a message looks busy")
@pytest.mark.parametrize("how", [[], ["long"], ["nccl2"]], ids=str)
def test_stages_that_spin_on_messages(job, how):
    found = hang(job, 4, "messages", *how)
    assert found["suspect_ranks"] == [1] and "in a recv from rank 1" in found["summary"]


def test_a_rank_with_messages_that_are_not_recorded_is_not_blamed_for_waiting_in_one(job):
    """Rank 0 waits for all in a collective. Rank 2 spins on a message from rank 1."""
    start(job, 3, "messages")
    found = wait_for(lambda: (answer := job.stacks())["waits"] and answer)
    assert found["suspect_ranks"] in ([1], [] if not RECORDS_MESSAGES else [1])
    assert found["suspect_ranks"] or "cannot tell" in found["summary"]


def test_a_call_of_a_background_thread_is_not_the_ranks_wait(job):
    assert hang(job, 3, "saves_aside")["suspect_ranks"] == [1]


def test_groups_used_in_different_orders_are_a_deadlock(job):
    found = hang(job, 3, "order")
    assert "in a circle" in found["summary"] and found["suspect_ranks"] == [1]


@pytest.mark.parametrize("how", [[], ["nccl"]], ids=str)
def test_a_rank_whose_clean_up_blocks_is_named_with_its_exception(job, how):
    for found in (hang(job, 2, "raises", *how), job.report("distlogs", code=1)):
        assert found["suspect_ranks"] == [1]
        assert "rank 1 raised ValueError: bad shard, password=***" in found["summary"]
    assert "hunter2" not in str(job.files()) + job.read("console")
