"""Concludes who holds a job up.

Someone will drain the node of a suspect, so each case names only what it proves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from ...._common.collectives import RECV, SEND, Call
from ...._common.stack_frames import is_in_collective, own_frame
from .facts import Facts
from .wait_for_graph import LONG_WAIT, Wait, WaitForGraph


class Case(Enum):
    NO_WAIT = auto()
    MISMATCH = auto()
    HELD_UP = auto()
    AT_WORK = auto()
    """The waits are for ranks that are at work, as during the lead's evaluation."""
    ALONE = auto()
    """Some wait in a call that most ranks never made."""
    BEHIND = auto()
    DEADLOCK = auto()
    ALL_INSIDE = auto()
    RAISED = auto()
    CANNOT_TELL = auto()


class Conclusion(NamedTuple):
    case: Case
    graph: WaitForGraph
    suspects: Sequence[int] = ()
    ranks: Sequence[int] = ()
    """The ranks that the case is about, if they are not the suspects."""
    waits: Sequence[Wait] = ()
    """The waits that the case is about."""


def who_waits(facts: Mapping[int, Facts], world: Collection[int]) -> Conclusion:
    """Tries each case on the wait-for graph, and the first that fits wins.

    `world` are all the job's ranks, also those of which there are no facts.
    """
    graph = WaitForGraph(facts, world)
    cases = (
        _nobody_waits,
        _mismatch,
        _held_up,
        _last_one_left,
        _deadlock,
        _other_call,
        _earlier_step,
        _loose_ends,
        _all_inside,
    )
    conclusion = next(filter(None, (case(graph) for case in cases)), Conclusion(Case.CANNOT_TELL, graph))
    return _raised(conclusion) or _at_work(conclusion) or conclusion


def _nobody_waits(graph: WaitForGraph) -> Conclusion | None:
    """No rank waits for another.

    A few that stand still while the rest work or have finished are the suspects.
    """
    if graph.long:
        return None
    facts = graph.facts
    stuck = [
        rank
        for rank, rank_facts in facts.items()
        if rank_facts.still >= LONG_WAIT and rank_facts.stack and not rank_facts.is_working
    ]
    exited = [rank for rank, rank_facts in facts.items() if rank_facts.absence == "exited"]
    are_last = len(stuck) + len(exited) == len(facts) and (exited or len(facts) == 1)
    are_few = len(stuck) <= sum(not rank_facts.still for rank_facts in facts.values()) and all(
        map(graph.waits_for_nobody, stuck)
    )
    may_wait_unseen = len(facts) > 1 and any(facts[rank].is_busy for rank in stuck)  # as in a CUDA graph
    is_proved = not (graph.missing or may_wait_unseen) and (are_last or are_few)
    return Conclusion(Case.NO_WAIT, graph, sorted(stuck) if is_proved else ())


def _mismatch(graph: WaitForGraph) -> Conclusion | None:
    """Ranks have different operations or sizes under one call number."""
    for (group, number), wait in {wait.call[:2]: wait for wait in graph.waits}.items():
        if group.is_pair or not group.name:
            continue
        entered = graph.entered[group].items()
        calls = {rank: call for rank, call in entered if number and call.number == number and call.operation}
        for values in ({rank: call.operation for rank, call in calls.items()}, _sizes(calls)):
            if len(set(values.values())) > 1:
                odd = _minority(values, len(graph.members(group) or values))
                return Conclusion(Case.MISMATCH, graph, odd, sorted(calls), [wait])
    return None


def _held_up(graph: WaitForGraph) -> Conclusion | None:
    """The graph ends at ranks that wait for nobody, or are gone."""
    ends = sorted(filter(graph.waits_for_nobody, graph.awaited))
    if not ends:
        return None
    have_gone_on = all(graph.facts[rank].is_calling or not graph.facts[rank].stack for rank in ends)
    if len(ends) > max(len(graph.facts) / 2, 1) and have_gone_on:
        return Conclusion(Case.ALONE, graph, ranks=ends)
    return Conclusion(Case.HELD_UP, graph, ends)


def _last_one_left(graph: WaitForGraph) -> Conclusion | None:
    """All ranks wait but one, and nothing else could be holding them up. That one is the suspect.

    On GPUs that does not hold for a rank that cannot answer. A kernel's launch can block behind a stuck
    collective with the GIL held, so the rank may be one more that waits.
    """
    left = [rank for rank in graph.facts if rank not in graph.waiting]
    if len(left) != 1 or graph.missing or not (left[0] in graph.awaited or graph.untraced):
        return None
    if any(wait.call.operation for wait in _unfinished(graph)) or graph.cycle():
        return None
    last = graph.facts[left[0]]
    is_on_gpus = last.has_gpus or any(group.backend.startswith("nccl") for group in graph.entered)
    if last.absence == "did not answer" and is_on_gpus:
        return None
    return Conclusion(Case.HELD_UP, graph, left)


def _deadlock(graph: WaitForGraph) -> Conclusion | None:
    """The ranks make their calls in different orders.

    With just two calls, the smaller side is the suspect.
    """
    if not (cycle := graph.cycle()):
        return None
    if any(wait.call.lingers and not graph.facts[wait.ranks[0]].is_blocked for wait in cycle):
        # Such a call may only be posted ahead.
        return Conclusion(Case.CANNOT_TELL, graph, ranks=[wait.ranks[0] for wait in cycle])
    following = zip(cycle, [*cycle[1:], cycle[0]], strict=True)
    sides = [sorted(set(wait.awaited).intersection(after.ranks)) for wait, after in following]
    odd = _minority({rank: at for at, side in enumerate(sides) for rank in side}, sum(map(len, sides)))
    is_decided = len(cycle) == 2 and not graph.missing and not any(wait.call.group.is_pair for wait in cycle)
    return Conclusion(
        Case.DEADLOCK, graph, odd if is_decided else (), [rank for side in sides for rank in side], cycle
    )


