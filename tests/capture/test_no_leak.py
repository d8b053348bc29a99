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
    "formatter": lambda it: it.setFormatter(Masking("%(levelname)s %(message)s")),
    "formatter that also cuts": lambda it: it.setFormatter(Masking("%(message).20s")),
    "JSON": lambda it: it.setFormatter(MaskingJson()),
    "filter": lambda it: it.addFilter(in_place),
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
    with contextlib.ExitStack() as stack, mock.patch.object(logging.root, "handlers", []):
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
        return capfd.readouterr().err, "".join(it.read_text() for it in Path(folder).glob("*/*.jsonl"))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(OUTPUTS, st.lists(CALLS, min_size=1, max_size=3))
def test_whatever_the_set_up(capfd, outputs, calls):
    is_json = any(how == "JSON" for _, how, _, _ in outputs)
    assume(not (is_json and any(isinstance(value, Hidden) for _, _, value in calls)))  # json shows its value
    for text in ours(outputs, calls, capfd):
        records = [record for record in parse(text) if record["logger"] == log.name]
        errors = [record for record in records if record["level"] == "ERROR"]
        assert SECRET not in text and len(records) <= len(calls)
        assert len(errors) == sum(level == logging.ERROR for level, _, _ in calls)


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
    (filed,) = (it for it in job.files()["rank00000"] if it.get("distlog", {}).get("event") == "crash")
    assert filed["message"] == "uncaught OSError: cannot log in with (gone) today"
    assert SECRET not in result.stdout + result.stderr + str(job.files())


def test_a_mask_in_a_file_handlers_emit(job):
    script = """
        class Own(logging.FileHandler):
            def emit(self, record):
                self.stream.write(mask(self.format(record)) + "\\n")
        logging.basicConfig(handlers=[Own("own.log")])
        log.error("cannot log in with %s today", secret, extra={"tried": [secret]})
    """
    result = job.python(MASK, script, SECRET=SECRET, DISTLOG_PROFILE="cluster")
    assert result.messages() == ["ERROR:app:cannot log in with (gone) today"] and SECRET not in result.stderr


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


def test_a_reason_for_exiting_is_masked_by_a_wrapper_too(job):
    job.python(MASK, WRAPPER, "sys.exit(secret)", SECRET=SECRET, code=1, DISTLOG_PROFILE="cluster")
    assert job.filed("stderr") == [["(gone)"]] and SECRET not in str(job.files())


def test_a_hook_that_ends_the_process_after_its_traceback_loses_no_crash(job):
    hook = "sys.excepthook = lambda *crash: (sys.__excepthook__(*crash), os._exit(3))"
    apply = "import distlogcfg; distlogcfg.apply('cluster')"
    result = job.python(hook, apply, "raise OSError('first\\nsecond') from OSError('cause')", code=3)
    assert result.records[-1]["exception"]["message"] == "first\nsecond"


def test_an_error_that_a_masking_file_handler_never_got_is_reported_without_its_text(job):
    script = """
        class Masking(logging.Formatter):
            def format(self, record):
                return mask(super().format(record))
        logging.basicConfig(filename="own.log")
        [handler] = logging.root.handlers
        handler.setFormatter(Masking()), handler.setLevel(logging.CRITICAL)
        log.info(secret), log.warning(secret), log.error(secret)
    """
    [record] = job.python(MASK, script, SECRET=SECRET, DISTLOG_PROFILE="cluster").of()
    assert record["level"] == "ERROR" and record["message"].startswith("[not shown")
