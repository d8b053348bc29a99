"""The suite again, on the oldest and the newest Python and torch that we support.

Each of these tests keeps two cores busy, so `make test-all` runs them one after another.
"""

import subprocess

import pytest
from harness import ROOT

INSTALL = ["-m", "pip", "install", "--quiet", "-r", "requirements-test.txt", "-e", "."]
NEED_INSTALLS = "--ignore-glob=tests/full/test_*.py"
"""Those in `tests/full/slow` need no more than `make test` does, so they run here too."""
PYTEST = [
    "-m",
    "pytest",
    "-q",
    "-n2",
    "--dist=worksteal",
    "-p",
    "no:cacheprovider",
    "--hypothesis-profile=few",
]


def run_suite(python, *selections):
    subprocess.run([python, *INSTALL], cwd=ROOT, check=True)
    for selection in selections:
        subprocess.run([python, *PYTEST, NEED_INSTALLS, *selection], cwd=ROOT, check=True)


def python_of(environment):
    python = ROOT / ".venv" / environment / "bin/python"
    if not python.exists():
        pytest.skip(f"needs .venv/{environment}, which `make tools` could not install")
    return python


def test_the_tests_that_need_no_torch_pass_on_the_newest_python():
    run_suite(python_of("pythons/3.15"), ["tests"])


def test_the_quick_tests_and_those_of_the_patches_pass_on_the_oldest_python():
    """The patches lean on the interpreter's insides. To run all jobs a third time would make CI too long."""
    folders = "capture", "native", "no_harm", "records", "runtime", "sinks"
    files = "cli/test_doctor.py", "reader/diagnosis/test_endings.py"
    slow_files = "full/slow/test_no_harm.py", "full/slow/test_races.py"
    patches = [f"tests/{name}" for name in (*folders, *files, *slow_files)]
    run_suite(python_of("pythons/3.10"), ["tests", "-m", "quick"], [*patches, "-m", "not quick"])


@pytest.mark.parametrize("build", ["oldest", "newest"])
def test_the_core_torch_tests_pass_on(build):
    """These are conda-forge's CPU builds. `make tools` installs them only where there is micromamba."""
    run_suite(python_of(f"torches/{build}"), ["tests", "-m", "core_torch"])
