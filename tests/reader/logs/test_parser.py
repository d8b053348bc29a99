"""From lines of any kind to records."""

import pytest
from harness import strict
from hypothesis import given
from hypothesis import strategies as st
from runs import line

from distlogcfg._reader.logs.discover import Source
from distlogcfg._reader.logs.parser import Parser


def messages(records):
    return [record["message"] for record in records]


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
    text = "".join(f"[rank{rank}]: {line.format(rank)}\n" for line in lines for rank in (0, 1))
    text += "Fatal Python error: Aborted\n\nCurrent thread 0x1 (most recent call first):\n"
    text += '  File "a.py", line 2 in g\n'
    found = [
        (record["rank"], record["level"], record["message"])
        for record in parsed(tmp_path, f"{text}after\n".encode())
    ]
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
    records = parsed(tmp_path, "".join(f"{outer}{line}\n" for line in lines).encode())
    assert [(record["logger"], record["message"]) for record in records] == [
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
    data = b"".join(line(0, 0, f"kept {number}").encode() + b"".join(gap) for number, gap in enumerate(gaps))
    records = parsed(tmp_path_factory.getbasetemp(), data, size)
    assert messages(record for record in records if record["logger"] == "app") == [
        f"kept {number}" for number in range(len(gaps))
    ]
