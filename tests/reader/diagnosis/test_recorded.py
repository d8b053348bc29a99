"""The endings that a run folder records, on written folders and for real processes."""

import os

import pytest
from harness import RANKS_MEET, as_rank, needs
from runs import EPOCH, crash, event, line, stored, write_run

from distlogcfg._cli.report import read_run
from distlogcfg._reader.diagnosis.attempts import attempts_of
from distlogcfg._reader.diagnosis.endings import How
from distlogcfg._reader.diagnosis.machine import Machine, Presence, silence_of
from distlogcfg._reader.diagnosis.recorded import recorded_endings
from distlogcfg._reader.logs.discover import Inputs

SEGFAULT = "Fatal Python error: Segmentation fault\n\nCurrent thread 0x1 (most recent call first):\n"
TIMED_OUT = "DistStoreError", "Timed out after 61 seconds waiting for clients"


def record(seconds, **facts):
    return line(seconds, 0, "ended", logger="distlogcfg", role="launcher", pid=1, distlog=facts).replace(
        '"rank":0,"local', '"rank":null,"local'
    )


def agent_saw(seconds, **endings):
    """Each of `rank0=(code, asked)` and so on."""
    ranks = [
        {"rank": int(name[4:]), "pid": 1000 + int(name[4:]), "code": code, "asked": asked}
        for name, (code, asked) in endings.items()
    ]
    return record(seconds, event="ended", ranks=ranks)


def run_saw(seconds, code, **more):
    return record(seconds, event="ended", command="srun python a.py", id="x", pid=2, code=code, **more)


def folder(tmp_path, lines, *parents, size=2):
    """For ranks under a `run`."""
    facts = {"event": "start", "launcher": "torchrun", "command": "a.py", "under": "x"}
    ranks = {
        rank: [line(0, rank, "start", logger="distlogcfg", distlog=facts), *own]
        for rank, own in lines.items()
    }
    run = write_run(
        tmp_path / "run",
        {
            rank: [text.replace('"world_size":4', f'"world_size":{size}') for text in own]
            for rank, own in ranks.items()
        },
    )
    (run / "launcher.node0.jsonl").write_text("".join(parents))
    return run


def exits(seconds, rank, **facts):
    return line(seconds, rank, "exit", logger="distlogcfg", distlog={"event": "exit", **facts})


def verdict(found):
    return (found["first_failure"] or {}).get("cause"), found["suspect_ranks"]


@pytest.mark.parametrize(("crashed_at", "expected"), [(9.9, ("exception", [0])), (10.1, ("signal", [1]))])
def test_a_crash_is_the_ranks_own_only_before_it_was_told_to_stop(tmp_path, report_on, crashed_at, expected):
    ended = agent_saw(10, rank0=(1, True), rank1=(-9, False))
    assert (
        verdict(report_on(folder(tmp_path, {0: [crash(crashed_at, 0, "KeyError", "x")], 1: []}, ended)))
        == expected
    )


@pytest.mark.parametrize(("crashed_at", "expected"), [(9, ("exception", [0])), (9.95, ("signal", []))])
def test_a_signal_reaches_a_rank_a_moment_before_run_records_it(tmp_path, report_on, crashed_at, expected):
    ended = run_saw(12, 1, signal=15, signalled_at=EPOCH.timestamp() + 10)
    assert (
        verdict(report_on(folder(tmp_path, {0: [crash(crashed_at, 0, "KeyError", "x")], 1: []}, ended)))
        == expected
    )


@pytest.mark.parametrize(("on_sigterm", "how"), [(True, How.STOPPED), (False, How.EXITED)])
def test_with_no_parents_record_a_rank_says_itself_that_it_was_told_to_stop(tmp_path, on_sigterm, how):
    lines = {rank: [exits(5, rank, code=1, on_sigterm=on_sigterm)] for rank in range(2)}
    assert endings_in(folder(tmp_path, lines))[0] is how


@pytest.mark.parametrize(
    ("lines", "ended", "expected", "never_started"),
    [
        ([exits(1, 1, code=3)], agent_saw(2, rank0=(-15, True), rank1=(3, False)), ("exit", [1]), []),
        ([exits(99, 1, code=3)], agent_saw(100, rank0=(-15, True), rank1=(3, False)), ("exit", [1]), [0]),
        (
            [crash(5, 1, *TIMED_OUT)],
            agent_saw(6, rank0=(-15, True), rank1=(1, False)),
            ("never-started", [0]),
            [0],
        ),
        ([], agent_saw(2, rank0=(127, False), rank1=(-15, True)), ("exit", [0]), []),
        ([], agent_saw(2, rank0=(-2, True), rank1=(-2, True)), ("interrupted", []), []),
        ([], agent_saw(100, rank0=(-2, True), rank1=(-2, True)), ("never-started", [0]), [0]),
    ],
    ids=["slower", "much slower", "awaited", "failed before Python", "Ctrl-C at once", "Ctrl-C much later"],
)
def test_a_rank_with_no_file(tmp_path, report_on, lines, ended, expected, never_started):
    found = report_on(folder(tmp_path, {1: lines}, ended))
    assert (verdict(found), found["never_started_ranks"]) == (expected, never_started)


