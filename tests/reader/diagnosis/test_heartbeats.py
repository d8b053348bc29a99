"""What `report` and `runs` make of heartbeats."""

import json
import os
import random
import time

import pytest
from harness import strict
from runs import EPOCH, crash, event, line, write_run

from distlogcfg._cli.main import main
from distlogcfg._live.memory import room
from distlogcfg._reader.diagnosis.heartbeats import Heartbeat, PlaceShare
from distlogcfg._reader.diagnosis.stragglers import find_stragglers


def start(seconds, rank, **more):
    facts = {"event": "start", "launcher": "torchrun", "live": {"interval": 5, "stall": 300, "heartbeat": 60}}
    return line(seconds, rank, "start", logger="distlogcfg", distlog=facts, **more)


def beat(seconds, rank, own=2100, used=9000, waiting=0.05, **more):
    memory = {"rank": own, "workers": 0, "used": used, "limit": 60_000}
    facts = {"event": "heartbeat", "looks": 240, "waiting": waiting, "memory": memory}
    return line(seconds, rank, "heartbeat", logger="distlogcfg", distlog=facts, **more)


def beating(folder, ages):
    """Each rank's last beat was so many seconds ago."""
    now = time.time() - EPOCH.timestamp()
    return write_run(
        folder, {rank: [start(now - 9000, rank), beat(now - age, rank)] for rank, age in enumerate(ages)}
    )


@pytest.mark.parametrize(
    ("ages", "status", "words"),
    [
        ([10, 50, 100, 170], "running", "live"),
        ([300, 320, 310, 900], "no failure seen", "No rank has written for 5 min"),
        ([10, 20, 900, 30], "running", "rank 2 has had no heartbeat for 15 min"),
    ],
)
def test_beats_tell_whether_a_job_on_other_hosts_lives_and_name_no_suspect(
    tmp_path, report_on, ages, status, words
):
    found = report_on(beating(tmp_path / "run", ages))
    assert (found["status"], found["suspect_ranks"]) == (status, []) and words in found["summary"]


@pytest.mark.parametrize(
    ("skew", "written", "status"), [(3000, 20, "running"), (-3000, 400, "no failure seen")]
)
def test_the_time_of_the_file_beats_a_skewed_clock(tmp_path, report_on, skew, written, status):
    folder = beating(tmp_path / "run", [skew] * 4)
    for path, age in ((folder, 9000), *((it, written) for it in folder.iterdir())):
        os.utime(path, (time.time() - age,) * 2)
    assert report_on(folder)["status"] == status


