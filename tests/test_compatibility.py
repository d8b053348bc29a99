"""What a release wrote or accepted opens in every later one. The files in tests/data are never edited."""

import json
import re

import pytest
from harness import ROOT, as_rank, strict

import distlogcfg
from distlogcfg._cli.main import main

NULL = {"class": "logging.NullHandler"}
FORMAT_1 = ROOT / "tests/data/format-1"


def test_a_run_folder_of_format_1_is_read_whole(job):
    written = [
        strict(line) for path in FORMAT_1.glob("run/*.jsonl") for line in path.read_text().splitlines()
    ]
    viewed = [strict(line) for line in job.cli("view", FORMAT_1 / "run", "--json").stdout.splitlines()]
    assert [record for record in viewed if record["logger"] != "stack"] == sorted(
        written, key=lambda record: record["time"]
    )
    assert [(record["rank"], record["host"]) for record in viewed if record["logger"] == "stack"] == [
        (0, "gpu-a01")
    ] * 2
    found = job.report(FORMAT_1 / "run", code=1)
    failures = [
        (attempt["first_failure"]["rank"], attempt["first_failure"]["message"])
        for attempt in found["attempts"]
    ]
    assert failures == [(1, f"uncaught KeyError: 'shard {attempt}'") for attempt in range(2)]
    assert [(position["ranks"], position["state"]) for position in found["positions"]] == [
        ("1", "failed"),
        ("0", "terminated"),
    ]


@pytest.mark.parametrize("name", ["live", "json", "text", "gcp", "ecs"])
def test_a_run_folder_of_the_second_release_is_read_whole(report_on, capsys, name):
    run = ROOT / "tests/data/release-2" / name / "run"
    written = [strict(line) for path in run.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert main(["view", str(run), "--json"]) == 0
    viewed = [strict(line) for line in capsys.readouterr().out.splitlines()]
    assert [record for record in viewed if record["logger"] != "stack"] == sorted(
        written, key=lambda record: record["time"]
    )
    found = report_on(run)
    assert found["suspect_ranks"] == [1]
    assert ("load_batch (hang.py:11)" if name == "live" else "KeyError: 'shard 12'") in found["summary"]


@pytest.mark.parametrize(
    ("name", "status", "suspects", "words"),
    [
        ("release-3/live-crash", "failed", [2], "ValueError: shard 12 is corrupt"),
        ("release-3/live-slow", "finished", [], "Rank 2 holds the job back"),
        ("release-3/live-hang", "failed", [1], "load_batch (flaky.py:24)"),
        ("release-3/all-json-crash", "failed", [1], "ValueError: shard 12 is corrupt"),
        ("release-3/all-json-abort", "failed", [1], "Aborted"),
        ("release-4/live-crash", "failed", [2], "ValueError: shard 12 is corrupt"),
        ("release-4/run-hang", "failed", [1], "load_batch (flaky.py:24)"),
        ("release-4/run-finished", "finished", [], "No rank failed"),
        ("release-4/run-killed", "failed", [0], "SIGKILL"),
    ],
)
def test_a_run_folder_of_a_later_release_is_read_whole(report_on, capsys, name, status, suspects, words):
    run = ROOT / "tests/data" / name / "run"
    written = [strict(line) for path in run.glob("*.jsonl") for line in path.read_text().splitlines()]
    assert main(["view", str(run), "--json"]) == 0
    viewed = [strict(line) for line in capsys.readouterr().out.splitlines()]
    assert [record for record in written if record not in viewed] == []
    found = report_on(run)
    assert (found["status"], found["suspect_ranks"]) == (status, suspects)
    assert words in found["summary"]


def test_profiles_of_format_1_keep_their_meaning(job):
    script = "logging.getLogger('myapp.comm').debug('detail'); log.info('routine'); log.error('broken')"
    result = job.python(
        script, DISTLOG_PROFILE=FORMAT_1 / "every-key.yaml", DISTLOG_DIR="distlogs", **as_rank(5, 8)
    )
    assert [(record["message"], record["team"]) for record in result.records] == [
        ("detail", "vision"),
        ("broken", "vision"),
    ]
    assert strict((job.folder / "errors5.log").read_text())["message"] == "broken"
    assert (
        job.python(script, DISTLOG_PROFILE=FORMAT_1 / "plain.yaml", **as_rank(3)).stderr
        == "[3] ERROR broken\n"
    )


@pytest.mark.parametrize(
    ("name", "console", "file"),
    [
        ("cluster", ['"rank":1,', '"message":"broken"'], ["routine", "broken"]),
        ("text", ["INFO     [rank 0] app: routine", "ERROR    [rank 0] app: broken"], None),
        ("plain", ["[3] ERROR broken"], ["routine", "broken"]),
    ],
)
def test_a_dictconfig_that_the_first_release_rendered_still_works(job, name, console, file):
    """Their log folder is /proc/self/cwd/logs."""
    script = "import json, logging.config; logging.config.dictConfig(json.load(open(sys.argv[1])))"
    path = ROOT / f"tests/data/rendered-0.1/{name}.json"
    result = job.python(script, "log.info('routine'); log.error('broken')", args=[path])
    assert all(part in result.stderr for part in console) and ("routine" in result.stderr) == (name == "text")
    filed = [[record["message"] for record in own] for own in job.files("logs/*/rank*.jsonl").values()]
    assert filed == ([file] if file else [])


def test_render_names_only_what_is_public():
    profile = {"extends": "cluster", "console": {"format": "text"}, "dictconfig": {"handlers": {"own": NULL}}}
    paths = set(re.findall(r'"distlogcfg\.([\w.]+)"', json.dumps(distlogcfg.render(profile, rank=1))))
    assert paths == {
        name for name in distlogcfg.__all__ if name.endswith(("Handler", "Filter", "Formatter", "pin"))
    }