@pytest.mark.parametrize(
    ("lines", "ended", "expected"),
    [
        ([], agent_saw(9, rank0=(0, False), rank1=(137, False)), ("signal", -9)),
        ([exits(5, 1, code=137)], agent_saw(9, rank0=(0, False), rank1=(137, False)), ("exit", 137)),
        ([exits(5, 1)], agent_saw(9, rank0=(0, False), rank1=(-11, False)), ("signal", -11)),
        ([exits(5, 1, code=3)], agent_saw(9, rank0=(0, False), rank1=(-15, True)), ("exit", 3)),
    ],
    ids=["a shell's code", "its own", "dies as it shuts down", "is told to stop as it shuts down"],
)
def test_whose_exit_code_counts(tmp_path, report_on, lines, ended, expected):
    failure = report_on(folder(tmp_path, {0: [exits(5, 0)], 1: lines}, ended))["first_failure"]
    assert (failure["cause"], failure["exit_code"], failure["rank"]) == (*expected, 1)


@pytest.mark.parametrize(("dumped_at", "status"), [(4, "finished"), (6, "failed")])
def test_a_native_crash_that_the_rank_outlived_was_a_childs(tmp_path, report_on, dumped_at, status):
    run = folder(tmp_path, {rank: [exits(5, rank)] for rank in range(2)})
    (stacks := run / "rank00001.node0.1001.stack").write_text(SEGFAULT)
    os.utime(stacks, (0, EPOCH.timestamp() + dumped_at))
    found = report_on(run)
    assert found["status"] == status and ("A child of rank 1 crashed" in found["summary"]) == (
        status == "finished"
    )


@pytest.mark.parametrize(
    ("other", "ended", "status"),
    [
        ([exits(5, 0, code_unknown=True)], run_saw(9, 0), "finished"),
        ([exits(5, 0)], run_saw(9, 0, later_runs=1), "finished"),
        ([exits(5, 0)], run_saw(9, 0).replace('"x"', '"another node"'), "failed"),
        ([crash(5, 0, "RuntimeError", "Connection closed by peer")], run_saw(9, 0), "failed"),
    ],
    ids=["the last run", "an earlier run", "another's command", "a rank is known to have failed"],
)
def test_an_exit_with_0_speaks_for_the_commands_silent_ranks(tmp_path, report_on, other, ended, status):
    assert report_on(folder(tmp_path, {0: other, 1: []}, ended))["status"] == status


@pytest.mark.parametrize(("used", "status"), [(9_000, "finished"), (59_900, "failed")])
def test_but_not_for_one_that_had_run_out_of_memory(tmp_path, report_on, used, status):
    facts = {"event": "heartbeat", "memory": {"used": used, "limit": 60_000}}
    lines = {0: [exits(5, 0)], 1: [line(4, 1, "heartbeat", logger="distlogcfg", distlog=facts)]}
    assert report_on(folder(tmp_path, lines, run_saw(9, 0)))["status"] == status


@pytest.mark.parametrize(
    ("size", "more", "status"),
    [
        (1, {}, "finished"),
        (1, {"signal": 15, "signalled_at": EPOCH.timestamp() + 4}, "failed"),
        (2, {}, "failed"),
    ],
    ids=["a lone process", "the signal came from outside", "ranks of a job"],
)
def test_and_for_a_stopped_process_only_if_the_script_may_have_stopped_it(
    tmp_path, report_on, size, more, status
):
    lines = {rank: [crash(5, rank, "KeyboardInterrupt", "")] for rank in range(size)}
    assert report_on(folder(tmp_path, lines, run_saw(9, 0, **more), size=size))["status"] == status


@pytest.mark.parametrize(
    ("more", "status"),
    [
        ({}, "failed"),
        ({"earlier_runs": 1}, "finished"),
        ({"later_runs": 1, "signal": 2, "signalled_at": EPOCH.timestamp() + 8}, "finished"),
    ],
)
def test_a_commands_failure_counts_only_against_its_only_run(tmp_path, report_on, more, status):
    run = folder(tmp_path, {rank: [exits(5, rank)] for rank in range(2)}, run_saw(9, 1, **more))
    assert report_on(run)["status"] == status


