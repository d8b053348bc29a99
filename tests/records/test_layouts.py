"""The collectors' layouts, `gcp` and `ecs`."""

import json
import logging

import pytest
from harness import as_rank, parse, strict
from hypothesis import given
from hypothesis import strategies as st

from distlogcfg import JsonFormatter
from distlogcfg._records.layouts import restored

CRASH = "log.info('routine'); log.warning('slow', extra={'error': 'x', 'severity': 3}); 1 / 0"


def test_gcp_has_the_special_fields_of_cloud_logging(job):
    result = job.python(CRASH, code=1, DISTLOG_PROFILE="default", DISTLOG_FORMAT="gcp", **as_rank(2))
    warning, crash = map(strict, result.stderr.splitlines())
    assert (warning["severity"], warning["message"], warning["rank"]) == ("WARNING", "slow", 2)
    assert warning["logging.googleapis.com/sourceLocation"] == {"file": "job.py", "line": "3"}
    assert warning["logging.googleapis.com/labels"] == {"rank": "2", "role": "main"}
    assert crash["severity"] == "CRITICAL" and crash["stack_trace"].startswith("Traceback")


def test_ecs_starts_with_the_required_fields_and_has_no_text_where_an_object_belongs(job):
    result = job.python(CRASH, code=1, DISTLOG_PROFILE="default", DISTLOG_FORMAT="ecs", **as_rank(2))
    warning, crash = map(strict, result.stderr.splitlines())
    assert list(warning)[:4] == ["@timestamp", "log.level", "message", "ecs.version"]
    assert (warning["log.logger"], warning["log.origin.file.line"], warning["rank"]) == ("app", 3, 2)
    assert not {"host", "error"} & warning.keys() and warning["extra_error"] == "x"
    assert crash["error.type"] == "ZeroDivisionError" and crash["error.stack_trace"].startswith("Traceback")


@pytest.mark.parametrize("format", ["gcp", "ecs"])
def test_view_and_report_read_them_back(job, report_on, format):
    result = job.python(CRASH, code=1, DISTLOG_PROFILE="cluster", DISTLOG_FORMAT=format, **as_rank(2))
    console = "".join(f"[default2]:{line}\n" for line in result.stderr.splitlines())
    assert parse(job.cli("view", "--json", "-", input=console).stdout) == job.files()["rank00002"][2:-1]
    failure = report_on(text=console)["first_failure"]
    assert failure["rank"] == 2 and "ZeroDivisionError" in failure["traceback"]


def test_an_export_of_cloud_logging_is_read(job, report_on):
    payload = strict(
        job.python("1 / 0", code=1, DISTLOG_PROFILE="quiet", DISTLOG_FORMAT="gcp", **as_rank(2)).stderr
    )
    entry = {"timestamp": payload.pop("time"), "severity": payload.pop("severity"), "jsonPayload": payload}
    entry["sourceLocation"] = payload.pop("logging.googleapis.com/sourceLocation")
    assert report_on(text=json.dumps([entry], indent=2))["first_failure"]["rank"] == 2


@given(
    st.sampled_from(["gcp", "ecs"]),
    st.sampled_from([5, 10, 25, 30, 50, 60]),
    st.dictionaries(
        st.sampled_from(["a", "error", "severity", "stack_trace", "log.level", "host"]),
        st.sampled_from([1, "x", {"id": 2}]),
    ),
)
def test_a_layout_loses_nothing(layout, level, fields):
    record = logging.makeLogRecord({**fields, "name": "app", "msg": "x", "levelno": level})
    record.levelname = logging.getLevelName(level).upper()
    assert restored(strict(JsonFormatter(layout=layout).format(record))) == strict(
        JsonFormatter().format(record)
    )


@pytest.mark.parametrize("layout", ["json", "gcp", "ecs", "text"])
@pytest.mark.parametrize(("ending", "status"), [("1 / 0", "failed"), ("pass", "no failure seen")])
def test_every_console_layout_is_read_back(job, report_on, layout, ending, status):
    script = f"log.warning('slow\\ndisk'), log.error('skipped'), log.warning('on')\n{ending}"
    result = job.python(script, code=None, DISTLOG_PROFILE="cluster", DISTLOG_FORMAT=layout, **as_rank(2))
    found = report_on(text=result.stderr)
    assert (found["status"], found["suspect_ranks"]) == (status, [2] * (status == "failed"))

    def told(records):
        keys = "level", "rank", "role", "logger", "message", "exception"
        return [[record.get(key) for key in keys] for record in records if record["level"] != "INFO"]

    viewed = map(json.loads, job.call("view", "--json", "console.log").stdout.splitlines())
    assert told(viewed) == told(job.files()["rank00002"])
