"""A line that the line cache knows gives the record that parsing it in full does."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from distlogcfg._common import times
from distlogcfg._reader.logs import console_parser, line_cache
from distlogcfg._reader.logs.source import Source

# Each # is a digit that changes from line to line, and each @ one that stays for a while.
PREFIXES = [
    "",
    "[rank@]:",
    "[default@]:",
    "@: ",
    "gpu-@: ",
    "(Actor pid=@) ",
    "2026-03-02T09:##:##.#########Z ",
]
HEADS = [
    "",
    "2026-0@-02 0@:##:##,### INFO train: ",
    "2026-03-02T09:##:##.######Z WARNING ",
    "2026-03-02 09:##:##.#########+05:30 - data - INFO - ",
    "[2026-03-02 09:##:##] [rank @] ",
    "03/02/2026 09:##:## - INFO - __main__ - ",
    "INFO 03-02 09:##:## [engine.py:@#] ",
    "0@:##:## | INFO | ",
    "I0302 09:##:##.###### 7@ torch/hub.py:5] ",
    "[W302 09:##:##.### socket.cpp:464] ",
    "[2026-03-02 09:##:##] gpu-a1:7@:90 [0] NCCL INFO ",
]
MESSAGES = ["step ## loss #.###", "took 09:##:## ", "#: done", " ##%|==   | #/10 [00:0#<00:01, 5.00it/s]"]


class NoCache(line_cache.LineCache):
    def recall(self, shape, line):
        return None


def parsed(lines, cache):
    parser = console_parser.ConsoleParser(Source("console.log"))
    parser._cache = cache
    parser.take("".join(f"{line}\n" for line in lines).encode())
    parser.close_blocks(is_over=True, has_paused=False)
    return parser.collect()


@st.composite
def consoles(draw):
    parts = st.tuples(*map(st.sampled_from, (PREFIXES, HEADS, MESSAGES)))
    patterns, chance = (
        draw(st.lists(parts.map("".join), min_size=1, max_size=3)),
        draw(st.randoms(use_true_random=True)),
    )
    digits = {"#": draw(st.sampled_from(["012345", "0123456789", "01"])), "@": "1112"}
    return [
        re.sub("[#@]", lambda match: chance.choice(digits[match[0]]), chance.choice(patterns))
        for _ in range(40)
    ]


@pytest.fixture(scope="module", params=["UTC", "IST-5:30"], autouse=True)
def zone(request):
    times._minute.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param), time.tzset()
        yield
    time.tzset(), times._minute.cache_clear()


@given(consoles())
def test_the_cache_changes_no_record_and_no_time(lines):
    assert parsed(lines, line_cache.LineCache()) == parsed(lines, NoCache())


def test_the_cache_is_used():
    recalled = []

    class Counting(line_cache.LineCache):
        def recall(self, shape, line):
            recalled.append(super().recall(shape, line))
            return recalled[-1]

    parsed(
        [f"2026-03-02 09:15:{second},123 INFO train: step {second}" for second in range(10, 50)], Counting()
    )
    assert sum(map(bool, recalled)) > 30
