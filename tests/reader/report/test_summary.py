"""The report's first line."""

import re

import pytest
from harness import ROOT
from runs import crash, event, write_run

from distlogcfg._cli.main import main

CONSOLES = sorted((ROOT / "tests/data/consoles").glob("*.log"))
ABSURD = r"took +(0:00:00|[\d,]+ records)|world size unknown|torch: *$|^  \| [-=*]+$"


@pytest.mark.parametrize("path", CONSOLES, ids=lambda path: path.stem)
def test_the_first_line_is_short_and_nothing_is_empty_or_absurd(path, capsys):
    main(["report", str(path)])
    text = capsys.readouterr().out
    assert len(text.partition("\n")[0]) <= 200 and not re.search(ABSURD, text, re.MULTILINE)
    assert not re.search(r"What failed first\n  (?!cause|last record|\|)|stood\n  ranks +state\n", text)


def test_the_time_is_the_causes_own_or_there_is_none(report_on):
    text = "2026-02-03 07:31:02,114 INFO starting\nTraceback (most recent call last):\n"
    text += '  File "fit.py", line 1, in <module>\nKeyError: 3\n'
    assert report_on(text=text)["first_failure"]["time"] is None


def test_spaces_at_the_ends_of_lines_change_nothing(report_on):
    text = (ROOT / "tests/data/consoles/nccl-shm-full.log").read_text()
    assert report_on(text=text.replace("\n", "  \n"))["summary"].startswith(
        "Ranks 0-1 failed alike: NCCL: Error"
    )


def test_ranks_that_fail_alike_are_not_ranked(tmp_path, report_on):
    lines = {
        rank: [event(0, rank, "start"), crash(rank + 1, rank, "KeyError", f"{rank}")] for rank in range(4)
    }
    found = report_on(write_run(tmp_path / "run", lines))
    assert found["summary"] == "All 4 ranks failed alike: uncaught KeyError: 0."
    assert found["suspect_ranks"] == [0, 1, 2, 3]


def test_long_paths_give_way_to_the_words_between_them(capsys):
    main(["report", str(ROOT / "tests/data/consoles/deepspeed-host-not-reachable.log")])
    assert ".../hostfiles/hosts_7001 but host=n2 was not reachable" in capsys.readouterr().out.splitlines()[0]


TOP = 'Traceback (most recent call last):\n  File "/job/fit.py", line 9, in <module>\n    main()\n'


def test_the_first_line_keeps_the_path_at_the_end_of_a_message(job):
    job.write(
        "a.log",
        f"{TOP}ValueError: {'the image cannot be decoded, ' * 9}in /data/train/shard-0042/000123.jpg\n",
    )
    assert "/data/train/shard-0042/000123.jpg" in job.call("report", "a.log", code=1).stdout.splitlines()[0]
