"""The suite again, on the oldest and the newest Python and torch that we support.

Each of these tests keeps two cores busy, so `make test-all` runs them one after another.
"""

import subprocess

import pytest
from harness import ROOT

INSTALL = ["-m", "pip", "install", "--quiet", "-r", "requirements-test.txt", "-e", "."]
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


def run_suite(python, *selection):
    subprocess.run([python, *INSTALL], cwd=ROOT, check=True)
    subprocess.run([python, *PYTEST, "tests", "--ignore=tests/full", *selection], cwd=ROOT, check=True)


@pytest.mark.parametrize("version", ["3.10", "3.15"])
def test_the_tests_that_need_no_torch_pass_on(version):
    python = ROOT / f".venv/pythons/{version}/bin/python"
    if not python.exists():
        pytest.skip(f"needs Python {version}, which `make tools` could not install")
    run_suite(python)


@pytest.mark.parametrize("build", ["oldest", "newest"])
def test_the_core_torch_tests_pass_on(build):
    """These are conda-forge's CPU builds."""
    python = ROOT / f".venv/torches/{build}/bin/python"
    if not python.exists():
        pytest.skip(f"needs the {build} torch, which `make tools` installs only where there is micromamba")
    run_suite(python, "-m", "core_torch")
