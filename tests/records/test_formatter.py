"""Any record gives one line of strict JSON."""

import dataclasses
import datetime
import decimal
import logging
import pathlib
import sys
import tracemalloc

import pytest
from harness import as_rank, needs, strict
from hypothesis import given
from hypothesis import strategies as st

import distlogcfg
from distlogcfg import JsonFormatter, RankFilter, WorkerFilter
from distlogcfg._identity.identity import Identity
from distlogcfg._records.content import RESERVED
from distlogcfg._records.fast_content import simple_content
from distlogcfg._records.text import UNSAFE
from distlogcfg._records.text_formatter import TextFormatter


def record(message="hello", *arguments, exc_info=None, **extra):
    made = logging.LogRecord("app", logging.INFO, "/src/train.py", 7, message, arguments, exc_info)
    vars(made).update(extra)
    return made


def formatted(*arguments, **extra):
    line = JsonFormatter().format(record(*arguments, **extra))
    assert len(line.splitlines()) == 1 and not UNSAFE.search(line)
    return strict(line)


class Hostile:
    def __repr__(self):
        raise RuntimeError("no")


@dataclasses.dataclass
class Config:
    lr: float
    token: str = dataclasses.field(repr=False)


def cyclic():
    loop = [1]
    loop.append(loop)
    return loop


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([float("nan"), float("inf"), -float("inf")], ["NaN", "Infinity", "-Infinity"]),
        (2**70, 2**70),
        (10**5000, "<int of 16610 bits>"),
        ({(1, 2): 3, 1: "a", "1": "b"}, {"(1, 2)": 3, "1": "a", "1#2": "b"}),
        (b"ok\xff", "ok\\xff"),
        ("a\ud800\N{ROCKET}", "a\\ud800\N{ROCKET}"),
        (cyclic(), [1, "[cycle]"]),
        (Hostile(), "<unprintable Hostile: RuntimeError>"),
        ({3}, [3]),
        (Config(0.1, "secret"), {"lr": 0.1}),
        (datetime.date(2026, 3, 2), "2026-03-02"),
        (
            [pathlib.PurePosixPath("/a"), decimal.Decimal("1.10"), KeyError("k")],
            ["/a", "1.10", "KeyError: 'k'"],
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_awkward_values_become_json_and_the_message_is_kept(value, expected):
    data = formatted(value=value)
    assert (data["message"], data["value"]) == ("hello", expected)


def test_deep_nesting_is_cut():
    assert "[cut: nested deeper than 16 levels]" in str(formatted(value=nested(100_000))["value"])


@pytest.mark.parametrize(
    ("message", "arguments", "kept"),
    [
        ("%d items of %s", ("many",), "%d items of %s [arguments: 'many'; TypeError"),
        ("no place", (1, 2), "no place [arguments: 1, 2;"),
        ("got %r", (Hostile(),), "got %r [arguments: <unprintable Hostile"),
        ("got %s", (10**5000,), "got <int of 16610 bits>"),
        ("got %s", (nested(100_000),), "got "),
        ("got %s", (cyclic(),), "got [1, [...]]"),
        ("%(a)s", ({"a": 1},), "1"),
        (Hostile(), (), "<unprintable Hostile"),
    ],
    ids=range(8),
)
def test_arguments_that_do_not_fit_lose_nothing(message, arguments, kept):
    assert formatted(message, *arguments)["message"].startswith(kept)


@pytest.mark.parametrize(
    "make", [lambda: "x" * 10**8, lambda: b"x" * 10**8, lambda: [1.5] * 10**7, lambda: ["x" * 10**4] * 10**4]
)
def test_a_huge_value_is_cut_and_marked_in_bounded_memory(make):
    huge = make()
    tracemalloc.start()
    lines = [
        JsonFormatter().format(made)
        for made in (record(huge), record("%s", huge), record(value=huge, after=1))
    ]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all("[cut: " in line and len(line) < 1_200_000 and strict(line) for line in lines)
    assert strict(lines[2])["after"] == 1
    assert peak < 20_000_000


def test_a_users_key_that_clashes_is_renamed():
    data = formatted({"message": "m", **dict.fromkeys(RESERVED - {"message"}, "mine"), "extra_rank": "too"})
    assert (data["rank"], data["extra_rank"], data["extra_extra_rank"], data["extra_distlog"]) == (
        0,
        "too",
        "mine",
        "mine",
    )


def test_an_exception_keeps_its_chain():
    try:
        try:
            raise KeyError("inner")
        except KeyError as error:
            raise decimal.InvalidOperation("outer") from error
    except ArithmeticError:
        exception = formatted(exc_info=sys.exc_info())["exception"]
    assert (exception["type"], exception["message"]) == ("decimal.InvalidOperation", "outer")
    assert "KeyError: 'inner'" in exception["traceback"] and "direct cause" in exception["traceback"]
    assert "exception" not in formatted(exc_info=(None, None, None))


def test_python_json_loggers_options_are_honoured():
    formatter = JsonFormatter(
        "%(funcName)s %(message)s",
        rename_fields={"level": "severity", "loss": "l"},
        static_fields={"team": "vision", "rank": 9},
        json_default=lambda value: f"<{type(value).__name__}>",
    )
    data = strict(formatter.format(record(loss=1, thing=object(), severity="mine")))
    expected = {
        "severity": "INFO",
        "l": 1,
        "team": "vision",
        "rank": 0,
        "extra_rank": 9,
        "thing": "<object>",
        "funcName": None,
        "extra_severity": "mine",
    }
    assert data.items() >= expected.items() and "level" not in data


def test_a_subclass_can_add_fields():
    class Mine(JsonFormatter):
        def add_fields(self, log_data, record, message_dict):
            super().add_fields(log_data, record, message_dict)
            log_data["ratio"] = float("nan")

    assert strict(Mine().format(record()))["ratio"] == "NaN"


def test_in_text_a_logged_dict_shows_as_it_was_logged_but_for_its_secrets():
    metrics = {"loss": float("nan"), "time": 1.5e-05, "shape": (2, 3), "by_class": {0: [0.5]}, "note": "a b"}
    formatter = TextFormatter(redact=True)
    assert formatter.format(record(metrics, step=3)).endswith(f"app: {metrics}  step=3")
    assert formatter.format(record({"password": ["hunter2"]})).endswith("app: {'password': '***'}")


def test_text_has_the_clock_of_the_files_whatever_the_zone(job):
    console = job.python("log.info('now')", DISTLOG_PROFILE="live", TZ="JST-9").stderr
    filed = [record["time"][11:19] for record in job.files()["rank00000"] if record["logger"] == "app"]
    assert [console.splitlines()[-1][:8]] == filed


def test_text_cannot_forge_a_record_or_steer_the_terminal():
    forged = "ok\n09:00:00.000 ERROR    [rank 0] app: forged\x1b[2J\r\x9b\u202e"
    first, second = TextFormatter().format(record(forged, note="a\nb\x07", loss=0.5)).split("\n")
    assert first[12:] == " INFO     [rank 0] app: ok"
    assert (
        second == "    | 09:00:00.000 ERROR    [rank 0] app: forged\\x1b[2J\\r\\x9b\\u202e"
        '  note="a\\nb\\u0007" loss=0.5'
    )


def test_the_filters_choose_processes_and_refuse_bad_arguments():
    def admitted(chosen):
        identities = [Identity(rank, rank % 2, 4, "h", 1, role, worker) for rank, role, worker in everyone]
        return [index for index, identity in enumerate(identities) if chosen._admits(identity)]

    everyone = [(0, "main", None), (1, "worker", 0), (2, "worker", 1), (3, "child", None)]
    filters = [
        RankFilter(),
        RankFilter(local_ranks=0),
        RankFilter([1, "last"], 1),
        WorkerFilter(workers=1),
        WorkerFilter("worker,child"),
    ]
    assert [admitted(chosen) for chosen in filters] == [[0], [0, 2], [1, 3], [0, 2], [1, 2, 3]]
    for bad in (
        lambda: RankFilter("first"),
        lambda: RankFilter(always="LOUD"),
        lambda: WorkerFilter("workers"),
    ):
        with pytest.raises(ValueError, match="is not a"):
            bad()


TEXT = st.text(st.characters(codec=None, exclude_categories=()), max_size=8)
SCALAR = st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text('ab"\\\n\x7f%', max_size=4))
VALUE = st.recursive(
    st.one_of(
        SCALAR,
        TEXT,
        st.binary(max_size=4),
        st.complex_numbers(),
        st.decimals(),
        st.datetimes(),
        st.builds(Hostile),
    ),
    lambda inner: st.one_of(
        st.lists(inner),
        st.tuples(inner),
        st.frozensets(SCALAR),
        st.dictionaries(st.one_of(SCALAR, TEXT, st.tuples(SCALAR)), inner),
    ),
    max_leaves=8,
)
NAME = st.sampled_from(
    ["loss", "step", "team", "rank", "extra_rank", "_hidden", "é", 'q"', "asctime", "repeated"]
)


