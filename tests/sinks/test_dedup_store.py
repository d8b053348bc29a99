"""The store through which processes decide who shows a line."""

import os
from pathlib import Path

import pytest

from distlogcfg._sinks.dedup import host_store
from distlogcfg._sinks.dedup.store import DedupStore, StoreFolder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(host_store, "SHARED_MEMORY", str(tmp_path))
    return tmp_path


def test_a_flood_of_distinct_warnings_leaves_few_entries_and_the_next_line_is_still_said_once(tmp_path):
    store = DedupStore([StoreFolder(str(tmp_path / ".repeats"))])
    assert all(store.is_first(number, 60, 100 + number / 1000) for number in range(10_000))
    assert [store.is_first("crash", 60, 111) for _ in range(2)] == [True, False]
    assert len(os.listdir(tmp_path / ".repeats")) <= 512


def test_of_processes_that_ask_at_once_exactly_one_is_first(job):
    script = """
        from distlogcfg._sinks.dedup.store import DedupStore, StoreFolder
        store, gate = DedupStore([StoreFolder("store")]), os.pipe()
        for _ in range(8):
            if not os.fork():
                os.read(gate[0], 1)
                os.write(1, b"".join(b"%d\\n" % key for key in range(9) if store.is_first(key, 60, 100)))
                os._exit(0)
        os.write(gate[1], b"." * 8)
    """
    assert sorted(map(int, job.python(script).stdout.split())) == list(range(9))


@pytest.mark.parametrize(
    ("since", "now", "is_first"), [(0, 159, False), (0, 161, True), (0, 39, True), (101, 102, True)]
)
def test_an_entry_holds_for_its_window_and_its_run(tmp_path, since, now, is_first):
    path = str(tmp_path / ".repeats")
    assert DedupStore([StoreFolder(path)]).is_first("slow", 60, 100)
    assert DedupStore([StoreFolder(path, since)]).is_first("slow", 60, now) == is_first


@pytest.mark.parametrize(
    "spoil", [Path.touch, lambda path: path.mkdir(0o755), lambda path: path.symlink_to("x")]
)
def test_warnings_are_shown_if_the_hosts_folder_cannot_be_used(folder, spoil):
    shared = host_store.HostStoreFolder("job", 0, is_rank=False)
    spoil(Path(shared.path))
    assert [DedupStore([shared]).is_first("slow", 60, 100) for _ in range(2)] == [True, True]
    assert not (folder / "x").exists()


def test_the_hosts_folder_waits_for_a_rank_that_starts_after_the_first_has_exited(folder):
    firsts = []
    for _ in range(2):
        shared = host_store.HostStoreFolder("job", 2, is_rank=True)
        firsts.append(DedupStore([shared]).is_first("slow", 60, 100))
        shared.leave(sweep=True)
    assert firsts == [True, False] and not list(folder.iterdir())


def test_a_warning_is_shown_if_the_folder_refuses_every_entry_and_shows_none(tmp_path, monkeypatch):
    def refuse(*_):
        raise FileExistsError

    monkeypatch.setattr(os, "symlink", refuse)
    assert DedupStore([StoreFolder(str(tmp_path / ".repeats"))]).is_first("slow", 60, 100)
