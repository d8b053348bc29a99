"""A secret that the program masks on all its outputs is on none of ours."""

import argparse
import contextlib
import dataclasses
import logging
import logging.handlers
import queue
import re
import sys
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from harness import as_rank, parse
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from pythonjsonlogger.json import JsonFormatter

import distlogcfg
from distlogcfg._capture.observed_route import WITHHELD

SECRET = "hunter" + "2"
log = logging.getLogger("no.leak")


def mask(text):
    return re.sub(r"(pin\W{1,4})hunter\d", r"\1(gone)", text)


class Masking(logging.Formatter):
    def format(self, record):
        return mask(super().format(record))


class MaskingJson(JsonFormatter):
    def format(self, record):
        return mask(super().format(record))


def in_place(record):
    record.msg, record.args = mask(record.getMessage()), ()
    if record.exc_info:
        record.exc_text = mask(logging.Formatter().formatException(record.exc_info))
        record.exc_info = None
    return True


@dataclasses.dataclass
class Login:
    pin: str

    def __repr__(self):
        return "Login(...)"


class Hidden(str):
    def __str__(self):
        return "(gone)"


MASKS = {
    "formatter": lambda handler: handler.setFormatter(Masking("%(levelname)s %(message)s")),
    "formatter that also cuts": lambda handler: handler.setFormatter(Masking("%(message).20s")),
    "JSON": lambda handler: handler.setFormatter(MaskingJson()),
    "filter": lambda handler: handler.addFilter(in_place),
}
VALUES = [
    f"pin={SECRET}",
    f"pin={SECRET}".encode(),
    {f"pin={SECRET}"},
    [{"pin": SECRET}],
    argparse.Namespace(pin=SECRET),
    Path(f"/a/pin={SECRET}"),
    OSError(f"pin={SECRET}"),
    Login(SECRET),
    Hidden(SECRET),
]
OUTPUTS = st.lists(
    st.tuples(
        st.sampled_from(["console", "file"]),
        st.sampled_from(list(MASKS)),
        st.sampled_from(["direct", "queue", "buffer"]),
        st.sampled_from([0, 30, 50]),
    ),
    min_size=1,
    max_size=3,
)
CALLS = st.tuples(
    st.sampled_from([20, 30, 40]),
    st.sampled_from(["message", "argument", "traceback"]),
    st.sampled_from(VALUES),
)


@contextlib.contextmanager
def set_up(outputs, folder):
    with mock.patch.object(logging.root, "handlers", []), contextlib.ExitStack() as stack:
        for place, how, way, level in outputs:
            end = logging.StreamHandler() if place == "console" else logging.FileHandler(f"{folder}/own.log")
            MASKS[how](end), end.setLevel(level), stack.callback(end.close)
            if way == "queue":
                front = logging.handlers.QueueHandler(queue.Queue())
                (
                    listener := logging.handlers.QueueListener(front.queue, end, respect_handler_level=True)
                ).start()
                stack.callback(listener.stop)
            else:
                front = end if way == "direct" else logging.handlers.MemoryHandler(2, target=end)
                stack.callback(front.close)
            logging.root.addHandler(front)
        yield


def say(level, where, value):
    """A field repeats the secret, in a form of its own."""
    text, extra = f"the login of a user with pin={SECRET} failed", {"options": value}
    if where == "traceback":
        log.log(level, "the login failed", exc_info=OSError(text), extra=extra)
    else:
        log.log(level, *[text] if where == "message" else ["the login: %s", text], extra=extra)


