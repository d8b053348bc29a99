"""What NCCL's counters do and do not prove."""

import pytest

from distlogcfg._common.collectives import Group
from distlogcfg._common.flight_recorder import calls_counted, calls_in
from distlogcfg._live.torch_recorder import _Backend, _counted_by_old_nccl
from distlogcfg._reader.diagnosis.hangs.facts import Facts
from distlogcfg._reader.diagnosis.hangs.reasoning import Case, who_waits

WORLD = Group("0", "nccl", "", "0-2/1")


def counters(enqueued, completed):
    return {"last_enqueued_collective": enqueued, "last_completed_collective": completed}


def verdict_on(*ranks):
    """Each rank is its two counters, and how many collectives it has issued."""
    calls = [
        calls_counted(WORLD, counters(enqueued, completed), issued) for enqueued, completed, issued in ranks
    ]
    return who_waits({rank: Facts(tuple(own), "all", still=60) for rank, own in enumerate(calls)}, range(3))


def entry(number, group="0", own_id=0, **more):
    facts = {"process_group": [group, ""], "pg_id": own_id, "profiling_name": "nccl:all_reduce"}
    return {**facts, "collective_seq_id": number, "p2p_seq_id": 0, "retired": True, **more}


def test_unequal_run_ahead_in_a_network_hang_names_no_rank():
    verdict = verdict_on((14, 10, 14), (11, 10, 11), (12, 10, 12))
    assert (verdict.case, verdict.suspects) == (Case.ALL_INSIDE, ())


def test_a_rank_that_finished_the_hung_call_is_not_awaited_for_later_ones():
    assert not verdict_on((14, 10, 14), (11, 11, 11), (14, 10, 14)).suspects


@pytest.mark.parametrize("completed", [39, 5])
def test_a_message_that_was_retired_last_hides_no_rank_that_is_behind(completed):
    assert verdict_on((40, completed, 40), (39, 39, 39), (40, completed, 40)).suspects == [1]


def test_counters_that_seem_to_go_backwards_prove_no_collective_open():
    verdict = verdict_on((40, 200, 40), (40, 200, 40), (200, 40, 40))
    assert (verdict.case, verdict.suspects) == (Case.CANNOT_TELL, [])


def test_the_open_call_of_an_aborted_group_is_not_its_successors():
    entries = [entry(7, retired=False), entry(1, own_id=1)]
    assert [(call.number, call.state) for call in calls_in({"entries": entries}, {})] == [(1, "done")]
    status = {"nccl": {"0": counters(7, 6), "1": counters(2, 2)}}
    for key in (1, None):
        assert list(_counted_by_old_nccl([_Backend(WORLD, key, 2)], status).values()) == [counters(2, 2)]
    assert _counted_by_old_nccl([_Backend(WORLD, 1, 0)], {"nccl": {"0": counters(7, 6)}}) == {}
