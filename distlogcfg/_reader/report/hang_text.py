"""Puts the conclusion on a hang into words, and into the data that `--json` has."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..._common.collectives import START, Call, last_collectives
from ..._common.ranks import ranks_text
from ..._common.stack_frames import Frame, is_at_exit, own_frame, place, waits_for_worker
from ..._common.times import duration
from ..diagnosis.hangs.facts import Facts
from ..diagnosis.hangs.reasoning import Case, Conclusion
from ..diagnosis.hangs.wait_for_graph import LONG_WAIT, Wait, WaitForGraph

_MAX_PARTS = 4
_ADVICE = {
    Case.MISMATCH: "The ranks did not call the same collectives. Look for one behind a condition, and for "
    "uneven inputs.",
    Case.DEADLOCK: "Every rank must make its calls in the same order. Look for one behind a condition.",
    Case.ALL_INSIDE: "Check the network and the GPUs of those ranks: Xid errors in dmesg, nvidia-smi, "
    "the links' error counters, and NCCL's warnings.",
    Case.AT_WORK: "Nothing hangs. If that work can outlast the process group's timeout, raise the timeout.",
    Case.RAISED: "Mend the exception. A barrier in `finally` or `__exit__` turns a crash into a hang.",
    Case.CANNOT_TELL: "Drain no node on this evidence. Under DISTLOG_PROFILE=live every rank records what it "
    "waits for.",
}


def sentence(conclusion: Conclusion, waited: float | None = None) -> str:
    """The conclusion in words.

    `waited` is the longest wait in seconds, if that is known better than from the snapshots.
    """
    case, graph = conclusion.case, conclusion.graph
    if case is Case.AT_WORK:
        return _at_work(graph, conclusion.ranks, waited)
    if case is Case.HELD_UP:
        positions = _listed(_positions(graph, conclusion.suspects, with_lag=True))
        return f"{positions}; {_chain(graph, conclusion.suspects)}"
    if case is Case.ALONE:
        return f"{_waits(graph.waits)}, which {ranks_text(conclusion.ranks)} never called"
    if case is Case.BEHIND:
        step = graph.facts[conclusion.suspects[0]].step
        positions = _listed(_positions(graph, conclusion.suspects))
        return f"{positions} in step {step}, which all other ranks have left"
    if case is Case.ALL_INSIDE:
        return f"the network or a GPU, since every member has begun the call: {_waits(conclusion.waits)}"
    if case is Case.DEADLOCK:
        steps = (
            _waits([wait]) + ("" if wait.call.group.is_pair else f" for {ranks_text(wait.awaited)}")
            for wait in conclusion.waits
        )
        return f"the ranks wait for each other in a circle: {_listed(steps)}"
    others = sorted(set(graph.facts).difference(conclusion.suspects))
    if case is Case.MISMATCH:
        return f"a mismatch: {_listed(_mismatched(conclusion))}"
    everyone = _listed([*_positions(graph, conclusion.suspects), *_positions(graph, others)])
    unknown = [f"nothing is known of {ranks_text(lost)}"] if (lost := _without_facts(graph)) else []
    doubt = ["this cannot tell who holds the job up"] if case is Case.CANNOT_TELL else []
    return "; ".join(filter(None, [everyone, *unknown, *doubt]))


def advice(conclusion: Conclusion) -> str:
    graph = conclusion.graph
    first = graph.facts[conclusion.suspects[0]] if conclusion.suspects else Facts()
    if conclusion.case is Case.CANNOT_TELL and any(
        facts.still < float("inf") and facts.calls for facts in graph.facts.values()
    ):
        return "Drain no node on this evidence. Look at the ranks that show no wait, or that are silent."
    if first.absence in ("is stopped", "is gone"):
        return "Find out what stopped or killed it: a debugger, a signal, or the kernel."
    if first.absence == "did not answer":
        return "A rank that does not answer is stopped, or holds the GIL. Look at it with ps or py-spy."
    if first.absence == "exited" or conclusion.case is Case.ALONE:
        return _ADVICE[Case.MISMATCH]
    if conclusion.case is Case.HELD_UP and not first.stack:
        return (
            "Look at what that rank does alone, such as loading data. DISTLOG_PROFILE=live keeps its stack."
        )
    return _ADVICE.get(conclusion.case, "Look at why that line does not return.")


def evidence(conclusion: Conclusion) -> list[str]:
    """Lines of evidence: the first suspect's stack, and then where the other ranks are."""
    graph, lines = conclusion.graph, []
    for rank in conclusion.suspects[:1]:
        facts = graph.facts[rank]
        stacks = [
            (f"rank {rank}", facts.stack),
            *((f"its worker {worker.pid}", worker.stack) for worker in facts.workers),
        ]
        lines += [f"{who}: {_trail(stack)}" for who, stack in stacks[:3] if stack]
    return lines + [group["summary"] for group in groups(conclusion)[:_MAX_PARTS]]


