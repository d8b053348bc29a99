"""The fast path is invisible: each case runs with it and without it, in this process."""

import contextlib
import json
import logging
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import distlogcfg
from distlogcfg._capture import fast_path
from distlogcfg._common.print_levels import PrintLevels, level_of
from distlogcfg._sinks.emitter import Emitter

log = logging.getLogger("fast.path")


def marking(function):
    def wrapper(*arguments, **keywords):
        record = function(*arguments, **keywords)
        record.marked = True
        return record

    return wrapper


def with_filter(owner):
    return mock.patch.object(owner(), "filters", [lambda record: not setattr(record, "marked", True)])


@contextlib.contextmanager
def record_factory():
    stock = logging.getLogRecordFactory()
    logging.setLogRecordFactory(marking(stock))
    yield
    logging.setLogRecordFactory(stock)


@contextlib.contextmanager
def level_name():
    logging.addLevelName(logging.INFO, "NOTE")
    yield
    logging.addLevelName(logging.INFO, "INFO")


def handler(filters=(), formatter=None):
    made = logging.StreamHandler(sys.__stderr__)
    made.filters, made.formatter = list(filters), formatter
    return mock.patch.object(logging.root, "handlers", [made])


class Masking(logging.Formatter):
    def format(self, record):
        return super().format(record).replace("step", "***")


def patched(formatter):
    formatter.format = lambda record: "***"
    return formatter


@contextlib.contextmanager
def masking_class():
    with (
        handler(formatter=logging.Formatter()),
        mock.patch.object(logging.Formatter, "formatMessage", lambda *_: "***"),
    ):
        yield


@contextlib.contextmanager
def with_file():
    """What the program's file gets is logged afterwards, and so is compared too."""
    with tempfile.NamedTemporaryFile("r") as file:
        with (
            contextlib.closing(logging.FileHandler(file.name)) as own,
            mock.patch.object(log, "handlers", [own]),
        ):
            own.setFormatter(logging.Formatter("%(funcName)s:%(lineno)d %(msg)s"))
            yield
        log.error("the file has %r", file.read())


CHANGES = {
    "nothing": contextlib.nullcontext,
    "level name": level_name,
    "record factory": record_factory,
    "makeRecord of the class": lambda: mock.patch.object(
        logging.Logger, "makeRecord", marking(logging.Logger.makeRecord)
    ),
    "makeRecord of the logger": lambda: mock.patch.object(log, "makeRecord", marking(log.makeRecord)),
    "findCaller": lambda: mock.patch.object(
        logging.Logger, "findCaller", lambda *_: ("other.py", 1, "f", None)
    ),
    "getMessage": lambda: mock.patch.object(logging.LogRecord, "getMessage", lambda record: "changed"),
    "filter on the logger": lambda: with_filter(lambda: log),
    "stock handler": handler,
    "basicConfig": lambda: handler(formatter=logging.Formatter(logging.BASIC_FORMAT)),
    "filter on a handler": lambda: handler(filters=[lambda record: False]),
    "masking formatter": lambda: handler(formatter=Masking()),
    "format of a stock formatter": lambda: handler(formatter=patched(logging.Formatter("%(message)s"))),
    "format of the class": masking_class,
    "a file": with_file,
    "no propagation": lambda: mock.patch.object(log, "propagate", False),
    "bound field": lambda: distlogcfg.bind(loss=1, run="a"),
}
SCALAR = st.sampled_from([None, True, 1, -7, 2**70, 0.25, float("nan"), "x", 'q"\n', "é", "a://u:p@h", [1]])
CALLS = st.tuples(
    st.sampled_from(["nothing"] * 8 + list(CHANGES)),
    st.sampled_from([log, logging.LoggerAdapter(log, {"adapted": 1}), logging]),
    st.sampled_from([10, 20, 25, 30, 40]),
    st.sampled_from(
        [("step",), ("step %s", 1), ("step %s", 2), ("step %d", "x"), ("é",), ({"message": "m"},)]
    )
    | st.tuples(st.just("step %r"), SCALAR),
    st.none() | st.dictionaries(st.sampled_from(["loss", "rank", "_own", "api_key"]), SCALAR, max_size=2),
    st.sampled_from([1, 1, 7]),
)


def written(calls, rank, capfd):
    """The console's lines and the file's, without their times."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(logging.root, "handlers", []):
        with mock.patch("sys.stderr", sys.__stderr__):
            distlogcfg.apply({"extends": "cluster", "file": {"dir": folder}}, rank=rank, world_size=2)
            try:
                for change, logger, level, arguments, extra, copies in calls:
                    with CHANGES[change]():
                        for _ in range(copies):
                            logger.log(level, *arguments, extra=extra)
            finally:
                distlogcfg.reset()
        texts = [capfd.readouterr().err, *(path.read_text() for path in Path(folder).glob("*/*.jsonl"))]
    records = [list(map(json.loads, text.splitlines())) for text in texts]
    return [[list(record.items())[1:] for record in own if "distlog" not in record] for own in records]


FAST_PATHS = [(fast_path, "write"), (fast_path, "has_no_effect"), (Emitter, "emit_call")]


def both_ways(*arguments):
    """From one line, since logging's report of a bad call quotes the stack."""
    found = []
    for is_fast in (True, False):
        with contextlib.ExitStack() as stack:
            for owner, name in [] if is_fast else FAST_PATHS:
                stack.enter_context(mock.patch.object(owner, name, lambda *_: False))
            found.append(written(*arguments))
    return found


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(CALLS, min_size=2, max_size=8), st.sampled_from([0, 1]))
def test_the_lines_are_those_of_the_ordinary_path(capfd, calls, rank):
    fast, plain = both_ways(calls, rank, capfd)
    assert fast == plain


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_after_the_first_call_is_seen(capfd, change):
    changes = "nothing", "stock handler", change
    calls = [(name, log, 20, ("step %d", step), None, 1) for step, name in enumerate(changes)]
    fast, plain = both_ways(calls, 0, capfd)
    assert fast == plain


def test_a_hidden_record_of_a_logger_named_stdout_keeps_its_arguments_for_the_last_words(job):
    script = "logging.getLogger('stdout').info('step %d', 7); logging.getLogger('stdout').info(8); 1 / 0"
    result = job.python(
        "logging.basicConfig(level=20, filename='own.log')", script, code=1, DISTLOG_PROFILE="quiet"
    )
    assert result.messages("stdout") == ["step 7", "8"]


def test_the_usual_call_makes_no_record(capfd):
    calls = [("stock handler", log, 20, ("step %d", at), {"loss": 0.25}, 1) for at in range(9)]
    made = []

    def note(frame, event, _):
        if event == "call" and frame.f_code is logging.LogRecord.__init__.__code__:
            made.append(frame.f_locals["args"])

    try:
        sys.setprofile(note)
        assert list(map(len, written(calls, 0, capfd))) == [9, 9]
    finally:
        sys.setprofile(None)
    assert made == [(0,)]  # the first one has the start record written


WORDS = ("error", "out of memory", "xid 79", "non-finite")


@given(
    st.lists(
        st.lists(
            st.sampled_from(
                [*WORDS, "out_of_memory", "Warn", "KeyError", "loss", "er", "ror", "0", "1.5", " ", ": ", "-"]
            )
        ).map("".join)
    )
)
def test_a_prints_level_is_that_of_the_ordinary_path(lines):
    levels = PrintLevels(WORDS)
    assert list(map(levels.of, lines * 2)) == [level_of(line, WORDS) for line in lines * 2]
