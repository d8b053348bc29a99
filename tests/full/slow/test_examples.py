"""`examples/train.py` under torchrun."""

import subprocess
import sys

import pytest
from harness import ROOT, needs, parse


@needs("torch")
@pytest.mark.core_torch
def test_the_demo_script_is_said_once_under_rank0(job):
    command = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=4"]
    result = job.run(*command, ROOT / "examples/train.py", DISTLOG_PROFILE="rank0")
    assert result.stdout == "training a linear model\n"
    assert result.said("train") == [
        (0, "epoch 0 done"),
        (0, "epoch 1 done"),
        (3, "shard 12 is corrupt; skipping it"),
    ]
    assert len(result.of("py.warnings")) == 1
    assert len([record for record in result.python_records if record["role"] != "launcher"]) == 5


@needs("torch")
def test_the_whole_console_of_a_training_script_is_json(job):
    command = ["torchrun", "--standalone", "--nproc-per-node=2", ROOT / "examples/train.py"]
    records = parse(job.run(*command, stderr=subprocess.STDOUT, DISTLOG_PROFILE="all-json").stdout)
    assert len(records) > 3 and job.report()["status"] == "finished"
