"""What someone reads who is paged at night."""

import json
import re

import pytest
from harness import ROOT, as_rank
from runs import crash, event, line, write_run

from distlogcfg._cli.main import main
from distlogcfg._common.tracebacks import CHAINED, HEADER
from distlogcfg._reader.diagnosis.non_ranks import non_ranks
from distlogcfg._reader.diagnosis.processes import Process

CONSOLES = sorted((ROOT / "tests/data/consoles").glob("*.log"))
ABSURD = r"took +(0:00:00|[\d,]+ records)|world size unknown|torch: *$|^  \| [-=*]+$"


@pytest.mark.parametrize("path", CONSOLES, ids=lambda it: it.stem)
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


def test_a_remedy_is_given_only_where_it_would_help(tmp_path, report_on):
    def remedy(*inputs, text=None):
        return report_on(*inputs, text=text)["noise"][0]

    once = "".join(f"resnet50 read shard {it}\n" for it in range(300))
    assert remedy(text=once).items() >= {"remedy": "", "message": "resnet50 read shard N"}.items()
    assert "rank0" in remedy(text="".join(it * 4 for it in once.splitlines(True)))["remedy"]
    own = [event(0, 0, "start"), *(line(it, 0, f"step {it} done", logger="train") for it in range(300))]
    assert remedy(write_run(tmp_path / "run", {0: own}))["remedy"] == ""


@pytest.mark.parametrize("layout", ["json", "gcp", "ecs", "text"])
@pytest.mark.parametrize(("ending", "status"), [("1 / 0", "failed"), ("pass", "no failure seen")])
def test_every_console_layout_is_read_back(job, report_on, layout, ending, status):
    script = f"log.warning('slow\\ndisk'), log.error('skipped'), log.warning('on')\n{ending}"
    result = job.python(script, code=None, DISTLOG_PROFILE="cluster", DISTLOG_FORMAT=layout, **as_rank(2))
    found = report_on(text=result.stderr)
    assert (found["status"], found["suspect_ranks"]) == (status, [2] * (status == "failed"))

    def told(records):
        keys = "level", "rank", "role", "logger", "message", "exception"
        return [[it.get(key) for key in keys] for it in records if it["level"] != "INFO"]

    viewed = map(json.loads, job.cli("view", "--json", "console.log").stdout.splitlines())
    assert told(viewed) == told(job.files()["rank00002"])


def test_ranks_that_share_a_host_name_and_a_pid_are_each_compared_with_a_few_others(monkeypatch):
    compared = []
    monkeypatch.setattr(
        "distlogcfg._reader.diagnosis.non_ranks._went_on", lambda *pair: compared.append(pair)
    )
    ranks = [Process(it, "pod", 1, 0, 4096, has_main=True, first=f"{it:09}") for it in range(4096)]
    assert non_ranks(ranks) == {} and 4096 <= len(compared) <= 4 * 4096


def test_long_paths_give_way_to_the_words_between_them(capsys):
    main(["report", str(ROOT / "tests/data/consoles/deepspeed-host-not-reachable.log")])
    assert ".../hostfiles/hosts_7001 but host=n2 was not reachable" in capsys.readouterr().out.splitlines()[0]


def failed_run(folder, *lines_of_rank_0, traceback=None):
    failure = json.loads(crash(200, 1, "RuntimeError", "cannot load shard 12"))
    failure["exception"]["traceback"] = traceback or failure["exception"]["traceback"]
    lines = {rank: [event(0, rank, "start", world_size=2)] for rank in range(2)}
    lines[0] += lines_of_rank_0
    lines[1].append(json.dumps({**failure, "world_size": 2}) + "\n")
    return write_run(folder / "run", lines)


@pytest.mark.parametrize(
    ("link", "message", "function"),
    [
        (CHAINED[1], "OSError: truncated", "read"),
        (CHAINED[0], "uncaught RuntimeError: cannot load shard 12", "load"),
    ],
)
def test_the_first_line_leads_with_the_error_that_another_was_raised_from(
    tmp_path, report_on, link, message, function
):
    inner = f'{HEADER}:\n  File "io.py", line 3, in read\nOSError: truncated'
    outer = f'{HEADER}:\n  File "train.py", line 9, in load\nRuntimeError: cannot load shard 12'
    failure = report_on(failed_run(tmp_path, traceback=f"{inner}\n\n{link}:\n\n{outer}"))["first_failure"]
    assert failure["message"] == message and any(it.endswith(f"in {function}") for it in failure["evidence"])
    assert [sum(words in it for it in failure["evidence"]) for words in ("truncated", "shard 12")] == [1, 1]


@pytest.mark.parametrize("bar", ["Loading weights: 16/16", "train: 3/17"])
def test_a_nan_does_not_get_its_step_from_an_earlier_bar(tmp_path, report_on, bar):
    lines = line(1, 0, bar, logger="progress", world_size=2), line(9, 0, "{'loss': 'nan'}", world_size=2)
    assert "The loss has been NaN since 09:15:09 UTC." in report_on(failed_run(tmp_path, *lines))["summary"]


@pytest.mark.parametrize(("message", "is_noise"), [("step 7 done", False), ("opened a connection", True)])
def test_a_crash_report_lists_only_real_noise(tmp_path, capsys, message, is_noise):
    main(["report", str(failed_run(tmp_path, *[line(1, 0, message, world_size=2)] * 300))])
    assert ("Noisiest messages" in capsys.readouterr().out) == is_noise


def test_the_page_has_the_evidence_first_and_no_chart_of_a_single_heartbeat(tmp_path):
    facts = {"event": "heartbeat", "looks": 100, "waiting": 0, "memory": {"rank": 300}}
    beat = line(60, 0, "heartbeat", logger="distlogcfg", world_size=2, distlog=facts)
    main(["report", str(failed_run(tmp_path, beat)), "--html", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text()
    assert page.count("<svg") == 1 and page.index("Evidence") < page.index("What failed first") < page.index(
        "<svg"
    )
