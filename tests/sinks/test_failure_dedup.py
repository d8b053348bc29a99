"""A text console says a failure once, and never hides it."""

import os
import re
import signal
import subprocess

import pytest
from harness import RANKS_IGNORE_SIGTERM, RANKS_MEET, as_rank, events, needs, wait_for

from distlogcfg._common.tracebacks import HEADER

LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [127.0.0.1]:{}"
ALL_RAISE = "raise ValueError('shard 12 is corrupt')"


def one_after_another(job, *sources, **variables):
    """The consoles of a Slurm step's ranks on one node."""
    step = {"SLURM_JOB_ID": os.getpid(), "SLURM_STEP_ID": job.folder.stat().st_ino, "SLURM_STEP_NUM_NODES": 1}
    step.update(SLURM_STEP_NUM_TASKS=len(sources), DISTLOG_FORMAT="text", DISTLOG_PROFILE="live")
    return [
        job.python(source, code=None, SLURM_PROCID=rank, SLURM_LOCALID=rank, **{**step, **variables}).stderr
        for rank, source in enumerate(sources)
    ]


def lost(port):
    return f"raise RuntimeError({LOST.partition(': ')[2].format(port)!r})"


def test_a_lost_peer_takes_one_line_after_a_failure_and_none_after_that(job):
    failed, first, second = one_after_another(job, ALL_RAISE, lost(1), "print('step 7')\n" + lost(2))
    assert HEADER in failed and second == ""
    assert first.count("\n") == 1 and "Connection closed by peer" in first
    assert all(HEADER in events(own, "crash")[0]["exception"]["traceback"] for own in job.files().values())


def test_the_first_lost_peer_is_whole_if_nothing_has_been_shown_and_a_new_error_always_is(job):
    consoles = one_after_another(job, lost(1), lost(2), ALL_RAISE, "{}['other']")
    assert [console.count(HEADER) for console in consoles] == [1, 0, 1, 1]


def test_an_error_that_was_caught_does_not_make_a_lost_peer_a_follow_on(job):
    caught = "try: 1 / 0\nexcept Exception: log.exception('skipped')"
    assert [console.count(HEADER) for console in one_after_another(job, caught, lost(1))] == [1, 1]


def test_a_traceback_that_the_program_prints_before_it_exits_is_a_failure_like_a_crash(job):
    main = """
        import traceback
        try: {}
        except Exception: traceback.print_exc(), print("bye", file=sys.stderr), sys.exit(1)
    """
    failed, *others = one_after_another(job, *map(main.format, [ALL_RAISE, ALL_RAISE, lost(1), lost(2)]))
    assert HEADER in failed and failed.endswith("ValueError: shard 12 is corrupt\nbye\n")
    assert [console.count("\n") for console in others] == [2, 2, 1] and others[-1] == "bye\n"
    assert [sum(HEADER in message for message in own) for own in job.filed("stderr")] == [1] * 4
    found = job.report(code=1)
    assert found["suspect_ranks"][0] == 0 and "ValueError: shard 12 is corrupt" in found["summary"]


@pytest.mark.parametrize(
    "printing", ["traceback.print_exc()", "sys.stderr.write(traceback.format_exc().rstrip())"]
)
def test_a_printed_traceback_is_out_before_the_rank_dies(job, printing):
    script = f"""
        import traceback
        try: raise ValueError("bad YAML\\n  in line 3")
        except Exception: {printing}, sys.stderr.flush(), os._exit(1)
    """
    assert "in line 3" in job.python(script, code=1, DISTLOG_PROFILE="live", **as_rank(1)).stderr


def test_what_the_program_logs_about_a_follow_on_keeps_its_line(job):
    script = """
        try: raise KeyboardInterrupt
        except KeyboardInterrupt:
            for words in ("stopping", "saving", "no checkpoint. The disk is full"): log.exception(words)
    """
    console = job.python(script, DISTLOG_PROFILE="live").stderr
    assert console.count(HEADER) == 1 and "no checkpoint. The disk is full: KeyboardInterrupt" in console


def test_a_traceback_that_the_program_went_on_from_is_not_the_reason_for_its_exit(job):
    script = """
        try: import apex
        except ImportError: log.exception("going on without apex")
        print("the accuracy is below the gate", file=sys.stderr), sys.exit(3)
    """
    job.python(script, code=3, DISTLOG_PROFILE="live")
    assert "after: the accuracy is below the gate" in job.report(code=1)["summary"]


def test_without_files_only_a_true_repeat_is_cut_and_the_last_rank_gives_the_count(job):
    consoles = one_after_another(
        job, ALL_RAISE, lost(1), lost(2), ALL_RAISE, ALL_RAISE, DISTLOG_PROFILE="rank0"
    )
    assert [console.count(HEADER) for console in consoles] == [1, 1, 1, 0, 0]
    assert "shard 12 is corrupt" in consoles[3]
    assert consoles[4].count("\n") == 1 and consoles[4].endswith("1 more crash had the same traceback\n")