def test_an_early_releases_exit_after_an_error_has_no_known_code(tmp_path, report_on):
    lines = [event(0, 0, "start", world_size=1), line(1, 0, "no data", "ERROR"), event(2, 0, "exit")]
    assert report_on(write_run(tmp_path / "run", {0: lines}))["status"] == "no failure seen"


def endings_in(run, after=9999, is_job_ending=False):
    """How each rank ended, as a login node sees it so many seconds after the start."""
    machine = Machine(EPOCH.timestamp() + after, lambda *_: Presence.ELSEWHERE, silence_of, (), is_job_ending)
    [attempt] = attempts_of(read_run(Inputs([str(run)])))
    return {ending.rank: ending.how for ending in recorded_endings(attempt, machine)}


def logged(level, text):
    return line(4, 1, text, level, caller="a.py:2")


SIGNALLED = "Received 15 death signal, shutting down workers"
AGENT_IS_SIGNALLED = record(9.1).replace('"ended"', f'"{SIGNALLED}"').replace("INFO", "WARNING")


@pytest.mark.parametrize(
    ("lines", "parents", "stacks", "how"),
    [
        ([], [agent_saw(9, rank1=(-6, False))], "", How.ABORTED),
        ([], [agent_saw(9, rank1=(-2, False))], "", How.KILLED),
        ([], [agent_saw(9, rank1=(-11, False))], SEGFAULT, How.CRASHED),
        ([], [agent_saw(9, rank1=(-9, False))], SEGFAULT, How.KILLED),
        ([], [agent_saw(9, rank1=(-6, False))], SEGFAULT, How.ABORTED),
        ([exits(3, 1)], [agent_saw(9, rank1=(0, False))], SEGFAULT, How.EXITED),
        ([logged("ERROR", "Connection closed by peer"), exits(5, 1, code=1)], [], "", How.LOST_PEER),
        ([logged("ERROR", "Connection closed by peer"), exits(5, 1)], [], "", How.EXITED),
        ([logged("CRITICAL", "no data"), exits(5, 1)], [], "", How.EXITED),
        ([logged("CRITICAL", "no data"), exits(5, 1, code=2)], [], "", How.CRASHED),
        (
            [crash(9, 1, "KeyError", "x")],
            [AGENT_IS_SIGNALLED, agent_saw(9.2, rank1=(1, True))],
            "",
            How.STOPPED,
        ),
        (
            [crash(9, 1, "KeyError", "x")],
            [AGENT_IS_SIGNALLED, agent_saw(9.2, rank1=(1, False))],
            "",
            How.CRASHED,
        ),
    ],
)
def test_how_a_rank_ended(tmp_path, lines, parents, stacks, how):
    run = folder(tmp_path, {0: [], 1: lines}, *parents)
    (path := run / "rank00001.node0.1001.stack").write_text(stacks)
    os.utime(path, (0, EPOCH.timestamp() + 4))
    assert endings_in(run)[1] is how


@pytest.mark.parametrize(
    ("other", "after", "is_job_ending", "how"),
    [
        (exits(5, 0), 60, False, How.RUNNING),
        (exits(5, 0, code=3), 60, False, How.VANISHED),
        (exits(5, 0, code=3), 60, True, How.UNKNOWN),
        (exits(5, 0, code=143), 60, False, How.STOPPED),
        (exits(5000, 0, code=143), 9999, False, How.VANISHED),
    ],
    ids=["the other finished", "it failed", "it is failing now", "it was stopped", "after a long silence"],
)
def test_a_silent_rank_on_another_host(tmp_path, other, after, is_job_ending, how):
    assert endings_in(folder(tmp_path, {0: [other], 1: []}), after, is_job_ending)[1] is how


def test_a_silent_rank_that_a_peer_missed_was_not_stopped_with_the_rest(tmp_path):
    lines = {0: [exits(5, 0, code=143)], 1: [], 2: [crash(4, 2, "RuntimeError", "Connection closed by peer")]}
    assert endings_in(folder(tmp_path, lines))[1] is How.VANISHED


@pytest.mark.parametrize(("whole_job", "how"), [(True, How.EXITED), (False, How.VANISHED)])
def test_an_earlier_release_says_whether_run_stood_above_the_whole_job(tmp_path, whole_job, how):
    lines = {0: [event(0, 0, "start"), exits(5, 0)], 1: [event(0, 1, "start")]}
    run = write_run(tmp_path / "run", lines)
    (run / "launcher.node0.jsonl").write_text(record(9, event="ended", code=0, whole_job=whole_job))
    assert endings_in(run)[1] is how


