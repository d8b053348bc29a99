"""Ranks that fall silent, and the stacks and dumps that they leave."""

import os
import pickle
import socket

import pytest
from runs import EPOCH, crash, event, line, write_run

from distlogcfg._cli.report import read_run
from distlogcfg._reader.diagnosis.diagnose import diagnose
from distlogcfg._reader.diagnosis.machine import Machine, Presence, silence_of
from distlogcfg._reader.logs.discover import Inputs
from distlogcfg._system import proc

COLLECTIVE = '  File "/lib/site-packages/torch/distributed/distributed_c10d.py", line 9 in all_reduce\n'
TIMEOUT = ("RuntimeError", "[gloo/transport/tcp/unbound_buffer.cc:81] Timed out waiting 5000ms for recv")


def folder(tmp_path, endings, stacks=()):
    run = write_run(
        tmp_path / "run", {rank: [event(0, rank, "start"), *ending] for rank, ending in endings.items()}
    )
    for rank, stack in dict(stacks).items():
        (run / f"rank{rank:05d}.node0.{1000 + rank}.stack").write_text(stack)
    return run


def diagnosis(run, after, alive=None):
    """As seen so many seconds after the start, from a login node. With `alive`, from the ranks' host."""

    def presence_of(host, pid, since):
        return (
            Presence.ELSEWHERE if alive is None else Presence.RUNS if pid - 1000 in alive else Presence.GONE
        )

    return diagnose(
        read_run(Inputs([str(run)])), Machine(EPOCH.timestamp() + after, presence_of, silence_of)
    )[-1]


def stack(*frames):
    return "Stack (most recent call first):\n" + "".join(frames)


def own(number):
    return f'  File "/src/train.py", line {number} in main\n'


def test_silent_ranks_are_live_or_vanished_by_the_clock_and_by_what_is_alive(tmp_path):
    run = folder(tmp_path, {rank: [line(1, rank, "step")] for rank in range(4)})
    assert diagnosis(run, after=60).status.value == "running"
    assert diagnosis(run, after=9999).status.value == "no failure seen"
    assert diagnosis(run, after=9999, alive=range(4)).status.value == "running"
    assert diagnosis(run, after=60, alive=(0, 1, 3)).failure.suspects == [2]
    assert not diagnosis(run, after=60, alive=()).failure.suspects


def test_a_rank_on_another_host_that_outlasts_the_rest_is_still_running(tmp_path):
    run = folder(
        tmp_path, {0: [line(1, 0, "saving")], **{rank: [event(2, rank, "exit")] for rank in (1, 2, 3)}}
    )
    assert diagnosis(run, after=60).status.value == "running"
    assert diagnosis(run, after=9999).failure.suspects == [0]


def test_a_rank_alone_in_another_collective_is_a_mismatch(tmp_path, report_on):
    stacks = {1: stack(COLLECTIVE, own(12))} | dict.fromkeys((0, 2, 3), stack(COLLECTIVE, own(20)))
    found = report_on(folder(tmp_path, {rank: [] for rank in range(4)}, stacks))
    assert (found["first_failure"]["cause"], found["suspect_ranks"]) == ("collective-mismatch", [1])


@pytest.mark.parametrize(
    ("first", "others", "gpus", "suspects"),
    [
        (own(12), COLLECTIVE, 0, [0]),
        (
            '  File "/lib/site-packages/torch/distributed/checkpoint/filesystem.py", line 9 in write\n',
            COLLECTIVE,
            0,
            [0],
        ),
        (own(12), COLLECTIVE, 8, []),
        (own(12), own(14), 0, []),
        (
            '  File "/lib/site-packages/distlogcfg/_records/formatter.py", line 9 in format\n',
            COLLECTIVE,
            0,
            [],
        ),
    ],
    ids=["outside", "saves", "on GPUs it may be waiting", "nobody is seen to wait", "was logging"],
)
def test_stacks_alone_name_a_rank_only_if_all_others_wait_and_it_cannot(
    tmp_path, report_on, first, others, gpus, suspects
):
    start = {"logger": "distlogcfg", "distlog": {"event": "start", "launcher": "torchrun", "gpus": gpus}}
    run = write_run(tmp_path / "run", {rank: [line(0, rank, "start", **start)] for rank in range(4)})
    for rank in range(4):
        (run / f"rank{rank:05d}.node0.{1000 + rank}.stack").write_text(
            stack(others if rank else first, own(30))
        )
    found = report_on(run)
    assert found["suspect_ranks"] == suspects and ("cannot tell" in found["summary"]) == (not suspects)


