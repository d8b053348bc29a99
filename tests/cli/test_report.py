"""`distlogcfg report`, on synthetic runs and consoles."""

import re
import shutil
import sys

import pytest
from runs import crash, event, line, on_this_host, write_run
from terminal import run_on_terminal

PEER = ("RuntimeError", "[gloo/transport/tcp/pair.cc:547] Connection closed by peer [10.0.0.2]:4711")
WATCHDOG = ("DistBackendError", "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9)")


def report(job, endings, code=1, *arguments):
    """`endings` has what follows the first step, for each rank that started."""
    ranks = {
        rank: [event(0, rank, "start"), line(1, rank, "step", step=1), *ending]
        for rank, ending in endings.items()
    }
    return job.report(write_run(job.folder / "run", ranks), *arguments, code=code)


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
    assert [(position["ranks"], position["step"]) for position in found["positions"]] == [
        ("1", 1),
        ("0,2-3", 2),
    ]


@pytest.mark.parametrize("ending", [lambda rank: [crash(9, rank, *WATCHDOG)], lambda rank: []])
def test_it_says_so_when_the_evidence_does_not_decide(job, ending):
    ranks = {rank: [event(0, rank, "start"), *ending(rank)] for rank in range(4)}
    found = job.report(on_this_host(write_run(job.folder / "run", ranks)), code=1)
    assert (found["suspect_ranks"], found["first_failure"]["rank"]) == ([], None)
    assert "does not decide" in found["summary"]


def test_errors_that_a_run_survived_are_listed_rare_ones_first_and_blame_nobody(job):
    endings = {
        rank: [line(2, rank, f"slow by {rank} s", "WARNING"), event(9, rank, "exit")] for rank in range(4)
    }
    endings[3][:0] = [line(1.5, 3, "bad shard", "ERROR", exception={"type": "OSError"})]
    found = report(job, endings, 0)
    assert (found["status"], found["suspect_ranks"], found["duration"]) == ("finished", [], 9)
    assert [(problem["count"], problem["ranks"]) for problem in found["problems"]] == [(1, "3"), (4, "0-3")]


def test_a_run_id_that_recurs_is_two_attempts(job):
    write_run(
        job.folder / "run",
        {rank: [event(-99, rank, "start"), crash(-98, rank, "KeyError", "x")] for rank in range(4)},
    )
    found = report(job, {rank: [event(9, rank, "exit")] for rank in range(4)}, 0)
    assert [attempt["status"] for attempt in found["attempts"]] == ["failed", "finished"]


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


def test_a_long_read_shows_its_progress_on_a_terminal_and_then_clears_it(job):
    run = write_run(
        job.folder / "run", {0: [event(0, 0, "start", world_size=1), event(1, 0, "exit", world_size=1)]}
    )
    script = job.script(
        "from distlogcfg._cli import main, progress_bar as bar; bar._DELAY = 0; main.main(sys.argv[1:])"
    )
    data, lines = run_on_terminal(job, sys.executable, script, "report", run)
    assert b"reading" in data and lines[0] == "No rank failed."
    assert job.run(sys.executable, script, "report", run).stderr == ""


def test_the_page_never_overwrites_a_log(job):
    path = job.write("console.log", "precious\n")
    job.cli("report", path, "--html", path, code=2)
    assert path.read_text() == "precious\n"


def skipped(seconds, rank, kind="OSError", text="bad sample"):
    return line(seconds, rank, text, "ERROR", exception={"type": kind, "message": text})


def test_an_error_that_is_a_ranks_last_word_is_a_cause_only_if_nothing_else_is(job):
    others = {rank: [skipped(9, rank, *PEER), event(9, rank, "exit")] for rank in (0, 3)}
    last_word = {2: [skipped(2, 2), event(10, 2, "exit")]}
    for endings, suspects in [
        ({**others, **last_word, 1: []}, [1]),
        ({**others, **last_word, 1: [crash(8, 1, "KeyError", "x")]}, [1]),
        ({**others, **last_word, 1: [crash(9, 1, *PEER)]}, [2]),
        ({rank: [skipped(2, rank), event(2, rank, "exit")] for rank in range(4)}, []),
        ({**{rank: [event(9, rank, "exit")] for rank in range(4)}, **last_word}, []),
    ]:
        assert report(job, endings, int(bool(suspects)))["suspect_ranks"] == suspects
        shutil.rmtree(job.folder / "run")


