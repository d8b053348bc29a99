"""The pure function: named cases, and simulated meshes with one fault."""

import itertools
import random

import pytest
from reader.diagnosis.hangs.meshes import Mesh

from distlogcfg._common.collectives import Call, Group
from distlogcfg._reader.diagnosis.hangs.facts import Facts
from distlogcfg._reader.diagnosis.hangs.reasoning import Case, who_waits
from distlogcfg._reader.diagnosis.hangs.sources import EXITED, facts_of_silent_rank
from distlogcfg._reader.diagnosis.machine import Presence
from distlogcfg._reader.report.hang_text import advice, sentence

SILENT, STOPPED, GONE = (
    facts_of_silent_rank(presence, False)
    for presence in (Presence.ELSEWHERE, Presence.STOPPED, Presence.GONE)
)
WORLD = Group("0", "nccl", "", "0-3/1")
TP, DP = ([Group(f"{name}{at}", "nccl", name, ranks) for at, ranks in enumerate(members)] for name, members in
          (("tp", ("0,1", "2,3")), ("dp", ("0,2", "1,3"))))  # fmt: skip
C10D = ("/site-packages/torch/distributed/distributed_c10d.py", "9", "barrier")


def line(function, number=11):
    return "/src/train.py", str(number), function


def waits(group, number, operation="all_reduce", size="", **more):
    return Facts((Call(group, number, operation, size=size),), "all", **{"stack": (line("step"),), **more})


def idle(*done, function="load_batch", **more):
    calls = tuple(Call(group, number, "all_reduce", "done") for group, number in done)
    return Facts(calls, **{"recorded": "all", "stack": (line(function),), **more})


def judge(*facts):
    verdict = who_waits({rank: known for rank, known in enumerate(facts) if known}, range(len(facts)))
    return verdict.case, list(verdict.suspects), sentence(verdict)


MESH = [waits(TP[0], 21), idle((TP[0], 20), (DP[1], 9)), waits(DP[0], 10), waits(DP[1], 10)]


def test_the_chain_on_a_mesh_is_one_sentence():
    assert judge(*MESH) == (
        Case.HELD_UP,
        [1],
        "rank 1 is in load_batch (train.py:11); rank 0 waits for it in all_reduce 21 of tp, "
        "rank 3 in all_reduce 10 of dp, and rank 2 waits behind them",
    )


def test_a_thousand_ranks_are_one_sentence():
    group = WORLD._replace(members="0-1023/1")
    facts = [waits(group, 21), idle((group, 20)), *[waits(group, 21)] * 1022]
    assert judge(*facts)[2] == (
        "rank 1 is in load_batch (train.py:11), one collective behind; "
        "ranks 0,2-1023 wait for it in all_reduce 21"
    )


@pytest.mark.parametrize("lost", range(4))
@pytest.mark.parametrize("replacement", [None, Facts(stack=(line("item"),))])
def test_no_other_rank_is_named_in_place_of_one_without_facts(lost, replacement):
    _, suspects, words = judge(*MESH[:lost], replacement, *MESH[lost + 1 :])
    assert suspects == ([] if lost == 1 else [1])
    assert lost != 1 or ("cannot tell" in words and "rank 1" in words)


def test_a_silent_rank_is_named_only_if_nothing_else_could_hold_the_job_up():
    assert judge(MESH[0], STOPPED, *MESH[2:])[1] == judge(MESH[0], GONE, *MESH[2:])[1] == [1]
    assert judge(SILENT, *MESH[1:])[1] == [1]
    assert judge(SILENT, SILENT, *MESH[2:])[1] == []
    assert judge(waits(TP[0], 21), waits(TP[0], 21), SILENT, waits(TP[1], 21))[1] == []


@pytest.mark.parametrize(
    ("backend", "has_gpus", "suspects"), [("gloo", False, [1]), ("gloo", True, []), ("nccl2", False, [])]
)
def test_on_gpus_a_rank_that_cannot_answer_is_named_and_is_no_suspect(backend, has_gpus, suspects):
    waiting = waits(WORLD._replace(backend=backend), 5)
    _, found, words = judge(waiting, facts_of_silent_rank(Presence.RUNS, has_gpus), waiting, waiting)
    assert found == suspects and "rank 1 did not answer" in words


def test_the_same_collective_on_every_member_blames_no_rank_whatever_its_lines():
    stacks = [(line("log_loss"),), *[(C10D, line("step"))] * 3]
    facts = {rank: waits(WORLD, 5, stack=stack, is_blocked=rank > 0) for rank, stack in enumerate(stacks)}
    verdict = who_waits(facts, range(4))
    assert (verdict.case, verdict.suspects) == (Case.ALL_INSIDE, ())
    assert "network or a GPU" in sentence(verdict) and "dmesg" in advice(verdict)


