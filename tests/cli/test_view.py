"""`distlogcfg view`, and the parsing that it shares with `report`."""

import gzip
import os
import signal
import tracemalloc

import pytest
from harness import strict
from hypothesis import given
from hypothesis import strategies as st
from runs import line, write_run

from distlogcfg._reader.logs import merge
from distlogcfg._reader.logs.discover import Source
from distlogcfg._reader.logs.parser import Parser


def view(job, *arguments, **options):
    return [strict(it) for it in job.cli("view", "--json", *arguments, **options).stdout.splitlines()]


def messages(records):
    return [record["message"] for record in records]


@pytest.fixture
def run(job):
    ranks = {rank: [line(step + rank / 10, rank, f"{step}.{rank}") for step in range(2)] for rank in range(4)}
    ranks[2].append(line(5, 2, "slow", "WARNING", logger="app.data", role="worker", worker=1, shard="s12"))
    return write_run(job.folder / "distlogs/run", ranks)


def test_records_are_merged_by_time_and_come_out_unchanged(job, run):
    text = job.cli("view", "--json", run).stdout
    assert text.splitlines() == sorted(it for path in run.iterdir() for it in path.read_text().splitlines())
    last = job.cli("view", run).stdout.splitlines()[-1]
    assert last == "2026-03-02 09:15:05.000 WARNING  [rank 2 worker 1] app.data: slow  shard=s12"


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--ranks 1,last", "0.1 0.3 1.1 1.3"),
        ("--level warn", "slow"),
        ("--logger app.data", "slow"),
        ("--logger ap", ""),
        ("--role worker", "slow"),
        ("--grep shard=s1|^0.0", "0.0 slow"),
        ("--since 2026-03-02T09:15:01.2Z --until 2026-03-02T10:15:02+01:00", "1.2 1.3"),
        ("--ranks 2 --role main", "0.2 1.2"),
    ],
)
def test_filters(job, run, filters, expected):
    assert messages(view(job, run, *filters.split())) == expected.split()


