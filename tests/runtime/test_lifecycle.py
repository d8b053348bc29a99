"""The start line: what it says, and that it comes first."""

import subprocess
import sys

import pytest
from harness import RANKS_MEET, as_rank, strict

TEXT = {"DISTLOG_PROFILE": "site.yaml", "DISTLOG_FORMAT": "text"}
SITE = "extends: rank0\nfields: {team: vision}\nfile: {dir: kept}"


def test_in_text_the_start_line_is_first_and_alone_has_the_fields_and_a_warning_has_its_place(job):
    job.write("site.yaml", SITE)
    script = "import warnings\nprint('hello'), warnings.warn('old'), log.info('\\x1b[1mLOAD\\x1b[0m REPORT')"
    lines = job.python(script, stderr=subprocess.STDOUT, **TEXT, **as_rank(0)).stdout.splitlines()
    assert "showing rank 0 of 4; the rest is in kept/" in lines[0] and lines[0].endswith("team=vision")
    assert [line.partition("] ")[2] or line for line in lines[1:]] == [
        *("hello", "py.warnings: job.py:4: old  category=UserWarning", "app: LOAD REPORT")
    ]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"DISTLOG_PROFILE": "rank0"}, "showing rank 0 of 4; DISTLOG_PROFILE=all-ranks shows the rest"),
        (
            {"DISTLOG_LEAD": "0,3"},
            "showing ranks 0,3 of 4; the rest is in distlogs/7 (see `distlogcfg view`)",
        ),
        (
            {"DISTLOG_PROFILE": "all-ranks", "TZ": "JST-9"},
            "4 processes, ranks given by variables; times are UTC",
        ),
    ],
)
def test_the_first_line_says_what_is_hidden_and_how_to_see_it(job, variables, words):
    variables = {"DISTLOG_PROFILE": "live", "DISTLOG_FORMAT": "text", "DISTLOG_RUN_ID": 7, **variables}
    assert job.python("", **as_rank(0), **variables).stderr.endswith(f" distlogcfg: {words}\n")


def test_another_ranks_early_warning_does_not_precede_the_start_line(job):
    """Rank 0 is running, but has logged nothing yet."""
    job.write("site.yaml", SITE)
    script = """
        os.environ["RANK"] == "1" and (log.warning("early"), open("warned", "w"))
        while not os.path.exists("warned"):
            time.sleep(0.01)
    """
    first, second = job.ranks(RANKS_MEET, script, **TEXT).stderr.splitlines()
    assert "showing rank 0 of 2" in first and second.endswith("early")


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, "1 process, 2 GPUs visible, no distributed launcher detected"),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "1 process, no GPUs visible, no distributed launcher detected"),
        (as_rank(0, 8, TORCHELASTIC_RUN_ID="none"), "8 processes under torchrun"),
        (
            as_rank(0, 1, TORCHELASTIC_RUN_ID="x", CUDA_VISIBLE_DEVICES="0,1"),
            "1 process under torchrun, 2 GPUs visible",
        ),
    ],
)
def test_the_start_record_says_whether_the_job_is_distributed(job, variables, words):
    start, first = job.python("log.info('first')", DISTLOG_PROFILE="default", **variables).records
    assert (start["level"], start["message"], first["message"]) == ("INFO", words, "first")
    assert start["time"] <= first["time"]
    assert (start["distlog"]["format"], start["distlog"]["profile"]) == (1, "default")


def test_the_start_record_does_not_land_inside_the_first_print(job):
    command = f"{sys.executable} -u {job.script('print(7)')} 2>&1"
    start, line = job.run(
        "sh", "-c", f"exec {command}", DISTLOG_PROFILE="cluster", **as_rank(0)
    ).stdout.splitlines()
    assert (strict(start)["distlog"]["event"], line) == ("start", "7")
