"""Other people's tools, on our files."""

import os
import re

import pytest
from documents import examples
from harness import ROOT, as_rank, needs, needs_programs, strict

from benchmarks.generate import culprit, generate


@pytest.fixture
def run(job):
    """Two real ranks, of which the second falls behind and crashes."""
    script = """
        import distlogcfg
        for step in range(3):
            distlogcfg.bind(step=step)
            log.warning("slow disk", extra={"loss": float("nan") if step else 0.5})
            assert (step, os.environ["RANK"]) != (1, "1"), "bad batch"
    """
    for rank in range(2):
        job.python(script, code=rank, DISTLOG_PROFILE="cluster", DISTLOG_RUN_ID="run", **as_rank(rank, 2))
    return job.folder / "distlogs/run"


@needs_programs("lnav")
def test_lnav_reads_a_run_with_our_format(job, run):
    job.run("lnav", "-i", ROOT / "configs/lnav/distlogcfg.json")
    query = ";SELECT rank, log_level, step FROM distlogcfg_log WHERE log_level IN ('warning', 'critical')"
    rows = strict(job.run("lnav", "-n", "-c", query, "-c", ":write-json-to -", run).stdout)
    assert [tuple(row.values()) for row in rows] == [
        *((rank, "warning", step) for rank in range(2) for step in range(3 - rank)),
        (1, "critical", 1),
    ]
    assert "[rank 1 main] distlogcfg: uncaught AssertionError: bad batch" in job.run("lnav", "-n", run).stdout


@needs("duckdb")
def test_the_duckdb_queries_in_the_docs_answer_despite_a_cut_line(run, monkeypatch):
    import duckdb

    with open(next(run.glob("rank00001*")), "a") as file:
        file.write('{"time":"2026-')
    monkeypatch.chdir(run.parent.parent)
    steps, problems = (duckdb.sql(query.values[0]).fetchall() for query in examples("sql"))
    assert steps == [(1, 1), (0, 2)]
    assert problems == [("uncaught AssertionError: bad batch", 1, 1), ("slow disk", 5, 2)]


@needs_programs("chromium")
def test_in_a_browser_one_error_and_one_silent_host_stand_out_among_1024_ranks(job):
    job.cli("report", generate(job.folder / "run", 1024, 100_000), "--html=page.html", code=1)
    # The page allows no script, so the measuring is done on a copy that does.
    measure = """<script>document.title = JSON.stringify([".error", ".silent"].map(kind =>
        [...document.querySelectorAll("svg " + kind)].map(mark => mark.getBoundingClientRect().height)))
        </script>"""
    page = re.sub("<meta http-equiv[^>]*>", "", (job.folder / "page.html").read_text())
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --window-size=1200,900 --user-data-dir=browser"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    dom = job.run(
        "chromium", *flags.split(), "--dump-dom", job.write("copy.html", page + measure).as_uri()
    ).stdout
    errors, silences = strict(re.search("<title>(.*?)</title>", dom)[1])
    assert len(errors) == 1 and errors[0] >= 10
    assert len(silences) == 8 and min(silences) >= 3
    assert f"Rank {culprit(1024)} failed first" in dom
