"""The noisiest messages, and their remedies."""

import re

import pytest
from harness import ROOT
from runs import event, failed_run, line, write_run

from distlogcfg._cli.main import main

FOLDER = ROOT / "tests/data/consoles"


def test_noise_is_counted_by_message(report_on):
    first = report_on(FOLDER / "noise-is-one-bucket.log")["noise"][0]
    assert (first["message"], first["lines"]) == ("cache miss for shard N", 12)


def test_no_remedy_hides_the_evidence_of_a_failure(report_on):
    chatter = "a:1:1 [0] NCCL INFO Channel 00\n" * 300
    assert "NCCL_DEBUG=WARN" in report_on(text=chatter)["noise"][0]["remedy"]
    assert (
        "NCCL_DEBUG"
        not in report_on(text=chatter + "srun: error: Node failure on b7\n")["noise"][0]["remedy"]
    )


def test_a_remedy_is_given_only_where_it_would_help(tmp_path, report_on):
    def remedy(*inputs, text=None):
        return report_on(*inputs, text=text)["noise"][0]

    once = "".join(f"resnet50 read shard {number}\n" for number in range(300))
    assert remedy(text=once).items() >= {"remedy": "", "message": "resnet50 read shard N"}.items()
    assert "rank0" in remedy(text="".join(line * 4 for line in once.splitlines(True)))["remedy"]
    own = [event(0, 0, "start"), *(line(step, 0, f"step {step} done", logger="train") for step in range(300))]
    assert remedy(write_run(tmp_path / "run", {0: own}))["remedy"] == ""


@pytest.mark.parametrize(("message", "is_noise"), [("step 7 done", False), ("opened a connection", True)])
def test_a_crash_report_lists_only_real_noise(tmp_path, capsys, message, is_noise):
    main(["report", str(failed_run(tmp_path, *[line(1, 0, message, world_size=2)] * 300))])
    assert ("Noisiest messages" in capsys.readouterr().out) == is_noise


def test_a_pasted_console_from_a_job_without_us_gets_remedies(job):
    console = "a:1:1 [0] NCCL INFO Channel 00\n" * 30 + "INFO: process shutting down\n" * 20
    console += "DEBUG:urllib3.connectionpool:Starting\n" * 10
    text = job.cli("report", "-", input=console).stdout
    rows = [re.split(r"\s{2,}", line.strip(), maxsplit=4) for line in text.splitlines()[-3:]]
    assert [row[2] for row in rows] == ["nccl", "multiprocessing", "urllib3.connectionpool"]
    assert rows[0][3].startswith("NCCL_DEBUG=WARN") and rows[1][3].endswith("{multiprocessing: WARNING}")