@given(VALUE, st.lists(VALUE, max_size=2), st.dictionaries(st.one_of(NAME, TEXT), VALUE, max_size=3))
def test_any_value_gives_a_line_that_a_strict_parser_takes(message, arguments, extra):
    made = record("")
    made.msg, made.args = message, tuple(arguments)
    vars(made).update({key: value for key, value in extra.items() if key not in vars(made)})
    assert isinstance(strict(JsonFormatter().format(made))["message"], str)
    assert not any(
        ord(character) < 32 and character not in "\t\n" for character in TextFormatter().format(made)
    )


FIELDS = st.dictionaries(NAME, SCALAR, max_size=3)


@given(
    st.sampled_from(["plain", "%s", "%d %r", "é %s"]),
    st.lists(SCALAR, max_size=2),
    FIELDS,
    FIELDS,
    FIELDS,
)
def test_the_fast_path_equals_the_ordinary_path(message, arguments, extra, bound, static):
    formatter, made = JsonFormatter(static_fields=static), record(message, *arguments, **extra)
    with distlogcfg.bind(**bound):
        assert formatter.format(made) == formatter._format_in_full(made)


def test_the_usual_record_takes_the_fast_path():
    assert simple_content(record("step %d", 1, loss=0.25), {"step"}) == ("step 1", ',"loss":0.25')


