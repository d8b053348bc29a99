"""Merging the records of many files by time."""

import tracemalloc

import pytest
from harness import strict
from hypothesis import given
from hypothesis import strategies as st
from runs import line, write_run

from distlogcfg._reader.logs import merge
from distlogcfg._reader.logs.discover import Source
from distlogcfg._reader.logs.parser import Parser


def test_a_line_that_waits_for_its_turn_holds_no_more_memory_than_its_text():
    record = strict(line(0, 0, "waiting"))
    tracemalloc.start()
    held = [merge.to_line(record) for _ in range(1000)]
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size < 2 * sum(map(len, held))


@given(st.lists(st.lists(st.integers(0, 50), max_size=60).map(sorted), min_size=1, max_size=4))
def test_the_merge_is_complete_and_in_order_however_small_its_buffers(tmp_path_factory, times):
    run = tmp_path_factory.mktemp("run")
    lines = {rank: [line(at, rank, "x") for at in own] for rank, own in enumerate(times)}
    parsers = [Parser(Source(str(path))) for path in write_run(run, lines).iterdir()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merge, "_BUFFERED", 1)
        merged = [entry for entries in merge.merge(parsers, None) for entry in entries]
    assert [key for key, _ in merged] == sorted(line[9:36] for own in lines.values() for line in own)


def test_a_record_in_both_a_file_and_the_console_is_shown_once(job):
    script = "log.info('é', extra={'lr': 3e-7}); os.write(2, b'native\\nnative\\n'); log.error('broken')"
    console = job.python(script, DISTLOG_PROFILE="rank0", DISTLOG_DIR="distlogs").stderr
    viewed = job.call("view", "distlogs", job.write("console.out", console), "--json").stdout
    start, *said, end = (strict(line)["message"] for line in viewed.splitlines())
    assert said == ["é", "native", "native", "broken"]
    assert start.startswith("1 process") and end == "interpreter shutting down"