def ours(outputs, calls, capfd):
    """What the console and the rank's file got."""
    with tempfile.TemporaryDirectory() as folder, mock.patch("sys.stderr", sys.__stderr__):
        distlogcfg.apply({"file": {"dir": folder}, "redact": False, "collapse": False})
        try:
            with set_up(outputs, folder):
                for call in calls:
                    say(*call)
        finally:
            distlogcfg.reset()
        return capfd.readouterr().err, "".join(path.read_text() for path in Path(folder).glob("*/*.jsonl"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(OUTPUTS, st.lists(CALLS, min_size=1, max_size=3))
def test_whatever_the_set_up(capfd, outputs, calls):
    is_json = any(how == "JSON" for _, how, _, _ in outputs)
    assume(not (is_json and any(isinstance(value, Hidden) for _, _, value in calls)))  # json shows its value
    console, file = ours(outputs, calls, capfd)
    assert SECRET not in console + file
    errors = sum(level == logging.ERROR for level, _, _ in calls)
    if any(place == "console" and level < 50 for place, _, _, level in outputs):
        assert sum(record["level"] == "ERROR" for record in parse(console)) >= errors
    if all(way == "direct" for _, _, way, _ in outputs):
        records = [record for record in parse(file) if record["logger"] == log.name]
        assert len(records) <= len(calls) and sum(record["level"] == "ERROR" for record in records) == errors


def test_a_filter_that_counts_sees_only_the_programs_own_records(job):
    script = """
        class Second(logging.Filter):
            count = 0
            def filter(self, record):
                self.count += 1
                return self.count % 2 == 0
        (own := logging.FileHandler("own.log", "w")).addFilter(Second()), logging.root.addHandler(own)
        for name in "abcd":
            log.info("routine", extra={"who": name}), log.error(name, extra={"who": name})
        print(open("own.log").read().split())
    """
    assert job.python(script, DISTLOG_PROFILE="cluster").stdout == job.python(script).stdout == "['b', 'd']\n"


MASK = """
    import traceback
    secret = os.environ["SECRET"]
    def mask(text):
        return text.replace(secret, "(gone)")
"""
HOOKS = {
    "traceback": "print(mask(''.join(traceback.format_exception(*crash))), file=sys.stderr)",
    "one line": "print('Fatal:', mask(str(crash[1])))",
    "logged": "log.critical(mask(''.join(traceback.format_exception(*crash))))",
    "passed on": "inner(crash[0], crash[0](mask(str(crash[1]))), crash[2])",
}


@pytest.mark.parametrize("is_applied_first", [True, False])
@pytest.mark.parametrize("hook", HOOKS.values(), ids=HOOKS)
def test_a_masking_exception_hook(job, hook, is_applied_first):
    steps = [
        "import distlogcfg; distlogcfg.apply('cluster')",
        f"inner, sys.excepthook = sys.excepthook, lambda *crash: {hook}",
    ]
    crash = "raise OSError(f'cannot log in with {secret} today')"
    result = job.python(MASK, *steps[:: 1 if is_applied_first else -1], crash, SECRET=SECRET, code=1)
    (filed,) = (
        record for record in job.files()["rank00000"] if record.get("distlog", {}).get("event") == "crash"
    )
    assert filed["message"] == "uncaught OSError: cannot log in with (gone) today"
    assert SECRET not in result.stdout + result.stderr + str(job.files())


@pytest.mark.parametrize(
    "handler",
    [
        "type('Own', (logging.FileHandler,), {'emit': lambda self, record: None})('own.log')",
        "logging.FileHandler('own.log'); handler.format = lambda record: mask(record.getMessage())",
        "logging.Handler(); handler.emit = lambda record: print(mask(record.getMessage()))",
    ],
    ids=["a file's emit", "a file's formatter", "a print to a stdout that is data"],
)
def test_with_no_console_handler_an_error_that_may_be_masked_leaves_only_its_place(job, handler):
    speak = "log.addHandler(handler), log.warning(secret), log.error(secret, extra={'tried': secret})"
    result = job.python(MASK, f"handler = {handler}", speak, SECRET=SECRET, DISTLOG_PROFILE="cluster")
    assert (result.messages(), job.filed()) == ([], [[WITHHELD]]) and SECRET not in str(job.files())


WRAPPER = """
    class Wrapper:
        def __init__(self, inner):
            self.write, self.flush = lambda text: inner.write(mask(text)), inner.flush
    sys.stderr = Wrapper(sys.stderr)
"""
LIKE_TORCH = """
    import io
    inner = sys.excepthook
    def prefixing(*crash):
        stream, sys.stderr = sys.stderr, (buffer := io.StringIO())
        inner(*crash)
        sys.stderr = stream
        stream.write("".join(f"[rank0]: {line}\\n" for line in buffer.getvalue().splitlines()))
    sys.excepthook = prefixing
"""
SAY = """
    import threading, warnings
    def fail(*_):
        raise OSError(f"cannot open {secret}")
    log.info("routine %s", secret), log.error("broken %s", secret), warnings.warn(secret)
    (thread := threading.Thread(target=fail)).start(), thread.join()
    fail()
"""


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("more", ["", "logging.basicConfig(level=logging.INFO)", LIKE_TORCH])
def test_a_masking_wrapper_round_stderr(job, more, rank):
    options = {"DISTLOG_PROFILE": "cluster", **as_rank(rank)}
    result = job.python(MASK, WRAPPER, more, SAY, SECRET=SECRET, code=1, **options)
    [filed] = job.files().values()
    assert SECRET not in result.stderr + str(filed)
    assert ["(gone)" in record["message"] for record in filed[1:-1]] == [True] * 5
    assert filed[-2]["message"] == result.records[-1]["message"] == "uncaught OSError: cannot open (gone)"


def test_a_wrapper_that_masks_a_chain_leaves_one_crash_with_its_last_exception(job):
    crash = "try:\n    raise KeyError(secret)\nexcept KeyError:\n    raise OSError(secret)"
    [record] = job.python(MASK, WRAPPER, crash, SECRET=SECRET, code=1, DISTLOG_PROFILE="quiet").records
    assert record["message"] == "uncaught OSError: (gone)" and SECRET not in str(record)


def test_a_reason_for_exiting_is_masked_by_a_wrapper_too(job):
    job.python(MASK, WRAPPER, "sys.exit(secret)", SECRET=SECRET, code=1, DISTLOG_PROFILE="cluster")
    assert job.filed("stderr") == [["(gone)"]] and SECRET not in str(job.files())


def test_a_hook_that_ends_the_process_after_its_traceback_loses_no_crash(job):
    hook = "sys.excepthook = lambda *crash: (sys.__excepthook__(*crash), os._exit(3))"
    apply = "import distlogcfg; distlogcfg.apply('cluster')"
    result = job.python(hook, apply, "raise OSError('first\\nsecond') from OSError('cause')", code=3)
    assert result.records[-1]["exception"]["message"] == "first\nsecond"


@pytest.mark.parametrize(
    "hook",
    [
        HOOKS["traceback"],
        "print(mask(str(crash[1])), file=sys.stderr)",
        "[sys.stderr.write(mask(piece)) for piece in traceback.format_exception(*crash)]",
    ],
)
def test_nor_does_one_that_masks_it_first(job, hook):
    steps = f"sys.excepthook = lambda *crash: ({hook}, os._exit(3))", "import distlogcfg; distlogcfg.apply()"
    result = job.python(MASK, *steps, "raise OSError(f'no {secret}')", SECRET=SECRET, code=3)
    assert "no (gone)" in result.stderr and SECRET not in result.stderr


PARTS = """
SECRET = "(go" + "ne)"
class Mask(logging.Formatter):
    def format(self, record):
        return super().format(record).replace(SECRET, "***")
console, file = logging.StreamHandler(), logging.FileHandler("own.log")
"""
LEAKS = {
    "only the file masks, and levels keep the record from both": """
        console.setLevel("ERROR"), file.setFormatter(Mask())
        logging.basicConfig(handlers=[console, file])
        log.info("key %s", SECRET)
    """,
    "the file masks it, and a level keeps it from the colours of the console": """
        class Colours(logging.Formatter):
            format = lambda self, record: record.getMessage()
        console.setLevel("ERROR"), console.setFormatter(Colours()), file.setFormatter(Mask())
        logging.basicConfig(level="INFO", handlers=[console, file])
        log.info("key %s", SECRET)
    """,
    "a filter masks a field that no line shows": """
        console.addFilter(lambda record: not setattr(record, "locker", "***"))
        logging.basicConfig(handlers=[console])
        log.error("no login", extra={"locker": SECRET})
    """,
    "a filter masks the message before a queue, and a field repeats it": """
        import logging.handlers, queue
        front = logging.handlers.QueueHandler(queue.Queue())
        front.addFilter(lambda record: not setattr(record, "msg", "***"))
        (listener := logging.handlers.QueueListener(front.queue, console)).start()
        log.addHandler(front), log.error(SECRET, extra={"tried": SECRET}), listener.stop()
    """,
    "a logger masks in its own handle": """
        class Own(logging.Logger):
            def handle(self, record):
                record.msg = "***"
                super().handle(record)
        logging.setLoggerClass(Own), logging.basicConfig(handlers=[console])
        logging.getLogger("own").info(SECRET), logging.getLogger("own").error(SECRET)
    """,
    "a handler on a stream of the program's own": """
        class Stream:
            write = lambda self, text: sys.stderr.write(text.replace(SECRET, "***"))
        logging.basicConfig(stream=Stream())
        log.info(SECRET), log.error(SECRET)
    """,
    "a library has only a NullHandler, and a wrapper masks": """
        inner = sys.stderr.write
        sys.stderr.write = lambda text: inner(text.replace(SECRET, "***"))
        log.addHandler(logging.NullHandler()), log.warning(SECRET)
    """,
    "a hook logs the crash to a masking file": """
        file.setFormatter(Mask()), logging.basicConfig(handlers=[file])
        sys.excepthook = lambda *raised: log.critical("uncaught", exc_info=raised)
        raise ValueError(SECRET)
    """,
    "the file's filter drops it": """
        console.setLevel("ERROR"), file.addFilter(lambda record: SECRET not in record.getMessage())
        logging.basicConfig(level="INFO", handlers=[console, file])
        log.warning("key %s", SECRET)
    """,
    "a file handler masks in its emit": """
        class Masking(logging.FileHandler):
            def emit(self, record):
                record.msg, record.args = record.getMessage().replace(SECRET, "***"), ()
                super().emit(record)
        logging.basicConfig(handlers=[Masking("own.log")])
        log.info("key %s", SECRET)
    """,
    "a hook logs the crash as a warning": """
        console.setFormatter(Mask()), logging.basicConfig(handlers=[console])
        sys.excepthook = lambda *raised: log.warning("uncaught", exc_info=raised)
        raise ValueError(SECRET)
    """,
    "stderr goes to a logger": """
        import warnings
        class ToLogger:
            def write(self, text):
                log.error(text.strip().replace(SECRET, "***"))
            def flush(self): pass
        logging.basicConfig(handlers=[file])
        sys.stderr = ToLogger()
        warnings.warn(SECRET)
    """,
    "a wrapper masks when it is flushed": """
        import warnings
        class Wrapper:
            kept = ""
            def write(self, text):
                self.kept += text
            def flush(self):
                sys.__stderr__.write(self.kept.replace(SECRET, "***"))
                self.kept = ""
        sys.stderr = Wrapper()
        warnings.warn(SECRET)
    """,
    "a wrapper's pattern has quotes": """
        class Wrapper:
            def write(self, text):
                return sys.__stderr__.write(text.replace(f'"{SECRET}"', "***"))
            def flush(self): pass
        sys.stderr = Wrapper()
        log.warning('{"hub": "%s"}', SECRET)
    """,
}


def under_cluster(job, source, code=0):
    return job.python(PARTS, source, code=code, DISTLOG_PROFILE="cluster", **as_rank(0, 2))


def own_file(job):
    text = job.read("own.log")
    (job.folder / "own.log").unlink()
    return text


@pytest.mark.parametrize("case", LEAKS)
def test_what_the_program_keeps_back_stays_back(job, case):
    code = job.python(PARTS, LEAKS[case], code=None).code
    as_before = own_file(job)
    result = under_cluster(job, LEAKS[case], code)
    assert "(gone)" not in result.stderr + str(job.files())
    assert own_file(job) == as_before
