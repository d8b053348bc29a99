"""The job's side asks about paths without swallowing what a signal handler raises."""

import os
import re
import signal

import pytest
from harness import ROOT

from distlogcfg._system import paths


def test_folders_are_made_once_and_only_the_last_has_the_mode(tmp_path):
    for _ in range(2):
        paths.make_folders(f"{tmp_path}/a/b/", 0o700)
    assert (tmp_path / "a/b").stat().st_mode & 0o777 == 0o700
    (tmp_path / "file").touch()
    assert paths.is_file(f"{tmp_path}/file") and not paths.exists(f"{tmp_path}/file/below")
    with pytest.raises(FileExistsError):
        paths.make_folders(f"{tmp_path}/file")


@pytest.mark.parametrize(("ask", "interrupted"), [(paths.exists, "stat"), (paths.make_folders, "mkdir")])
def test_a_timeout_from_a_signal_handler_passes(tmp_path, monkeypatch, ask, interrupted):
    def expire(number, frame):
        raise TimeoutError

    before = signal.signal(signal.SIGUSR1, expire)
    try:
        with monkeypatch.context() as patch, pytest.raises(TimeoutError):
            patch.setattr(os, interrupted, lambda *_: signal.raise_signal(signal.SIGUSR1))
            ask(str(tmp_path))
    finally:
        signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("package", ["_capture", "_identity", "_records", "_runtime", "_sinks"])
def test_a_logging_call_reaches_none_of_the_functions_that_would_swallow_it(package):
    sources = [path.read_text() for path in (ROOT / "distlogcfg" / package).glob("*.py")]
    assert sources and not re.findall(r"os\.(?:makedirs|path\.(?:l?exists|isfile|isdir))\(", "".join(sources))