def waits(conclusion: Conclusion) -> list[dict[str, Any]]:
    """The waits as data. Those nearest to a suspect come first."""
    distances = conclusion.graph.behind(conclusion.suspects)
    ordered = sorted(
        conclusion.graph.waits, key=lambda wait: min(distances.get(r, len(distances)) for r in wait.ranks)
    )
    return [
        {
            "ranks": wait.ranks,
            "group": wait.call.group.label or None,
            "operation": wait.call.operation or None,
            "number": wait.call.number,
            "waits_for": wait.awaited if wait.awaited or wait.is_known else None,
        }
        for wait in ordered
    ]


def groups(conclusion: Conclusion) -> list[dict[str, Any]]:
    """The ranks that have a stack, grouped by where they are.

    The suspects come first, and then the rare ones.
    """
    graph, odd = conclusion.graph, set(conclusion.suspects)
    grouped = defaultdict(list)
    for rank, facts in sorted(graph.facts.items()):
        if facts.stack:
            grouped[facts.stack, rank in odd, _doing(graph, rank, False)].append(rank)
    found = []
    for ranks in sorted(grouped.values(), key=lambda ranks: (ranks[0] not in odd, len(ranks))):
        first = graph.facts[ranks[0]]
        found.append(
            {
                "ranks": ranks,
                "summary": f"{ranks_text(ranks)} {_doing(graph, ranks[0], len(ranks) > 1)}",
                "where": place(first.stack) or "no Python code",
                "stack": _stack_data(first.stack),
                "collectives": last_collectives(first.calls),
                "seconds": min(graph.facts[rank].still for rank in ranks),
                "exception": first.exception or None,
                "workers": [
                    {"pid": worker.pid, "stack": _stack_data(worker.stack)} for worker in first.workers
                ],
            }
        )
    return found


def _subject(ranks: Sequence[int], verb: str) -> str:
    return f"{ranks_text(ranks)} {verb if len(ranks) == 1 else verb.removesuffix('s')}"


def _listed(parts: Iterable[str]) -> str:
    found = list(parts)
    if len(found) > _MAX_PARTS:
        found[_MAX_PARTS:] = [f"and {len(found) - _MAX_PARTS} more"]
    return "; ".join(found)


def _waits(found: Iterable[Wait]) -> str:
    return _listed(f"{_subject(wait.ranks, 'waits')} in {wait.call}" for wait in found)


def _chain(graph: WaitForGraph, suspects: Sequence[int]) -> str:
    """Says who waits for the suspects themselves, and who waits for those in turn."""
    odd, them = set(suspects), "it" if len(suspects) == 1 else "them"
    parts: list[str] = []
    named: set[int] = set()
    for wait in (
        wait for wait in graph.waits if not odd.isdisjoint(wait.awaited) and named.isdisjoint(wait.ranks)
    ):
        if len(parts) < _MAX_PARTS - 1:
            subject = ranks_text(wait.ranks) if parts else f"{_subject(wait.ranks, 'waits')} for {them}"
            parts.append(f"{subject} in {wait.call}")
            named.update(wait.ranks)
    if not parts:
        return _listed(_positions(graph, sorted(graph.waiting)))
    if rest := sorted(graph.behind(suspects).keys() - named - odd):
        parts.append(f"and {_subject(rest, 'waits')} behind them")
    return ", ".join(parts)


def _at_work(graph: WaitForGraph, working: Sequence[int], waited: float | None) -> str:
    others = sorted(
        graph.waiting or {rank for rank, facts in graph.facts.items() if facts.stack} - {*working}
    )
    known = [graph.facts[rank].still for rank in others if graph.facts[rank].still < math.inf]
    have, them = "has" if len(others) == 1 else "have", "it" if len(working) == 1 else "them"
    how_long = duration(waited or max(known, default=LONG_WAIT))
    call = f" in {graph.waits[0].call}" if len(graph.waits) == 1 else ""
    waiting = f"{ranks_text(others)} {have} waited for {them}{call} for {how_long}"
    return f"{_listed(_positions(graph, working))}; {waiting}"