@pytest.mark.parametrize(("steps", "cause"), [(0, "exception"), (50, "exit")])
def test_a_childs_crash_explains_an_exit_only_if_no_work_lies_between(tmp_path, report_on, steps, cause):
    child = crash(1, 1, "KeyError", "x", role="child", pid=7)
    lines = [child, *(line(2, 1, f"step {step}") for step in range(steps)), exits(5, 1, code=3)]
    found = report_on(folder(tmp_path, {0: [exits(5, 0)], 1: lines}))
    assert (found["first_failure"]["cause"], found["next"]["retry"]) == (cause, None)
    assert "KeyError: x" in found["summary"]


HANDLER_RAISES = """
    import signal, time
    def stop(*_):
        raise RuntimeError("told to stop")
    signal.signal(signal.SIGTERM, stop)
"""


@needs("torch")
def test_a_rank_whose_handler_raises_on_sigterm_is_not_the_cause(job, report_on):
    ending = "os.environ['RANK'] == '1' and os.kill(os.getpid(), 9); time.sleep(60)"
    console = job.torchrun(HANDLER_RAISES, RANKS_MEET, ending, ranks=2, code=1, DISTLOG_PROFILE="live").stderr
    assert "RuntimeError: told to stop" in console
    assert verdict(report_on(text=console)) == verdict(job.report(code=1)) == ("signal", [1])


def test_nor_is_it_on_the_console_of_a_job_without_us(tmp_path, report_on):
    console = stored("handler-raises", tmp_path) / "console.log"
    assert "RuntimeError: told to stop" in console.read_text()
    assert verdict(report_on(console)) == ("signal", [1])


@pytest.mark.parametrize("reaction", ['raise RuntimeError("told to stop")', "sys.exit(1)"])
def test_nor_is_it_under_a_launcher_that_records_nothing(job, reaction):
    source = HANDLER_RAISES.replace('raise RuntimeError("told to stop")', reaction)
    for rank, number in enumerate((15, 9)):
        ending = f"os.kill(os.getpid(), {number}); time.sleep(60)"
        job.python(source, ending, code=None, DISTLOG_PROFILE="cluster", **as_rank(rank, 2))
    found = job.report(code=1)
    assert 0 not in found["suspect_ranks"] and found["next"]["retry"] is None


CHILDREN = {
    "forked": "child = multiprocessing.get_context('fork').Process(target=load); child.start(); child.join()",
    "subprocess": "subprocess.run([sys.executable, '-c', '{}[\"weights\"]'])",
    "thread": "child = threading.Thread(target=load); child.start(); child.join()",
}


@pytest.mark.parametrize("child", CHILDREN)
@pytest.mark.parametrize("then", ["", "raise RuntimeError('start-up failed; see above')", "sys.exit(4)"])
def test_a_childs_crash_is_on_the_first_line(job, child, then):
    begin = "import multiprocessing, subprocess, threading\ndef load():\n    {}['weights']"
    job.python(begin, CHILDREN[child], then, code=None, DISTLOG_PROFILE="cluster", **as_rank(0, 1))
    first_line = job.call("report", code=int(bool(then))).stdout.splitlines()[0]
    assert "KeyError: 'weights'" in first_line and first_line.startswith("No rank failed.") == (not then)


def test_so_is_the_native_crash_of_a_subprocess(job):
    child = "import subprocess; subprocess.run([sys.executable, '-c', 'import ctypes; ctypes.string_at(0)'])"
    job.cli("run", "--", "python", job.script(child))
    assert (
        job.report()["summary"]
        == "No rank failed. A child of rank 0 crashed: Fatal Python error: Segmentation fault."
    )


def test_a_rank_that_exits_on_ctrl_c_before_its_parent_notices_is_no_suspect(tmp_path, report_on):
    ranks = [
        {"rank": 0, "pid": 1000, "code": None, "asked": True},
        {"rank": 1, "pid": 1001, "code": 1, "asked": False},
    ]
    lines = {rank: [event(0, rank, "start", world_size=2)] for rank in range(2)}
    lines[1].append(
        line(5, 1, "exit", world_size=2, distlog={"event": "exit", "code": 1, "interrupted": True})
    )
    lines[0].append(line(7, 0, "ended", world_size=2, distlog={"event": "ended", "ranks": ranks}))
    assert verdict(report_on(write_run(tmp_path / "run", lines))) == ("interrupted", [])
