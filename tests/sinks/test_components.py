"""A profile's own filters and formatters, on our console and in our file."""

import json

import pytest
from harness import events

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
    assert not any("team" in record or "extra_rank" in record for record in job.files()["rank00001"])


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