def _mismatched(conclusion: Conclusion) -> Iterator[str]:
    graph = conclusion.graph
    if not conclusion.waits:
        yield from _positions(graph, conclusion.ranks)
        return
    grouped: dict[Call, list[int]] = defaultdict(list)
    for rank in conclusion.ranks:
        grouped[graph.entered[conclusion.waits[0].call.group][rank]].append(rank)
    is_by_size = len({entered.operation for entered in grouped}) == 1
    for call, ranks in sorted(grouped.items(), key=lambda pair: len(pair[1])):
        opening = f"{_subject(ranks, 'waits')} in" if call.state == "open" else f"{ranks_text(ranks)} called"
        yield f"{opening} {call} with size {call.size}" if is_by_size else f"{opening} {call}"


def _positions(graph: WaitForGraph, ranks: Iterable[int], with_lag: bool = False) -> list[str]:
    grouped = defaultdict(list)
    for rank in ranks:
        grouped[_doing(graph, rank, False)].append(rank)
    sentences = []
    for group in sorted(grouped.values(), key=len):
        lag = _lag(graph, group[0]) if with_lag else ""
        sentences.append(f"{ranks_text(group)} {_doing(graph, group[0], len(group) > 1)}{lag}")
    return sentences


def _doing(graph: WaitForGraph, rank: int, is_plural: bool) -> str:
    facts, calls = graph.facts[rank], graph.open[rank]
    be, wait = ("are", "wait") if is_plural else ("is", "waits")
    where, own = place(facts.stack), own_frame(facts.stack)
    caller = f", from {place([own])}" if own else ""
    if facts.absence and not (facts.stack or calls):
        return facts.absence.replace("is ", f"{be} ")
    if facts.is_working and rank not in graph.waiting and graph.long:
        what = f"{be} at work in {place([own]) if own else where}"
    elif facts.waits_outside and not calls:
        what = f"{wait} for {facts.waits_outside}{caller}"
    elif not facts.still:
        what = f"{be} moving, now in {where or 'no Python code'}"
        if facts.is_busy and not facts.is_working and rank in graph.awaited:
            what += ", but only in that one place"
    elif calls:
        what = f"{wait} in {calls[0]}{caller}"
    elif waits_for_worker(facts.stack):
        stuck = "".join(
            f", and worker {worker.pid} is in {place(worker.stack)}" for worker in facts.workers[:1]
        )
        what = f"{wait} for a DataLoader worker{caller}{stuck}"
    elif where:
        what = f"{wait if facts.is_blocked else 'hung at exit' if is_at_exit(facts.stack) else be} in {where}"
    else:
        what = "timed out" if facts.is_blocked else f"{be} in no collective"
    return f"raised {facts.exception}, and now {what}" if facts.exception else what


def _lag(graph: WaitForGraph, rank: int) -> str:
    """Says how many collectives a rank is behind, if just one collective waits for it.

    Numbers of two groups do not compare.
    """
    calls = [wait.call for wait in graph.waits if rank in wait.awaited][:2]
    own = graph.entered[calls[0].group].get(rank) if len(calls) == 1 else None
    if (
        graph.facts[rank].workers
        or not (own and own.number and calls[0].number)
        or own.group.is_pair
        or own.group is START
    ):
        return ""
    lag = calls[0].number - own.number
    return ", one collective behind" if lag == 1 else f", {lag} collectives behind"


def _without_facts(graph: WaitForGraph) -> list[int]:
    return sorted(rank for rank in graph.missing if rank not in graph.facts)


def _trail(stack: Sequence[Frame]) -> str:
    """A stack in short: its innermost frame, and those of the program's own code."""
    shown = [frame for at, frame in enumerate(stack) if not at or own_frame([frame])]
    return ", from ".join(filter(None, (place([frame]) for frame in shown[:12])))


def _stack_data(stack: Sequence[Frame]) -> list[dict[str, Any]]:
    return [{"file": file, "line": int(line), "function": name} for file, line, name in stack]
