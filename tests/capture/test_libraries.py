"""`libraries`: a profile does not switch on what an installed package has left off."""

import sys

import pytest
from harness import parse

PACKAGE = """
    import logging
    def speak():
        for name in (__name__, "OddName"):
            logging.getLogger(name).info("key"), logging.getLogger(name).warning("retrying")
        return logging.getLogger(__name__).isEnabledFor(logging.INFO)
    def set_up():
        import distlogcfg
        distlogcfg.apply()
"""


@pytest.fixture
def keys(job):
    """Runs Python with a package installed, and returns the loggers whose INFO line was shown."""
    job.write("site-packages/retry/__init__.py", PACKAGE)
    job.write("site-packages/retry/__main__.py", "from retry import speak; speak()")

    def run(*arguments, **variables):
        options = {"DISTLOG_PROFILE": "rank0", "PYTHONPATH": job.folder / "site-packages", **variables}
        records = parse(job.run(sys.executable, *arguments, **options).stderr)
        assert sum(record["message"] == "retrying" for record in records) == 2
        return [record["logger"] for record in records if record["message"] == "key"]

    return run


BOTH = ["retry", "OddName"]


@pytest.mark.parametrize(
    ("set_up", "profile", "shown"),
    [
        ("assert not retry.speak(); sys.exit()", "rank0", []),
        ("", "all-ranks", []),
        ("", "debug-rank0", BOTH),
        ("", "debug-hang", BOTH),
        ("logging.basicConfig(level=logging.INFO)", "rank0", BOTH),
        ("logging.getLogger('retry').setLevel(logging.INFO)", "rank0", ["retry"]),
        ("", "named.yaml", ["OddName"]),
        ("", "lifted.yaml", BOTH),
        ("retry.set_up()", None, BOTH),
        ("import distlogcfg; distlogcfg.apply()", None, []),
    ],
)
def test_who_can_switch_a_library_on(job, json_console, keys, set_up, profile, shown):
    job.write("named.yaml", "loggers: {OddName: INFO}"), job.write("lifted.yaml", "libraries: INFO")
    assert keys(job.script("import retry", set_up, "retry.speak()"), DISTLOG_PROFILE=profile) == shown


def test_the_package_that_python_was_started_to_run_is_the_program(job, keys):
    command = job.write("bin/retry", "import sys\nfrom retry import speak\nspeak()")
    assert keys("-m", "retry") == keys(command) == keys("site-packages/retry/__main__.py") == BOTH


def test_the_programs_own_modules_are_no_library(job, keys):
    job.write("retry.py", PACKAGE)
    assert keys(job.script("import retry; retry.speak()")) == BOTH