def test_with_files_a_traceback_that_differs_only_in_a_number_takes_one_line(job):
    first, second = one_after_another(
        job, *["raise MemoryError(f'{7 + int(os.environ[\"SLURM_PROCID\"])} GB')"] * 2
    )
    assert HEADER in first and second.count("\n") == 1 and "MemoryError: 8 GB" in second


@pytest.mark.parametrize("variables", [{"DISTLOG_FORMAT": "json"}, {"DISTLOG_PROFILE": "all-ranks"}])
def test_a_json_console_and_a_profile_that_holds_nothing_back_have_every_error_whole(job, variables):
    consoles = one_after_another(job, ALL_RAISE, ALL_RAISE, lost(1), **variables)
    assert [console.count(HEADER) for console in consoles] == [1, 1, 1]


def test_a_logged_traceback_is_shown_once_and_each_new_message_keeps_its_line(job):
    script = """
        for name in ("a.jpg", "b.jpg", "c.jpg", *["c.jpg"] * 9):
            try: 1 / 0
            except Exception: log.exception("cannot read %s", name)
    """
    console = job.python(script, DISTLOG_PROFILE="live").stderr
    assert console.count(HEADER) == 1 and console.endswith("repeated=9\n")
    assert re.findall(r"cannot read (\w)", console) == ["a", "b", "c", "c"]


def test_without_files_no_error_is_lost_for_differing_only_in_a_number(job):
    script = """
        for sample in range(20):
            try: 1 / 0
            except Exception: log.exception("cannot read sample %d", sample)
    """
    console = job.python(script, DISTLOG_PROFILE="rank0", DISTLOG_FORMAT="text").stderr
    assert (console.count(HEADER), console.count("cannot read sample")) == (1, 20)


@needs("torch")
def test_a_rank_that_exits_without_a_word_is_named_on_the_console(job, report_on):
    script = "os.environ['RANK'] == '1' and sys.exit(1); time.sleep(60)"
    console = job.torchrun(RANKS_MEET, script, ranks=2, code=1, DISTLOG_PROFILE="live").stderr
    assert HEADER not in console and report_on(text=console)["suspect_ranks"] == [1]


@pytest.mark.parametrize(("joined", "lines"), [({}, 1), ({"PMIX_RANK": ""}, 0)])
def test_a_host_whose_console_may_be_read_by_itself_keeps_a_line(job, joined, lines):
    variables = {"DISTLOG_PROFILE": "live", "DISTLOG_RUN_ID": "run", "LOCAL_WORLD_SIZE": 1, **joined}
    hosts = [
        job.python(ALL_RAISE, code=1, MASTER_PORT=rank, **as_rank(rank, 3), **variables) for rank in range(3)
    ]
    assert [host.stderr.count(HEADER) for host in hosts] == [1, 0, 0]
    assert hosts[2].stderr.count("shard 12 is corrupt") == lines


def check_all_ranks_raise(job, *flags):
    with (job.folder / "out").open("w") as out:
        options = {"stdout": out, "stderr": subprocess.STDOUT, "DISTLOG_PROFILE": "live"}
        job.torchrun(RANKS_IGNORE_SIGTERM, RANKS_MEET, ALL_RAISE, ranks=6, flags=flags, code=1, **options)
    console = job.read("out")
    assert console.count(HEADER) == 1 and console.count("\n") <= 16
    assert "All 6 ranks failed alike" in console


@needs("torch")
def test_a_job_whose_ranks_all_raise_ends_with_one_traceback_and_the_count(job):
    check_all_ranks_raise(job)


@needs("torch")
@pytest.mark.parametrize("layout", ["text", "json"])
def test_ctrl_c_is_said_once_in_text_and_is_a_record_of_each_rank_in_json(job, layout):
    script = job.script(RANKS_MEET, "open('ready' + os.environ['RANK'], 'w').close(); time.sleep(60)")
    command = "torchrun", "--standalone", "--nproc-per-node=4", script
    agent = job.start(*command, DISTLOG_PROFILE="live", DISTLOG_FORMAT=layout)
    wait_for(lambda: len(list(job.folder.glob("ready*"))) == 4)
    os.killpg(agent.pid, signal.SIGINT)
    result = job.finish(agent, code=1)
    assert "The job was interrupted by Ctrl-C" in result.stderr
    if layout == "text":
        assert result.stderr.count(HEADER) == 1
    else:
        assert {record["rank"] for record in events(result.records, "crash")} == {0, 1, 2, 3, None}
