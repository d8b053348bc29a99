"""Files that exist only in memory."""

import os

import pytest

from distlogcfg._system import memory_files


@pytest.mark.parametrize("has_memfd", [True, False])
def test_a_file_in_memory_is_known_by_its_name_also_on_a_python_without_memfd(monkeypatch, has_memfd):
    if not has_memfd:
        monkeypatch.delattr(os, "memfd_create", raising=False)
    with open(memory_files.create("words"), "rb") as file:
        link = f"/proc/self/fd/{file.fileno()}"
        assert memory_files.is_named(link, "words") and not memory_files.is_named(link, "other")
        assert os.fstat(file.fileno()).st_nlink == 0
