"""`distlogcfg report`, on runs whose evidence is set by hand."""

import re

import pytest
from harness import strict
from runs import crash, event, line, write_run

PEER = ("RuntimeError", "[gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:4711")
WATCHDOG = ("DistBackendError", "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)")


def report(job, endings, code=1, *arguments):
    """`endings` has what follows the first step, for each rank that started."""
    ranks = {
        rank: [event(0, rank, "start"), line(1, rank, "step", step=1), *it] for rank, it in endings.items()
    }
    return strict(
        job.cli("report", write_run(job.folder / "run", ranks), "--json", *arguments, code=code).stdout
    )


def test_a_cause_outranks_consequences_that_a_skewed_clock_puts_earlier(job):
    endings = {0: [crash(2, 0, *PEER)], 1: [crash(3, 1, *WATCHDOG)], 3: [crash(2, 3, *PEER)]}
    found = report(job, {**endings, 2: [crash(60, 2, "OSError", "connection reset by S3")]})
    assert (found["world_size"], found["suspect_ranks"], found["vanished_ranks"]) == (4, [2], [])
    first = found["first_failure"]
    assert (first["rank"], first["host"], first["time"]) == (2, "node0", "2026-03-02T09:16:00.000000Z")
    assert "connection reset by S3" in first["message"] and first["traceback"].startswith("Traceback")


def test_a_rank_that_never_started_is_named(job):
    found = report(job, {rank: [crash(9, rank, *WATCHDOG)] for rank in (0, 1, 3)})
    assert found["never_started_ranks"] == found["suspect_ranks"] == [2]


def test_the_rank_that_is_behind_is_named_by_its_main_processs_step(job):
    endings = {rank: [line(2, rank, "step", step=2), crash(9, rank, *WATCHDOG)] for rank in range(4)}
    endings[1][0] = line(2, 1, "prefetched", step=2, role="worker", worker=0, pid=7)
    found = report(job, endings)
    assert found["suspect_ranks"] == [1]
    assert [(it["ranks"], it["step"]) for it in found["positions"]] == [("1", 1), ("0,2-3", 2)]


@pytest.mark.parametrize("ending", [lambda rank: [crash(9, rank, *WATCHDOG)], lambda rank: []])
def test_it_says_so_when_the_evidence_does_not_decide(job, ending):
    found = report(job, {rank: ending(rank) for rank in range(4)})
    assert (found["suspect_ranks"], found["first_failure"]) == ([], None)
    assert "does not decide" in found["summary"]


def test_errors_that_a_run_survived_are_listed_rare_ones_first_and_blame_nobody(job):
    endings = {
        rank: [line(2, rank, f"slow by {rank} s", "WARNING"), event(9, rank, "exit")] for rank in range(4)
    }
    endings[3][:0] = [line(1.5, 3, "bad shard", "ERROR", exception={"type": "OSError"})]
    found = report(job, endings, 0)
    assert (found["status"], found["suspect_ranks"], found["duration"]) == ("finished", [], 9)
    assert [(it["count"], it["ranks"]) for it in found["problems"]] == [(1, "3"), (4, "0-3")]


def test_a_run_id_that_recurs_is_two_attempts(job):
    write_run(
        job.folder / "run",
        {it: [event(-99, it, "start"), crash(-98, it, "KeyError", "x")] for it in range(4)},
    )
    found = report(job, {rank: [event(9, rank, "exit")] for rank in range(4)}, 0)
    assert [it["status"] for it in found["attempts"]] == ["failed", "finished"]


def test_a_pasted_console_from_a_job_without_us_gets_remedies(job):
    console = "a:1:1 [0] NCCL INFO Channel 00\n" * 30 + "INFO: process shutting down\n" * 20
    console += "DEBUG:urllib3.connectionpool:Starting\n" * 10
    text = job.cli("report", "-", input=console).stdout
    rows = [re.split(r"\s{2,}", it.strip(), maxsplit=3) for it in text.splitlines()[-3:]]
    assert [row[2] for row in rows] == ["nccl", "multiprocessing", "urllib3.connectionpool"]
    assert rows[0][3].startswith("NCCL_DEBUG=WARN") and rows[1][3] == "loggers: {multiprocessing: WARNING}"


def test_a_thousand_ranks_fit_one_screen(job):
    ranks = {
        rank: [
            event(0, rank, "start", world_size=1024),
            line(1, rank, f"warning {chr(65 + rank % 26)}", "WARNING", step=rank, logger=f"lib{rank}"),
            crash(9, rank, *(("KeyError", "x\n" * 99) if rank == 700 else PEER)),
        ]
        for rank in range(1024)
    }
    lines = job.cli("report", write_run(job.folder / "run", ranks), code=1).stdout.splitlines()
    assert lines[0].startswith("Rank 700 failed first") and len(lines) <= 55


def test_log_text_stays_text_on_the_page_and_the_terminal(job):
    evil = "<script>alert(1)</script>\x1b[2J[red]"
    endings = {
        rank: [crash(2, rank, evil, evil, host=evil, step=evil), line(2, rank, evil, "WARNING", logger=evil)]
        for rank in range(4)
    }
    report(job, endings, 1, "--html=page.html")
    page, text = (job.folder / "page.html").read_text(), job.cli("report", "run", code=1).stdout
    assert "<script" not in page and "&lt;script&gt;" in page and not re.search("(src|href)=", page)
    assert "\x1b" not in page + text and "[red]" in text


def test_the_page_never_overwrites_a_log(job):
    path = job.write("console.log", "precious\n")
    job.cli("report", path, "--html", path, code=2)
    assert path.read_text() == "precious\n"