def test_a_rank_that_hangs_at_exit_is_the_suspect(tmp_path, report_on):
    endings = {rank: [event(5, rank, "exit")] for rank in (0, 1, 3)} | {2: []}
    at_exit = stack('  File "/usr/lib/python3.11/threading.py", line 9 in _shutdown\n')
    found = report_on(folder(tmp_path, endings, {2: at_exit}))
    assert (found["first_failure"]["cause"], found["suspect_ranks"]) == (
        "stuck",
        [2],
    ) and "hung at exit" in found["summary"]


@pytest.mark.parametrize("sent", [-15, -9])
@pytest.mark.parametrize("finished_at", [4, 6])
@pytest.mark.parametrize("known", [{"code": 3}, {}])
def test_a_rank_that_is_signalled_as_it_shuts_down_is_no_suspect(
    tmp_path, report_on, sent, finished_at, known
):
    endings = {rank: [event(finished_at, rank, "exit")] for rank in (0, 2, 3)}
    run = folder(tmp_path, endings | {1: [event(5, 1, "exit", **known)]})
    entry = "[0]:\n  rank      : {0} (local_rank: {0})\n  exitcode  : {1} (pid: 100{0})\n".format
    console = (
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n"
        f"{'=' * 60}\ntrain.py FAILED\n{'-' * 60}\nFailures:\n{entry(0, sent)}{'-' * 60}\n"
        f"Root Cause (first observed failure):\n{entry(1, 3)}{'=' * 60}\n"
    )
    found = report_on(run, text=console)
    assert (found["suspect_ranks"], found["first_failure"]["exit_code"]) == ([1], 3)


def test_a_watchdogs_abort_on_python_3_14_is_no_timeout_and_blames_nobody(tmp_path, report_on):
    aborted = (
        "Fatal Python error: Aborted\n\nThread 0x00007f [python] (most recent call first):\n"
        f"{COLLECTIVE}{own(20)}\nCurrent thread's C stack trace (most recent call first):\n"
        '  Binary file "/lib/libc.so.6", at abort+0xd3 [0x7f]\n\nExtension modules: torch._C (total: 1)\n'
    )
    stacks = dict.fromkeys((0, 1, 2), aborted) | {3: stack(own(12))}
    found = report_on(folder(tmp_path, {rank: [] for rank in range(4)}, stacks))
    assert (found["suspect_ranks"], found["next"]["retry"]) == ([], None)
    assert found["summary"] == "Ranks 0-2 aborted in native code. The reason is on the console."


def test_a_profile_that_gives_only_some_ranks_a_file_has_no_missing_ranks(job):
    profile = job.write("p.yaml", "rules: [{ranks: lead, file: {dir: distlogs}}]")
    for rank in range(2):
        job.python("log.info('x')", DISTLOG_PROFILE=profile, RANK=rank, WORLD_SIZE=2, DISTLOG_RUN_ID="a")
    assert list(job.files()) == ["rank00000"] and job.report("distlogs")["status"] == "finished"


def test_live_ranks_are_found_without_proc(tmp_path, monkeypatch, report_on):
    def no_proc(path, mode):
        raise FileNotFoundError(path)

    monkeypatch.setattr(proc, "open", no_proc, raising=False)
    here = {"host": socket.gethostname(), "pid": os.getpid(), "world_size": 1}
    assert report_on(write_run(tmp_path / "run", {0: [event(0, 0, "start", **here)]}))["status"] == "running"


def dump(number, name, retired):
    entry = {"process_group": ("0", "default_pg"), "collective_seq_id": number, "retired": retired}
    return pickle.dumps({"entries": [{**entry, "profiling_name": f"nccl:{name}"}]})


def test_flight_recorder_dumps_name_the_rank_that_is_behind(tmp_path, report_on):
    run = folder(tmp_path, {rank: [crash(9, rank, *TIMEOUT)] for rank in range(4)})
    for rank in range(4):
        data = dump(20, "all_reduce", True) if rank == 2 else dump(21, "all_reduce", False)
        (run / f"flight_recorder_rank_{rank}").write_bytes(data)
    found = report_on(run)
    assert found["suspect_ranks"] == [2] and "ranks 0-1,3 wait for it in all_reduce 21" in found["summary"]


def test_a_dump_that_names_a_class_is_refused(tmp_path, capsys):
    run = folder(tmp_path, {0: []})
    (run / "flight_recorder_rank_0").write_bytes(b"cos\nmkdir\n(V%s\ntR." % bytes(tmp_path / "made"))
    diagnosis(run, after=9999)
    assert not (tmp_path / "made").exists() and "os.mkdir" in capsys.readouterr().err
