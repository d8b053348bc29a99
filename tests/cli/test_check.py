"""`distlogcfg check`"""

import pytest
from harness import ROOT

SHIPPED = sorted(ROOT.glob("configs/**/*.yaml"))


def test_check_reports_every_mistake_of_every_profile(job):
    path = job.write("bad.yaml", "levl: INFO\nlead: 1:30\nenv:\n  NCCL_DEBUG: DEBUG\nlead: 2\n")
    *mistakes, last = job.cli("check", path, "quiet", code=2).stdout.splitlines()
    assert [line.partition(": error: ")[0] for line in mistakes] == [
        f"{path}:{number}" for number in (1, 2, 4, 5)
    ]
    assert last == "quiet: ok"


def test_check_warns_and_passes_and_neither_it_nor_explain_imports_or_creates(job):
    job.write("mine.py", "open('imported', 'w')")
    path = job.write(
        "site.yaml",
        """
        lead: 8
        dictconfig:
          handlers:
            mine: {class: mine.Handler, filename: all.log, mode: w}
        """,
    )
    lines = job.cli("check", path, "--world-size=8", PYTHONPATH=job.folder).stdout.splitlines()
    assert "rank 0 leads instead" in lines[0] and "put {rank} in its name" in lines[1]
    job.cli("explain", path, PYTHONPATH=job.folder)
    assert sorted(path.name for path in job.folder.iterdir()) == ["mine.py", "site.yaml"]
    resolved = job.cli("check", path, "--import", PYTHONPATH=job.folder, code=2)
    assert f"{path}:5: error: cannot import 'mine.Handler'" in resolved.stdout
    assert not (job.folder / "all.log").exists()


def test_check_sees_a_bare_variable_and_an_argument_that_a_handler_does_not_take(job):
    handler = "{class: logging.FileHandler, filename: a.log, levle: INFO}"
    path = job.write(
        "site.yaml", f"file: {{dir: $SCRATCH/logs}}\ndictconfig: {{handlers: {{own: {handler}}}}}"
    )
    warning, error = job.cli("check", path, "--import", code=2).stdout.splitlines()
    assert "write ${SCRATCH}" in warning and "takes no 'levle'; did you mean 'level'?" in error


def test_check_passes_every_shipped_profile(job):
    assert job.cli("check", *SHIPPED).stdout.splitlines() == [f"{path}: ok" for path in SHIPPED]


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
