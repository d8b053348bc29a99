import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Job, strict  # noqa: E402
from hypothesis import settings  # noqa: E402

from distlogcfg._cli.main import main  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.register_profile("some", settings.get_profile("seeded"), max_examples=100)
settings.register_profile("few", settings.get_profile("seeded"), max_examples=30)
settings.load_profile("seeded")
# A shell starts a background job with Ctrl-C ignored, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    yield job
    job.end_all()


@pytest.fixture
def json_console(job):
    """For tests that read the records on the console of `live`, which is text."""
    job.variables["DISTLOG_FORMAT"] = "json"


@pytest.fixture
def without_torch(job):
    """Hides torch from the job's processes. `doctor` would import it, which takes most of its time."""
    job.write("hidden/sitecustomize.py", "import sys; sys.modules['torch'] = None")
    job.variables["PYTHONPATH"] = job.folder / "hidden"


@pytest.fixture(autouse=True)
def scrubbed(monkeypatch, tmp_path):
    """For the tests that call into the package in this process."""
    for name in list(os.environ):
        if name.startswith(("DISTLOG_", "NCCL_", "TORCH_", "SLURM_", "XDG_CONFIG")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


def pytest_collection_modifyitems(items):
    for item in items:
        if "job" not in item.fixturenames and ROOT / "tests/full" not in item.path.parents:
            item.add_marker(pytest.mark.quick)


@pytest.fixture
def report_on(tmp_path, capsys):
    """`report --json` in this process, on paths, or on a console's text."""

    def run(*inputs, text=None):
        if text is not None:
            (tmp_path / "console.log").write_bytes(text if isinstance(text, bytes) else text.encode())
            inputs += (tmp_path / "console.log",)
        code = main(["report", *map(str, inputs), "--json"])
        found = strict(capsys.readouterr().out)
        assert code == (found["status"] in ("failed", "stalled"))
        return found

    return run