def test_a_line_that_waits_for_its_turn_holds_no_more_memory_than_its_text():
    record = strict(line(0, 0, "waiting"))
    tracemalloc.start()
    held = [merge.to_line(record) for _ in range(1000)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 2 * sum(map(len, held))


def test_a_log_folder_means_its_newest_run_and_gzip_and_stdin_work(job, run):
    expected = view(job, run)
    for path in write_run(job.folder / "distlogs/zz-older", {0: [line(0, 0, "older")]}).iterdir():
        os.utime(path, (0, 0))
    assert view(job, "distlogs") == view(job, DISTLOG_DIR="distlogs") == expected
    together = b"".join(path.read_bytes() for path in run.iterdir())
    assert view(job, "-", input=together) == view(job, "-", input=gzip.compress(together)) == expected
    for path in list(run.iterdir()):
        path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert view(job, run) == view(job, *run.iterdir()) == expected


def test_a_cut_gzip_file_gives_what_it_holds_and_a_warning(job):
    data = gzip.compress("".join(line(it, 0, str(it)) for it in range(5000)).encode())
    (job.folder / "cut.gz").write_bytes(data[: len(data) // 2])
    result = job.cli("view", "cut.gz")
    assert result.stdout.count("\n") > 2000 and "cut.gz: " in result.stderr


def test_group_folds_what_ranks_said_together(job):
    ranks = {rank: [line(rank / 1000, rank, "loaded", loss=rank, step=7)] * 2 for rank in range(1024)}
    ranks[512] = [line(0.5, 512, "retrying", "WARNING")]
    lines = job.cli("view", write_run(job.folder / "run", ranks), "--group").stdout.splitlines()
    assert [it[24:] for it in lines] == [
        *["INFO     [ranks 0-511,513-1023] app: loaded  step=7"] * 2,
        "WARNING  [rank 512] app: retrying",
    ]


def test_follow_tails_a_live_run_and_its_new_files(job):
    (job.folder / "distlogs").mkdir()
    process = job.start("distlogcfg", "view", "distlogs", "--follow", "--json")
    whole = line(2, 0, "in two writes")
    for ranks, expected in [
        ({0: [line(0, 0, "first"), whole[:50]]}, "first"),
        ({1: [line(1, 1, "new file")]}, "new file"),
        ({0: [whole[50:]]}, "in two writes"),
        ({0: [line(3, 0, "next run")]}, "next run"),
    ]:
        write_run(job.folder / "distlogs" / ("the-next" if expected == "next run" else "run"), ranks)
        assert strict(process.stdout.readline())["message"] == expected
    process.send_signal(signal.SIGINT)
    assert job.finish(process, code=130).stderr == ""


def test_it_ends_quietly_into_head(job):
    write_run(job.folder / "run", {0: [line(it, 0, "x" * 100) for it in range(20_000)]})
    result = job.run("bash", "-c", "set -o pipefail; distlogcfg view run | head -n 1")
    assert (result.stdout.count("\n"), result.stderr) == (1, "")


def test_more_files_than_may_be_open_at_once(job):
    write_run(job.folder / "run", {rank: [line(-rank, rank, str(rank))] for rank in range(300)})
    result = job.run("sh", "-c", "ulimit -n 32; distlogcfg view run --json")
    assert [strict(it)["rank"] for it in result.stdout.splitlines()] == list(range(299, -1, -1))


def test_log_text_cannot_steer_the_terminal(job):
    console = line(0, 0, "a\x1b]0;title\x07\x9b\nforged", logger="\x1b[2J") + "plain \x1b]0;title\x07 \x9b\n"
    for flags in ([], ["--json"]):
        text = job.cli("view", "-", *flags, input=console).stdout
        assert not set(text) & set("\x1b\x07\x9b") and "\nforged" not in text


@pytest.mark.parametrize(
    ("text", "logger", "level", "rank", "message"),
    [
        ("a01:41:41 [3] NCCL INFO Bootstrap: Using eth0", "nccl", "INFO", None, "Bootstrap: Using eth0"),
        ("\nb7:3:3 [3] misc/argcheck.cc:30 NCCL WARN is NULL", "nccl", "WARNING", None, "is NULL"),
        ("[2026-03-02 09:15:09] b7:3:3 [3] a.cc:32 (PtrCheck) NCCL WARN x", "nccl", "WARNING", None, "x"),
        ("[2026-03-02T09:15:04.221+0000] a:9:9 [1] NCCL INFO set", "nccl", "INFO", None, "set"),
        ("b7:310:310 NCCL CALL ncclGetUniqueId(0x11)", "nccl", "DEBUG", None, "ncclGetUniqueId(0x11)"),
        ("b7:3:5 [3] 812.204113 someFunction:142 NCCL TRACE text", "nccl", "DEBUG", None, "text"),
        ("NCCL version 2.27.5+cuda12.9", "nccl", "INFO", None, "NCCL version 2.27.5+cuda12.9"),
        ("[rank1]:[I1225 05:17:52.125116606 debug.cpp:48] text", "c10", "INFO", 1, "text"),
        ("[W105 05:17:52.125116606 socket.cpp:7] text", "c10", "WARNING", None, "text"),
        ("[rank0]:[E File.cpp:523] text", "c10", "ERROR", 0, "text"),
        ("[default1]:[rank9]:W1225 05:17:52.627000 11963 train.py:5] text", "torch", "WARNING", 9, "text"),
        ("INFO: process shutting down", "multiprocessing", "INFO", None, "process shutting down"),
        ("[INFO/Process-2] child started", "multiprocessing", "INFO", None, "child started"),
        (" 3: ERROR:app.data:lost", "app.data", "ERROR", 3, "lost"),
        ("WARNING:\xa0low\xa0disk", "unknown", "WARNING", None, "low disk"),
        ("[WARNING|trainer.py:9] 2026-03-02 09:15:04,221 >> old", "transformers", "WARNING", None, "old"),
        ("03/02/2026 09:15:04 - INFO - __main__ - rank 0", "__main__", "INFO", None, "rank 0"),
        ("srun: error: a01: task 2: Killed", "slurm", "ERROR", None, "a01: task 2: Killed"),
        ("/x/a.py:3: UserWarning: old", "py.warnings", "WARNING", None, "old"),
        ("[default1]:anything else", "text", None, None, "anything else"),
        ('{"not": "a record"}', "text", None, None, '{"not": "a record"}'),
        (f"[default1]:{line(0, 9, 'ours')}", "app", "INFO", 9, "ours"),
        (f"\x1b[36m(RayTrainWorker pid=7)\x1b[0m {line(0, 9, 'ours')}", "app", "INFO", 9, "ours"),
    ],
)
def test_each_kind_of_line_becomes_a_record(tmp_path, text, logger, level, rank, message):
    [record] = parsed(tmp_path, text.encode())
    assert [record[key] for key in ("logger", "level", "rank", "message")] == [logger, level, rank, message]


def parsed(folder, data, size=100_000):
    (folder / "console").write_bytes(data)
    parser = Parser(Source(str(folder / "console")))
    return [record for batch in iter(lambda: parser.read(size), None) for record in batch.records]


def test_an_nccl_line_takes_its_rank_from_a_record_of_the_same_process(tmp_path):
    records = parsed(tmp_path, f"{line(0, 9, 'ours')}node1:1009:7 [1] NCCL INFO x\n".encode())
    assert (records[1]["rank"], records[1]["device"]) == (9, 1)


def test_interleaved_tracebacks_and_stack_dumps_are_one_record_each(tmp_path):
    lines = ["Traceback (most recent call last):", '  File "a.py", line 1, in f', "    f()", "KeyError: {}"]
    text = "".join(f"[rank{rank}]: {it.format(rank)}\n" for it in lines for rank in (0, 1))
    text += "Fatal Python error: Aborted\n\nCurrent thread 0x1 (most recent call first):\n"
    text += '  File "a.py", line 2 in g\n'
    found = [(it["rank"], it["level"], it["message"]) for it in parsed(tmp_path, f"{text}after\n".encode())]
    assert found == [
        (0, "ERROR", "KeyError: 0"),
        (1, "ERROR", "KeyError: 1"),
        (None, "CRITICAL", "Fatal Python error: Aborted"),
        (None, None, "after"),
    ]


@pytest.mark.parametrize("outer", ["", "[default1]:", "1: "])
def test_a_traceback_glued_to_a_progress_bar_keeps_its_rank(tmp_path, outer):
    bar = "Epoch 1:  50%|##  | 5/10 [00:01<00:01, 5.00it/s, loss=0.2]"
    lines = [
        f"\r{bar}[rank1]: Traceback (most recent call last):",
        '[rank1]:   File "a"',
        "[rank1]: KeyError: 3",
    ]
    records = parsed(tmp_path, "".join(f"{outer}{it}\n" for it in lines).encode())
    assert [(it["logger"], it["message"]) for it in records] == [
        ("progress", bar),
        ("traceback", "KeyError: 3"),
    ]
    assert records[1]["rank"] == 1


def test_a_record_that_another_tool_has_exported_is_the_same_record(tmp_path):
    text = line(0, 3, "x", attempt=1)
    exported = text.replace('"rank":3', '"rank":3.0').replace('"world_size":4', '"world_size":"4"')
    [record] = parsed(tmp_path, exported.replace("000Z", "+00:00").replace("\n", "\r\n").encode())
    assert repr(record) == repr(strict(text))


def test_damage_loses_none_of_the_lines_around_it(tmp_path):
    a, b, c, d, e = (line(0, 0, name).encode() for name in "abcde")
    bar = b"\r 50%|##  | 5/10 [00:01<00:01, 5.00it/s]"
    records = parsed(
        tmp_path, a[:-1] + b"\r\n" + b"\0" * 99 + b + b"\xff\xfe!\n" + bar + c + d[:40] + d + e[:40]
    )
    assert messages(records) == [
        *("a", "b", r"\xff\xfe!", bar.decode().strip()),
        *("c", d[:40].decode(), "d", e[:40].decode()),
    ]


DEBRIS = [
    b"\n",
    b"\0",
    b"\r",
    b"\xff",
    b"{",
    b'{"time":',
    b"[rank1]:",
    b"Traceback (most recent call last):\n",
]


@given(st.lists(st.lists(st.sampled_from(DEBRIS) | st.binary(max_size=9)), max_size=6), st.integers(1, 500))
def test_whole_records_survive_any_debris_between_them(tmp_path_factory, gaps, size):
    data = b"".join(line(0, 0, f"kept {it}").encode() + b"".join(gap) for it, gap in enumerate(gaps))
    records = parsed(tmp_path_factory.getbasetemp(), data, size)
    assert messages(it for it in records if it["logger"] == "app") == [
        f"kept {it}" for it in range(len(gaps))
    ]


@given(st.lists(st.lists(st.integers(0, 50), max_size=60).map(sorted), min_size=1, max_size=4))
def test_the_merge_is_complete_and_in_order_however_small_its_buffers(tmp_path_factory, times):
    run = tmp_path_factory.mktemp("run")
    lines = {rank: [line(it, rank, "x") for it in own] for rank, own in enumerate(times)}
    parsers = [Parser(Source(str(path))) for path in write_run(run, lines).iterdir()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merge, "_BUFFERED", 1)
        merged = [entry for entries in merge.merge(parsers, None) for entry in entries]
    assert [key for key, _ in merged] == sorted(it[9:36] for own in lines.values() for it in own)


def test_a_record_in_both_a_file_and_the_console_is_shown_once(job):
    script = "log.info('é', extra={'lr': 3e-7}); os.write(2, b'native\\nnative\\n'); log.error('broken')"
    console = job.python(script, DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs").stderr
    viewed = job.cli("view", "distlogs", job.write("console.out", console), "--json").stdout
    start, *said, end = (strict(it)["message"] for it in viewed.splitlines())
    assert said == ["é", "native", "native", "broken"]
    assert start.startswith("1 process") and end == "interpreter shutting down"