def _other_call(graph: WaitForGraph) -> Conclusion | None:
    """Only stacks are known.

    All ranks are in a collective, and one rank alone is in another than the rest.
    """
    stacks = {rank: rank_facts.stack for rank, rank_facts in graph.facts.items()}
    if graph.waits or graph.missing or not all(map(is_in_collective, stacks.values())):
        return None
    calls = {rank: (stack[0][2], own_frame(stack)) for rank, stack in stacks.items()}
    odd, names = _minority(calls, len(calls)), {name for name, _ in calls.values()}
    if any(SEND in name or RECV in name or "p2p" in name for name in names) or len(set(calls.values())) != 2:
        return None
    return Conclusion(Case.MISMATCH, graph, odd, sorted(calls)) if len(odd) == 1 or len(calls) == 2 else None


def _earlier_step(graph: WaitForGraph) -> Conclusion | None:
    """No call is known, and all ranks wait. One alone has not reached the step that all the rest have."""
    steps = {
        rank: rank_facts.step
        for rank, rank_facts in graph.facts.items()
        if rank in graph.waiting and rank_facts.step is not None
    }
    if graph.waits or graph.missing or len(steps) < len(graph.facts):
        return None
    odd = _minority(steps, len(steps))
    return (
        Conclusion(Case.BEHIND, graph, odd)
        if len(odd) == 1 and steps[odd[0]] == min(steps.values())
        else None
    )


def _loose_ends(graph: WaitForGraph) -> Conclusion | None:
    """The graph leads to a rank that may itself be waiting. No other is named in its place."""
    loose = {*graph.awaited, *((*graph.facts, *graph.missing) if graph.untraced else ())} - graph.waiting
    return Conclusion(Case.CANNOT_TELL, graph, ranks=sorted(loose)) if loose else None


def _all_inside(graph: WaitForGraph) -> Conclusion | None:
    """Every member has begun a call, and it does not end. That points to the network or a GPU."""
    waits = _unfinished(graph)
    ranks = sorted({rank for wait in waits for rank in wait.ranks})
    return Conclusion(Case.ALL_INSIDE, graph, ranks=ranks, waits=waits) if waits else None


def _raised(conclusion: Conclusion) -> Conclusion | None:
    """Some ranks have raised an exception, and their clean-up now waits in a call that no other rank has
    made.

    A program may do all its work inside an `except`, so an exception alone proves nothing.
    """
    graph = conclusion.graph
    all_wait = conclusion.case is Case.CANNOT_TELL and not conclusion.ranks
    if not (all_wait or conclusion.case in (Case.MISMATCH, Case.DEADLOCK, Case.ALL_INSIDE)):
        return None

    def call_of(rank: int) -> Hashable:
        """Counters name no operation, and then only the stack tells two calls apart."""
        named = tuple(call for call in graph.open[rank] if call.operation)
        return named or graph.facts[rank].stack

    usual = {call_of(rank) for rank in graph.waiting if not graph.facts[rank].exception}
    raised = [
        rank
        for rank in conclusion.ranks or graph.waiting
        if graph.facts[rank].exception and call_of(rank) not in usual
    ]
    return conclusion._replace(case=Case.RAISED, suspects=sorted(raised)) if raised and usual else None


def _at_work(conclusion: Conclusion) -> Conclusion | None:
    """Takes the working ranks off the suspects.

    If the others can be waiting only for those, nothing hangs.
    """
    graph = conclusion.graph
    working = {rank for rank, facts in graph.facts.items() if facts.is_working} - graph.waiting
    if conclusion.case is Case.HELD_UP:
        awaited = conclusion.suspects
    elif conclusion.case is Case.CANNOT_TELL:
        awaited = [rank for rank in conclusion.ranks if not _waits_outside(graph, rank)]
    elif conclusion.case is Case.NO_WAIT and not conclusion.suspects:
        still = [
            facts for rank, facts in graph.facts.items() if facts.still >= LONG_WAIT and rank not in working
        ]
        may_wait = bool(still) and all(
            facts.is_busy or facts.waits_outside or facts.absence for facts in still
        )
        awaited = sorted(working) if may_wait and any(facts.stack for facts in still) else []
    else:
        return None
    if awaited and working.issuperset(awaited):
        return Conclusion(Case.AT_WORK, graph, ranks=awaited)
    return conclusion._replace(suspects=[rank for rank in conclusion.suspects if rank not in working])


def _waits_outside(graph: WaitForGraph, rank: int) -> bool:
    return rank in graph.facts and bool(graph.facts[rank].waits_outside)


def _unfinished(graph: WaitForGraph) -> list[Wait]:
    """The calls that all members have begun, and whose ranks wait for nothing else."""
    held = {rank for wait in graph.waits if wait.awaited or not wait.is_known for rank in wait.ranks}
    return [wait for wait in graph.waits if held.isdisjoint(wait.ranks)]


def _sizes(calls: Mapping[int, Call]) -> dict[int, str]:
    return {rank: call.size for rank, call in calls.items() if call.size}


def _minority(values: Mapping[int, Hashable], total: int) -> list[int]:
    """The ranks that differ from more than half of `total`, if so many agree."""
    by_value = defaultdict(list)
    for rank, value in values.items():
        by_value[value].append(rank)
    most = max(by_value.values(), key=len)
    return sorted(set(values).difference(most)) if len(most) > total / 2 else []