@pytest.mark.parametrize(("last", "is_oom"), [(58_000, True), (20_000, False)])
def test_out_of_memory_is_said_only_near_the_limit(tmp_path, report_on, last, is_oom):
    lines = {
        rank: [start(0, rank), crash(2500, rank, "RuntimeError", "Connection closed by peer")]
        for rank in range(4)
    }
    sizes = [2100 + (last - 2100) * minute // 40 for minute in range(41)]
    lines[2][1:] = [beat(60 * minute, 2, size, size + 500) for minute, size in enumerate(sizes)]
    found = report_on(write_run(tmp_path / "run", lines))
    figures = f"its memory grew from 2.1 to {last // 1000} GB in 40 minutes; the limit was 60 GB"
    assert found["suspect_ranks"] == [2] and figures in found["first_failure"]["evidence"]
    assert ("out of memory" in json.dumps(found), figures in found["summary"]) == (is_oom, is_oom)


def sampled(chance, share, looks=240, **more):
    waiting = sum(chance.random() < share for _ in range(looks)) / looks
    return Heartbeat(0, looks, waiting, 0, 0, "", None, None, None)._replace(**more)


@pytest.mark.parametrize("size", [2, 8, 512])
@pytest.mark.parametrize("base", [0.02, 0.5])
def test_chance_names_nobody_and_a_rank_that_is_slower_is_named(size, base):
    for chance in map(random.Random, range(max(2, 200 // size))):
        healthy = {rank: [sampled(chance, base + 0.17) for _ in range(3)] for rank in range(size)}
        assert find_stragglers(healthy, {0}) == (None, None)
        assert find_stragglers({**healthy, 1: [sampled(chance, base) for _ in range(3)]}, {0}).slow_ranks == [
            1
        ]


def paced(*waiting, leads=(0,), **facts):
    """The ranks wait for these shares of their time. The one that waits least has the further facts."""
    chance = random.Random(0)
    beats = {
        rank: [sampled(chance, share, **(facts if share == min(waiting) else {})) for _ in range(3)]
        for rank, share in enumerate(waiting)
    }
    return find_stragglers(beats, leads)


@pytest.mark.parametrize(
    ("waiting", "leads", "slow", "lead"),
    [
        ((0.02, 0.22, 0.22, 0.22), [0], [], [0]),
        ((0.02, 0.22), [0], [], [0]),
        ((0.22, 0.02), [0], [1], None),
        ((0.22, 0.22, 0.22, 0.02), [3], [], [3]),
        ((0.02, 0.22, 0.22, 0.22), [3], [0], None),
        ((0.02, 0.45, 0.25, 0.45), [0], [2], [0]),
    ],
)
def test_the_lead_is_never_slow_and_hides_no_rank_that_is(waiting, leads, slow, lead):
    pace = paced(*waiting, leads=leads)
    assert (pace.slow_ranks, pace.lead and pace.lead.ranks) == (slow, lead)


def test_it_says_where_the_time_goes_and_names_no_stage_of_a_pipeline():
    assert (
        paced(0.02, 0.22, 0.22, places=(PlaceShare("validate (a.py:9)", 0.2),)).lead.place
        == "validate (a.py:9)"
    )
    assert paced(0.22, 0.02, 0.22, loading=0.2).slow.is_in_loader
    assert paced(0.22, 0.02, 0.22, messages=0.3) == (None, None)


@pytest.mark.parametrize(("gpus", "slow"), [(0, [2]), (8, [])])
def test_an_early_releases_waiting_says_nothing_on_gpus(tmp_path, report_on, gpus, slow):
    def lines(rank):
        beats = [beat(60 * minute, rank, waiting=0.02 if rank == 2 else 0.3) for minute in (1, 2, 3)]
        return [
            start(0, rank).replace('"launcher"', f'"gpus":{gpus},"launcher"'),
            *beats,
            event(200, rank, "exit"),
        ]

    assert (
        report_on(write_run(tmp_path / "run", {rank: lines(rank) for rank in range(4)}))["slow_ranks"] == slow
    )


def test_a_lead_that_the_others_wait_for_counts_against_no_host(tmp_path, report_on, capsys):
    def lines(rank):
        beats = [beat(60 * minute, rank, waiting=0.3 if rank else 0.02) for minute in (1, 2, 3)]
        return [start(0, rank), *beats, event(200, rank, "exit")]

    found = report_on(write_run(tmp_path / "run", {rank: lines(rank) for rank in range(4)}))
    assert found["slow_ranks"] == [] and found["summary"].startswith(
        "The others wait for the lead, rank 0. It"
    )
    main(["runs", str(tmp_path), "--by-host", "--json"])
    assert strict(capsys.readouterr().out)["slow"] == 0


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
    files = {f"sys/fs/cgroup/{folder}/{name}": it for name, it in files.items()}
    files.update(
        {"proc/self/cgroup": entry, "proc/meminfo": "MemTotal: 8000000 kB\nMemAvailable: 6000000 kB"}
    )
    for name, text in {**files, "sys/fs/cgroup/job/step/memory.max": "max"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert room(tmp_path).items() >= {"used": 600, "limit": 900, "of": "cgroup"}.items()


@pytest.mark.parametrize(
    ("of", "words"), [("host", "the host had 60 GB"), ("cgroup", "cgroup's limit was 60 GB")]
)
def test_the_limit_is_named_as_the_hosts_or_a_cgroups(tmp_path, report_on, of, words):
    last = beat(60, 0, 58_000, 59_000, world_size=1).replace('"limit"', f'"of":"{of}","limit"')
    summary = report_on(write_run(tmp_path / "run", {0: [start(0, 0, world_size=1), last]}))["summary"]
    assert "out of memory" in summary and words in summary


def test_the_page_stays_light_at_a_thousand_ranks(tmp_path):
    def lines(rank):
        beats = [beat(60 * it, rank, waiting=0.2 * (rank != 700), world_size=1024) for it in range(1, 40)]
        return [start(0, rank, world_size=1024), *beats, event(2400, rank, "exit", world_size=1024)]

    folder = write_run(tmp_path / "run", {rank: lines(rank) for rank in range(1024)})
    assert main(["report", str(folder), "--html", str(tmp_path / "page.html")]) == 0
    page = (tmp_path / "page.html").read_text()
    assert len(page) < 100_000 and page.count("<polyline") < 10 and "Rank 700 holds" in page


def test_runs_lists_the_newest_first_and_goes_on_past_a_broken_one(tmp_path, capsys):
    steps = [line(1 + it / 1000, 0, f"step {it}", world_size=1) for it in range(5000)]
    begin, end = event(0, 0, "start", world_size=1), event(9, 0, "exit", world_size=1)
    write_run(tmp_path / "long", {0: [begin, *steps, crash(8, 0, "KeyError", "'x'", world_size=1), end]})
    write_run(
        tmp_path / "new", {0: [event(50, 0, "start", world_size=1), event(52, 0, "exit", world_size=1)]}
    )
    write_run(tmp_path / "broken", {0: ["\0\1\2\3" * 50]})
    assert main(["runs", str(tmp_path), "--json"]) == 0
    rows = list(map(strict, capsys.readouterr().out.splitlines()))
    assert list(rows[0]) == [
        "run",
        "status",
        "world_size",
        "started",
        "duration",
        "summary",
        "cause",
        "suspect_host",
        "user",
    ]
    found = [(it["run"], it["status"], it["duration"]) for it in rows]
    assert found == [("new", "finished", 2), ("long", "failed", 9), ("broken", "unreadable", None)]
    assert main(["runs", str(tmp_path)]) == 0 and "KeyError" in capsys.readouterr().out
    assert main(["runs", str(tmp_path / "absent")]) == 2
