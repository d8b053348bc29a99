"""The level of a printed line."""

import logging

import pytest

from distlogcfg._common.print_levels import level_of
from distlogcfg._identity.identity import Identity
from distlogcfg._plan.resolve import resolve
from distlogcfg._profile.loader import load

LINES = {
    "ERROR": [
        "Error: checkpoint write failed",
        "error: no such shard",
        "RuntimeError: shape mismatch",
        "[rank3]: torch.OutOfMemoryError: CUDA out of memory",
        "Rank 3: Error: bad batch",
        "2026-03-02 09:15:04 [error    ] lost shard                     step=3",
        '{"event": "lost shard", "level": "error"}',
        "time=09:15 level=error msg=lost",
        "09:15:04 | ERROR    | main:7 - division by zero",
        "2026-03-02 09:15:04,221 ERROR lost shard",
        "[ERROR|trainer.py:9] lost shard",
    ],
    "CRITICAL": ["FATAL: no GPU"],
    "WARNING": [
        "Warning: skipping batch",
        "WARN low disk",
        "a.py:3: UserWarning: old",
        "CUDA out of memory, skipping",
        "Loss is nan, stopping training",
        "step 12 loss=nan",
        "iter 12: loss NaN, time 3.1ms",
        "download failed 3 times",
        "Could not open /data/a.bin",
        "the checkpoint is corrupt.",
    ],
    "INFO": [
        "error_rate=0.02",
        "error rate 2%",
        "test error: 0.12",
        "Error: 0.12",
        "top-1 error 23.4",
        "failed=0 skipped: 3",
        "number of nan iterations:   0 |",
        "finished with no errors, 0 failed",
        "Namespace(ignore_errors=True, oom=False)",
        '  "error": null,',
        "saving to /runs/error/nan.pt",
        "training nanoGPT on bananas",
        "INFO: the download failed, and will be tried again",
        "more info below",
        "debug: x is 3",
        "[DEBUG] the download failed",
    ],
}


def words(profile):
    return resolve(load(profile, {}, "/"), Identity(0, 0, 1, "a", 1), None).trouble


@pytest.mark.parametrize(
    ("level", "line"), [(level, line) for level, lines in LINES.items() for line in lines]
)
def test_a_line_has_the_level_that_it_states_and_trouble_is_a_warning(level, line):
    assert logging.getLevelName(level_of(line, words("default"))) == level


def test_a_profile_adds_words():
    own = words({"trouble": ["Loss spike"]})
    assert [level_of(text, own) for text in ("a loss spike", "out of memory", "loss 3")] == [30, 30, 20]