@pytest.mark.parametrize(
    ("facts", "case", "suspects", "words"),
    [
        (
            [waits(WORLD, 5), waits(WORLD, 5, "barrier"), *[waits(WORLD, 5)] * 2],
            Case.MISMATCH,
            [1],
            "barrier 5",
        ),
        ([*[waits(WORLD, 5, size="8")] * 3, waits(WORLD, 5, size="6")], Case.MISMATCH, [3], "with size 6"),
        ([*[waits(WORLD, 5)] * 2, *[waits(WORLD, 5, "barrier")] * 2], Case.MISMATCH, [], "ranks 2-3"),
        ([waits(TP[0], 5), waits(TP[0], 5), *[waits(TP[1], 5, "barrier")] * 2], Case.ALL_INSIDE, [], "tp"),
        ([EXITED, *[waits(WORLD, 5)] * 3], Case.HELD_UP, [0], "rank 0 exited; ranks 1-3 wait for it"),
        ([waits(WORLD, 5), *[EXITED] * 3], Case.ALONE, [], "which ranks 1-3 never called"),
        ([idle(), idle(), *[waits(WORLD, 5)] * 2], Case.HELD_UP, [0, 1], "ranks 0-1 are in load_batch"),
        ([waits(WORLD, 5), *[idle(still=0)] * 3], Case.HELD_UP, [1, 2, 3], "ranks 1-3 are moving"),
        ([waits(WORLD, 5, still=0.2), *[idle(still=0)] * 3], Case.NO_WAIT, [], "ranks 1-3 are moving"),
    ],
    ids=[
        "operation",
        "size",
        "tie",
        "two groups",
        "exited",
        "alone",
        "two suspects",
        "busy majority",
        "healthy",
    ],
)
def test_other_cases(facts, case, suspects, words):
    found = judge(*facts)
    assert found[:2] == (case, suspects) and words in found[2]


def in_order(first, second):
    return Facts((Call(first, 3, "all_reduce"), Call(second, 3, "all_reduce", "queued")), "all")


def test_calls_in_different_orders_are_a_deadlock():
    other = WORLD._replace(name="1", description="ema")
    case, suspects, words = judge(*[in_order(WORLD, other)] * 3, in_order(other, WORLD))
    assert (case, suspects) == (
        Case.DEADLOCK,
        [3],
    ) and "rank 3 waits in all_reduce 3 of ema for ranks 0-2" in words
    facts = in_order(TP[0], DP[0]), in_order(DP[1], TP[0]), in_order(DP[0], TP[1]), in_order(TP[1], DP[1])
    assert judge(*facts)[:2] == (Case.DEADLOCK, [])


def test_an_exception_names_a_rank_only_if_its_clean_up_is_what_hangs():
    raised = {"exception": "KeyError: 3"}
    found = judge(waits(WORLD, 5), *[waits(WORLD, 5, "barrier", **raised)] * 3)
    assert (
        found[:2] == (Case.RAISED, [1, 2, 3]) and "raised KeyError: 3, and now wait in barrier 5" in found[2]
    )
    assert judge(MESH[0]._replace(**raised), *MESH[1:])[1] == [1]
    assert judge(waits(WORLD, 5, **raised), *[waits(WORLD, 5)] * 3)[:2] == (Case.ALL_INSIDE, [])


@pytest.mark.parametrize("seed", range(150))
def test_a_simulated_mesh_names_the_guilty_rank_and_never_an_innocent_one(seed):
    chance = random.Random(seed)
    sizes = [(64, 8, 8)] if seed < 2 else itertools.product((1, 2, 3, 8), (1, 2, 4), (1, 2, 4))
    mesh = Mesh(*chance.choice([size for size in sizes if size != (1, 1, 1)]), chance)
    fault = "sleeps" if seed < 2 else chance.choice(["sleeps", "sleeps", "differs", "raises", "network"])
    guilty = mesh.run(fault)
    for source in ("entries", "counters"):
        facts = {rank: mesh.facts(rank, source) for rank in range(mesh.size)}
        suspects = list(who_waits(facts, range(mesh.size)).suspects)
        assert suspects == guilty if mesh.can_be_told(source) else suspects in ([], guilty)
        for share in (0.02, 0.3):
            lost = {*chance.sample(range(mesh.size), round(share * mesh.size) or 1), *guilty * (seed % 2)}
            some = {rank: known for rank, known in facts.items() if rank not in lost}
            assert list(who_waits(some, range(mesh.size)).suspects) in ([], guilty)
