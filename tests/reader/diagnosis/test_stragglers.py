"""Which rank is a straggler, from heartbeats."""

import random

import pytest
from harness import strict
from runs import event, heartbeat, live_start, stored, write_run

from distlogcfg._cli.main import main
from distlogcfg._reader.diagnosis.heartbeats import Heartbeat, PlaceShare
from distlogcfg._reader.diagnosis.stragglers import find_stragglers


def sampled(chance, share, samples=240, **more):
    waiting = sum(chance.random() < share for _ in range(samples)) / samples
    return Heartbeat(0, samples, waiting, 0, 0, "", None, None, None)._replace(**more)


@pytest.mark.parametrize("size", [2, 8, 512])
@pytest.mark.parametrize("base", [0.02, 0.5])
def test_chance_names_nobody_and_a_rank_that_is_slower_is_named(size, base):
    for chance in map(random.Random, range(max(2, 200 // size))):
        healthy = {rank: [sampled(chance, base + 0.17) for _ in range(3)] for rank in range(size)}
        assert find_stragglers(healthy, {0}) == (None, None)
        assert find_stragglers({**healthy, 1: [sampled(chance, base) for _ in range(3)]}, {0}).slow_ranks == [
            1
        ]


def stragglers_among(*waiting, leads=(0,), **facts):
    """The ranks wait for these shares of their time. The one that waits least has the further facts."""
    chance = random.Random(0)
    heartbeats = {
        rank: [sampled(chance, share, **(facts if share == min(waiting) else {})) for _ in range(3)]
        for rank, share in enumerate(waiting)
    }
    return find_stragglers(heartbeats, leads)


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
    found = stragglers_among(*waiting, leads=leads)
    assert (found.slow_ranks, found.lead and found.lead.ranks) == (slow, lead)


def test_it_says_where_the_time_goes_and_names_no_stage_of_a_pipeline():
    assert (
        stragglers_among(0.02, 0.22, 0.22, places=(PlaceShare("validate (a.py:9)", 0.2),)).lead.place
        == "validate (a.py:9)"
    )
    assert stragglers_among(0.22, 0.02, 0.22, loading=0.2).slow.is_in_loader
    assert stragglers_among(0.22, 0.02, 0.22, messages=0.3) == (None, None)


@pytest.mark.parametrize(("gpus", "slow"), [(0, [2]), (8, [])])
def test_an_early_releases_waiting_says_nothing_on_gpus(tmp_path, report_on, gpus, slow):
    def lines(rank):
        heartbeats = [
            heartbeat(60 * minute, rank, waiting=0.02 if rank == 2 else 0.3) for minute in (1, 2, 3)
        ]
        return [
            live_start(0, rank).replace('"launcher"', f'"gpus":{gpus},"launcher"'),
            *heartbeats,
            event(200, rank, "exit"),
        ]

    assert (
        report_on(write_run(tmp_path / "run", {rank: lines(rank) for rank in range(4)}))["slow_ranks"] == slow
    )


def test_a_lead_that_the_others_wait_for_counts_against_no_host(tmp_path, report_on, capsys):
    def lines(rank):
        heartbeats = [heartbeat(60 * minute, rank, waiting=0.3 if rank else 0.02) for minute in (1, 2, 3)]
        return [live_start(0, rank), *heartbeats, event(200, rank, "exit")]

    found = report_on(write_run(tmp_path / "run", {rank: lines(rank) for rank in range(4)}))
    assert found["slow_ranks"] == [] and found["summary"].startswith(
        "The others wait for the lead, rank 0. It"
    )
    main(["runs", str(tmp_path), "--by-host", "--json"])
    assert strict(capsys.readouterr().out)["slow"] == 0


@pytest.mark.parametrize("name", ["slow-gpu", "lead-syncs", "lead-syncs-in-a-pair"])
def test_a_wait_for_a_gpu_makes_no_straggler(tmp_path, report_on, name):
    found = report_on(stored(name, tmp_path) / "run")
    assert found["slow_ranks"] == [] and not found["pace"]
