"""The memory that a heartbeat reports."""

import pytest

from distlogcfg._live.memory import room


@pytest.mark.parametrize(
    ("entry", "folder", "files"),
    [
        (
            "0::/job/step/task",
            "job",
            {"memory.max": "900000000", "memory.stat": "anon 500000000\nshmem 100000000"},
        ),
        (
            "4:memory:/docker/id",
            "memory",
            {"memory.limit_in_bytes": "900000000", "memory.stat": "total_rss 600000000"},
        ),
    ],
)
def test_the_limit_is_that_of_the_tightest_cgroup(tmp_path, entry, folder, files):
    files = {f"sys/fs/cgroup/{folder}/{name}": content for name, content in files.items()}
    files.update(
        {"proc/self/cgroup": entry, "proc/meminfo": "MemTotal: 8000000 kB\nMemAvailable: 6000000 kB"}
    )
    for name, text in {**files, "sys/fs/cgroup/job/step/memory.max": "max"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert room(tmp_path).items() >= {"used": 600, "limit": 900, "of": "cgroup"}.items()