def traceback(*errors, prefix="", function="<module>"):
    parts = [
        f'Traceback (most recent call last):\n  File "a.py", line 1, in {function}\n{error}\n'
        for error in errors
    ]
    text = "\nThe above exception was the direct cause of the following exception:\n\n".join(parts)
    return "".join(f"{prefix}{part}" if part.strip() else part for part in text.splitlines(True))


def torchrun_fails(rank, code, restarts=False):
    first = f"E1225 10:06:47.910000 7 api.py:1002] failed (exitcode: {code}) local_rank: {rank} (pid: 8)\n"
    rule = "=" * 60
    summary = (
        f"ChildFailedError: \n{rule}\n  rank      : {rank} (local_rank: {rank})\n  exitcode  : {code}\n{rule}"
    )
    return first + ("" if restarts else traceback(summary))


LOST = ": ".join(PEER)
NCCL_LOST = "DistBackendError: NCCL error\nncclSystemError: failed\n"
NCCL_LOST += "Last error:\nConnection closed by remote peer"
TIMED_OUT = (
    "[rank{}]:[E302 09:15:04.2 ProcessGroupNCCL.cpp:616] Watchdog caught collective operation timeout\n"
)
CONSOLES = {
    "a wrapped consequence": (
        traceback(LOST, "OSError: step 3", prefix="[rank0]: ") + torchrun_fails(1, -9),
        [1],
    ),
    "a cause that ran into one": (traceback("KeyError: 3", LOST, prefix="[rank2]: "), [2]),
    "NCCL's further lines": (traceback(NCCL_LOST, prefix="[rank2]: ") + torchrun_fails(9, -9), [9]),
    "a bare traceback and an exit": (traceback("KeyError: 3") + torchrun_fails(1, 1), [1]),
    "a bare traceback alone": (traceback("KeyError: 3"), []),
    "a caught traceback": (traceback("KeyError: 3", function="load"), None),
    "a traceback and more work": (traceback("KeyError: 3") + "INFO:app:step done\n" * 20, None),
    "a traceback and the prints that it flushed": (traceback("KeyError: 3") + "step done\n" * 20, []),
    "a usage error": ("trainer-cli: error: the following arguments are required: --out\n", []),
    "a restart that works": (traceback("KeyError: 3") + torchrun_fails(1, 1, restarts=True) + "done\n", None),
    "a connection tried again": (
        "[E302 09:15:04.2 socket.cpp:1] [c10d] The client socket has timed out\ndone\n",
        None,
    ),
    "one node's timeouts": ("".join(map(TIMED_OUT.format, (8, 9, 11))), [10]),
    "a watchdog's own fault": (
        TIMED_OUT.format(0)
        + "[rank3]:[E302 09:25:04.2 a.cpp:1] watchdog thread terminated with exception: ECC\n",
        [3],
    ),
    "srun": ("srun: error: a02: task 2: Out Of Memory\nsrun: error: a01: tasks 0-1: Terminated\n", [2]),
    "srun round torchrun": (
        torchrun_fails(9, 1) + "srun: error: a02: task 1: Exited with exit code 1\n",
        [9],
    ),
    "a time limit": (
        "slurmstepd: error: *** STEP 4.0 ON a01 CANCELLED AT 2026-03-02T09:15:04 DUE TO TIME ***\n",
        [],
    ),
    "mpirun": (
        "mpirun noticed that process rank 1 with PID 0 on node a01 exited on signal 9 (Killed).\n",
        [1],
    ),
    "DeepSpeed": (
        "[2026-03-02 09:15:04,222] [ERROR] [launch.py:3] ['python'] exits with return code = -9\n",
        [],
    ),
    "mp.spawn": (traceback("ProcessExitedException: process 1 terminated with signal SIGKILL"), [1]),
}


@pytest.mark.parametrize(("console", "suspects"), CONSOLES.values(), ids=CONSOLES)
def test_the_console_of_a_job_without_us(job, console, suspects):
    """None stands for a run that did not fail."""
    found = job.report(job.write("console.log", console), code=int(suspects is not None))
    assert found["suspect_ranks"] == (suspects or [])