def test_other_scripts_are_utf_8_and_what_could_break_or_reorder_a_line_is_escaped():
    message = "训练 café\x7f\x85\u2028\u200f\u202e\u2066"
    line = JsonFormatter().format(logging.makeLogRecord({"msg": message, "名": "é"}))
    assert r'"message":"训练 café\u007f\u0085\u2028\u200f\u202e\u2066","名":"é"' in line
    assert strict(line)["message"] == message


def test_the_librarys_other_options_work_too():
    options = {"timestamp": "at", "prefix": "@cee:", "rename_fields_keep_missing": True}
    line = JsonFormatter("%(asctime)s", rename_fields={"absent": "kept"}, **options).format(record())
    data = strict(line.removeprefix("@cee:"))
    assert line.startswith('@cee:{"time":') and data["kept"] is None
    assert data["at"][:10] == data["time"][:10] and data["asctime"]


@needs("torch")
@pytest.mark.core_torch
def test_tensors_and_numpy_values_are_numbers_or_summaries(job):
    result = job.python(
        """
        import numpy, torch
        log.info("values", extra={
            "loss": torch.tensor(0.5, requires_grad=True), "nan": torch.tensor([float("nan")]),
            "grid": torch.zeros(2, 3), "elsewhere": torch.empty(1, device="meta"),
            "half": numpy.float32(0.5), "count": numpy.int64(7), "flag": numpy.bool_(True),
            "inf": numpy.float64("-inf"), "array": numpy.zeros((4, 2)),
        })
        """,
        DISTLOG_PROFILE="default",
    )
    assert dict(list(result.of()[0].items())[-9:]) == {
        "loss": 0.5,
        "nan": "NaN",
        "grid": {"shape": [2, 3], "dtype": "float32", "device": "cpu"},
        "elsewhere": {"shape": [1], "dtype": "float32", "device": "meta"},
        "half": 0.5,
        "count": 7,
        "flag": True,
        "inf": "-Infinity",
        "array": {"shape": [4, 2], "dtype": "float64", "device": "cpu"},
    }


@pytest.mark.parametrize("layout", ["json", "text"])
def test_an_exceptions_colours_are_dropped(job, layout):
    script = """
        error = ValueError(chr(27) + "[1mtrust" + chr(27) + "[0m the file")
        log.error("cannot load", exc_info=error)
        raise error
    """
    result = job.python(script, code=1, DISTLOG_PROFILE="rank0", DISTLOG_FORMAT=layout, **as_rank(0))
    assert result.stderr.count("ValueError: trust the file") == 3 and "[1m" not in result.stderr
