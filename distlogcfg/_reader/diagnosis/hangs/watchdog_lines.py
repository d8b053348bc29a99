"""What the lines about a timeout say of each rank's wait."""

import re
from collections import defaultdict

from ...._common.collectives import Call, Group, encode_members
from ...._common.parsed_record import Kind
from ..causes import Cause
from ..endings import SIGABRT, Endings, How
from ..match import Evidence
from ..signatures import Role
from .facts import Facts

_WORK = re.compile(
    r"(?:\[Rank (?P<member>\d{1,9})\] )?Watchdog caught collective operation timeout: "
    r"WorkNCCL\(SeqNum=(?P<number>\d{1,18}), OpType=(?P<operation>\w+)(?:, NumelIn=(?P<size>\d+))?"
)
_GROUP = re.compile(
    r"\[PG ID \d+ PG GUID (?P<name>[^\s(]+)(?:\((?P<description>[^)]*)\))? Rank"
    r"|\[PG (?:ID )?(?P<default>0) |\[TC\]\[rank=\d+\]\[name=(?P<nccl2>[^\]]+)\]"
)
"""Finds a group's name. Any other number after `PG` is the process's own, and means nothing to another."""
_SIGNAL = re.compile(r"(?:dump|timeout) signal(?:.*? from +rank (?P<peer>\d{1,9}))?")
_COUNTERS = re.compile(r"enqueued (?:NCCL )?work: (-?\d{1,18}), last completed (?:NCCL )?work: (-?\d{1,18})")
_DEFAULT, _UNNAMED = Group("0", "nccl"), Group("", "nccl")
_MAY_BE_MESSAGES = ("SEND", "RECV", "COALESCED")
"""Their `SeqNum` counts one rank's messages to all its peers."""
_WAITED = Facts(recorded="some", is_blocked=True)


def timeouts(endings: Endings) -> list[Evidence]:
    """The lines that say that a collective timed out, the most informative first.

    A watchdog announces a network error in the same words. So those words alone do not count if some rank met
    one.
    """
    waiting = endings.of_ranks(How.LOST_PEER)
    symptoms = [line for ending in waiting for line in ending.evidence if line.role is Role.SYMPTOM]
    found = [line for line in symptoms if line.cause is Cause.COLLECTIVE_TIMEOUT]
    is_only_announced = all(line.signature.only_announces for line in found)
    if is_only_announced and any(line.cause is Cause.NETWORK for line in symptoms):
        return []
    return sorted(found, key=lambda each: (each.signature.only_announces, each.kind is not Kind.C10))


def facts_in_lines(endings: Endings) -> dict[int, Facts]:
    ranked = [evidence for evidence in timeouts(endings) if evidence.rank is not None]
    lines: dict[int, list[str]] = defaultdict(list)
    for evidence in ranked:
        lines[evidence.rank or 0].append(evidence.line)
    works = {
        rank: match
        for rank, of_rank in lines.items()
        if (match := next(filter(None, map(_WORK.search, of_rank)), None))
    }
    unnamed = _DEFAULT if _are_in_default_group(works) else _UNNAMED
    facts = {rank: _of_rank(of_rank, works.get(rank), unnamed) for rank, of_rank in lines.items()}
    for evidence in ranked:
        if (signal := _SIGNAL.search(evidence.line)) and signal["peer"]:
            peer = int(signal["peer"])
            facts[peer] = facts.get(peer, _WAITED)._replace(is_blocked=True)
        if evidence.absent:
            facts = {**dict.fromkeys(evidence.absent, Facts(recorded="all")), **facts, **_barrier(evidence)}
    for ending in endings.of_ranks(How.LOST_PEER) if facts else ():
        if ending.code == SIGABRT and ending.rank is not None:
            facts.setdefault(ending.rank, _WAITED)
    return facts


def _are_in_default_group(works: dict[int, re.Match[str]]) -> bool:
    """Whether lines that name no group are about the default one.

    Only there is a member's number also its rank.
    """
    is_widespread = len({work["number"] for work in works.values()}) == 1
    return (
        is_widespread and len(works) > 1 and all(work["member"] == str(rank) for rank, work in works.items())
    )


def _of_rank(lines: list[str], work: re.Match[str] | None, unnamed: Group) -> Facts:
    own = [line for line in lines if not _SIGNAL.search(line)]
    group = next(filter(None, map(_group_of, own)), unnamed)
    if work:
        size = work["size"] if work["operation"] in ("ALLREDUCE", "BROADCAST") else None
        group = _UNNAMED if work["operation"].startswith(_MAY_BE_MESSAGES) else group
        return _WAITED._replace(calls=(Call(group, int(work["number"]), work["operation"], size=size or ""),))
    if own:
        return _WAITED._replace(calls=(Call(group, None),) if group is not unnamed else ())
    # It was told of another's timeout. Its counters are the default group's, wherever that timeout was.
    if not (counters := next(filter(None, map(_COUNTERS.search, lines)), None)):
        return Facts(recorded="some", absence="reported no timeout")
    enqueued, completed = (max(int(number), 0) for number in counters.groups())
    if enqueued == completed:
        return Facts((Call(_DEFAULT, enqueued, state="done"),), "some", absence="reported no timeout")
    return Facts((Call(_DEFAULT, min(enqueued, completed + 1)),), "some")


def _group_of(line: str) -> Group | None:
    if not (match := _GROUP.search(line)):
        return None
    name = match["name"] or match["default"] or match["nccl2"]
    return _DEFAULT if name == "0" else Group(name, "nccl", match["description"] or "")


def _barrier(evidence: Evidence) -> dict[int, Facts]:
    """The facts of a rank whose `monitored_barrier` named the ranks that did not come."""
    rank = evidence.rank or 0
    group = Group("0", "monitor", members=encode_members([rank, *evidence.absent]))
    return {rank: _WAITED._replace(calls=(Call(group, 1, "monitored_barrier"),))}
