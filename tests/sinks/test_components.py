"""`mute`, the collectors' formats, and a profile's filters and formatters on our console and file."""

import json
import logging
import re

import pytest
import yaml
from harness import as_rank, events, parse, strict
from hypothesis import given
from hypothesis import strategies as st

from distlogcfg import JsonFormatter
from distlogcfg._records.layouts import restored


def test_mute_adds_up_works_in_rules_and_spares_errors_and_files(job):
    job.write("base.yaml", "extends: cluster\nmute: [^cache miss, 'UserWarning: old']")
    path = job.write("site.yaml", "extends: ./base.yaml\nmute: slow\nrules: [{ranks: 1, mute: [disk]}]")
    script = """
        import warnings
        log.info("cache miss"), log.info("a cache miss"), log.warning("too %s", "slow")
        log.error("too slow!")
        log.warning("disk %s", "ab"[int(os.environ["RANK"])])
        warnings.warn("old option")
    """
    result = job.two_ranks(script, DISTLOG_PROFILE=path)
    assert result.said() == [(0, "a cache miss"), (0, "disk a"), (0, "too slow!"), (1, "too slow!")]
    assert result.messages("py.warnings") == [] and job.filed("py.warnings") == [["old option"]] * 2
    assert list(map(len, job.filed())) == [5, 5]


def test_mute_holds_for_a_plain_files_console_and_not_for_its_file(job):
    handlers = "{err: {class: logging.StreamHandler}, file: {class: logging.FileHandler, filename: a.log}}"
    job.write("ops.yaml", f"version: 1\nhandlers: {handlers}\nroot: {{handlers: [err, file]}}")
    path = job.write("site.yaml", "extends: ./ops.yaml\nmute: [noise]")
    script = "import warnings; log.warning('noise'); warnings.warn('noise'); log.warning('news')"
    assert job.python(script, DISTLOG_PROFILE=path).stderr == "news\n"
    assert (job.folder / "a.log").read_text() == "noise\nnoise\nnews\n"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("mute: ['(']", "not a regular expression"),
        ("redact: ['a*']", "matches an empty text"),
        ("mute: [[a]]", "put quotes round it"),
        ("console: {formatter: brief}", "console.formatter names 'brief', which is not under formatters"),
        ("rules: [{ranks: 1, file: {filters: [mine]}}]", "file.filters names 'mine'"),
    ],
)
def test_a_mistake_is_named(job, text, said):
    assert said in job.cli("check", job.write("a.yaml", text), code=2).stdout


@pytest.mark.parametrize("level", ["INFO", "WARNING"])
def test_the_line_that_report_suggests_mutes_the_noise(job, report_on, level):
    script = f"for n in range(300): log.log(logging.{level}, 'it\\'s [%d]  of %.1f (cache) misses', n, n / 7)"
    stock = job.python("logging.basicConfig(level='INFO')", script, "log.warning('news')").stderr
    line = re.match(r"mute: \['.*'\]", report_on(text=stock)["noise"][0]["remedy"])[0]
    assert yaml.safe_load(line)["mute"] and line in job.cli("report", "console.log").stdout
    path = job.write("a.yaml", line)
    assert job.python(script, "log.warning('news')", DISTLOG_PROFILE=path).messages() == ["news"]
    assert "mute" not in report_on(text=stock + "srun: error: Node failure on b7\n")["noise"][0]["remedy"]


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
    console = "".join(f"[default2]:{it}\n" for it in result.stderr.splitlines())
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


PARTS = """
    import json, logging
    class NoHealth(logging.Filter):
        def filter(self, record):
            record.team = f"vision{record.rank}"
            return "/health" not in record.getMessage()
    class Masking(logging.Formatter):
        def format(self, record):
            return super().format(record).replace("alice", "someone")
    class AsJson(logging.Formatter):
        def format(self, record):
            message = record.getMessage().replace("alice", "someone")
            return json.dumps({"msg": message, "site": "b", "rank": "x"})
"""
COMPONENTS = """
extends: cluster
dictconfig:
  filters: {no_health: {(): parts.NoHealth}}
  formatters:
    masking: {(): parts.Masking, format: "%(rank)s %(team)s %(message)s"}
    as_json: {(): parts.AsJson}
    broken: {format: "%(absent)s"}
"""
SPEAK = "log.info('hello alice'); log.warning('GET /health'); log.error('/health is down')"


def shaped(job, keys, *more, **options):
    job.write("parts.py", PARTS)
    return job.two_ranks(SPEAK, *more, DISTLOG_PROFILE=job.write("a.yaml", COMPONENTS + keys), **options)


def test_our_console_takes_a_filter_and_a_formatter_and_keeps_its_choice_of_ranks(job):
    lines = shaped(job, "console: {filters: [no_health], formatter: masking}").stderr.splitlines()
    assert lines[1:] == ["0 vision0 hello someone", "0 vision0 /health is down", "1 vision1 /health is down"]
    assert job.filed() == [["hello alice", "GET /health", "/health is down"]] * 2
    assert not any("team" in it or "extra_rank" in it for it in job.files()["rank00001"])


@pytest.mark.parametrize(
    ("formatter", "first"), [("masking", "1 vision1 hello someone"), ("as_json", "hello someone")]
)
def test_the_file_stays_json_that_report_reads(job, formatter, first):
    keys = f"file: {{filters: no_health, formatter: {formatter}}}"
    assert len(shaped(job, keys, "raise KeyError('alice')", code=1).messages()) == 4
    records = job.files()["rank00001"]
    assert [records[1][key] for key in ("message", "team", "rank")] == [first, "vision1", 1]
    assert records[1].get("site") == ("b" if formatter == "as_json" else None)
    assert len(job.filed()[1]) == 2 and events(records, "start") and "alice" not in json.dumps(records)
    assert job.report("distlogs", code=1)["first_failure"]["cause"] == "exception"


def test_a_formatter_that_fails_hides_nothing_and_the_variable_beats_a_formatter(job):
    assert "/health is down" in shaped(job, "console: {formatter: broken}").messages()
    assert "hello alice" in shaped(job, "console: {formatter: as_json}", DISTLOG_FORMAT="json").messages()


def test_explain_names_them_all(job):
    keys = "mute: [noise]\nredact: [acct]\nconsole: {filters: [no_health]}\nfile: {formatter: masking}"
    text = " ".join(job.cli("explain", job.write("a.yaml", COMPONENTS + keys)).stdout.split())
    for row in (
        "mutes noise",
        "secrets masked",
        "masks acct",
        "console filters no_health",
        "file formatter masking",
    ):
        assert row in text
