"""The report, as the plain data that `report --json` prints."""

import json
import re
from collections import Counter, defaultdict
from typing import Any

from ..._common.parsed_record import detail, event_of, frames, level_number
from ..._common.ranks import format_ranks
from ..._common.stack_frames import place
from ..._common.times import seconds_of
from ..diagnosis.attempts import Attempt
from ..diagnosis.diagnose import Diagnosis
from ..diagnosis.endings import How, Witness, ranks_of
from ..diagnosis.retry import next_step
from ..diagnosis.root_cause import Failure, Rule
from ..diagnosis.scan import Scan
from . import hang_text
from .failure_text import FailureText, describe_failure
from .noise import noise
from .non_finite import earliest
from .shortening import says, shorten
from .statistics import ProblemKey, Statistics
from .summary import main_sentence, progress_of, remarks, silent_for, straggler_sentence

Report = dict[str, Any]

_MAX_EVIDENCE, _LONGEST_EVIDENCE = 7, 600
_STATES = {
    How.CRASHED: "failed",
    How.ABORTED: "aborted",
    How.KILLED: "killed",
    How.EXITED: "exited",
    How.LOST_PEER: "lost a peer or timed out",
    How.STOPPED: "terminated",
    How.VANISHED: "vanished",
    How.RUNNING: "running",
    How.UNKNOWN: "last seen",
}


def report_data(scan: Scan, statistics: Statistics, diagnoses: list[Diagnosis]) -> Report:
    """The whole report. It covers the last attempt, and lists the earlier ones."""
    diagnosis = diagnoses[-1]
    attempt, failure, hang = diagnosis.attempt, diagnosis.failure, diagnosis.hang
    start = next((event_of(process.start) for process in attempt.ranks.values() if process.start), {})
    suspects = sorted(failure.suspects) if failure else []
    hosts = {process.host for process in attempt.processes if process.rank is not None or not start}
    hosts |= {evidence.found.get("host") for evidence in attempt.evidence if not start}
    first = earliest(values.first for values in map(statistics.non_finite.get, attempt.processes) if values)
    attempts = [
        {
            "attempt": number,
            "status": earlier.status.value,
            **_span(earlier.attempt),
            "first_failure": _first_failure(earlier),
        }
        for number, earlier in enumerate(diagnoses)
    ]
    return {
        **overview(scan, statistics, diagnoses),
        "profile": start.get("profile"),
        "launcher": start.get("launcher"),
        "run": start.get("run"),
        "command": start.get("command") or next((end.command for end in attempt.commands), None),
        **{key: start.get(key) for key in ("cwd", "user", "job_id")},
        "hosts": sorted(filter(None, hosts)),
        "records": scan.records,
        "silent_for": silent_for(diagnosis),
        "attempts": attempts,
        "never_started_ranks": sorted(ranks_of(diagnosis.endings.of_ranks(How.NEVER_STARTED))),
        "vanished_ranks": _vanished(diagnosis),
        "suspect_ranks": suspects,
        "slow_ranks": diagnosis.stragglers.slow_ranks,
        "pace": straggler_sentence(diagnosis.stragglers) or None,
        "first_failure": attempts[-1]["first_failure"],
        "progress": progress_of(diagnosis) if failure else None,
        "first_non_finite": first and {"rank": first.rank, "step": first.step, "time": first.time},
        "next": next_step(diagnoses)._asdict(),
        "consequences": _consequences(diagnosis),
        "waits": hang_text.waits(hang.conclusion) if hang and (failure or not hang.is_fault) else [],
        "positions": _positions(diagnosis, set(suspects)),
        "problems": _problems(attempt, statistics),
        "noise": noise(scan, statistics, start.get("profile"), failure is not None),
    }


def overview(scan: Scan, statistics: Statistics, diagnoses: list[Diagnosis]) -> Report:
    diagnosis, more = diagnoses[-1], remarks(diagnoses, statistics, scan.has_gaps)
    return {
        "status": diagnosis.status.value,
        "summary": " ".join([main_sentence(diagnosis), *more]),
        "remarks": more,
        "world_size": diagnosis.attempt.world_size,
        **_span(diagnosis.attempt),
    }


def _span(attempt: Attempt) -> Report:
    has_starts = any(process.start for process in attempt.ranks.values())
    processes = attempt.ranks.values() if has_starts else attempt.processes
    first = min((process.first for process in processes if process.first), default="")
    took = round(seconds_of(attempt.last) - seconds_of(first), 3) if first else None
    return {"started": first or None, "ended": attempt.last or None, "duration": took}


def _vanished(diagnosis: Diagnosis) -> list[int]:
    """The ranks whose files just end, whether or not something says that they were killed."""
    attempt, gone = diagnosis.attempt, ranks_of(diagnosis.endings.of_ranks(How.VANISHED, How.KILLED))
    filed = (rank for rank in gone if attempt.has_files and rank in attempt.ranks)
    return sorted(rank for rank in filed if attempt.ranks[rank].start and not attempt.ranks[rank].end)


def _first_failure(diagnosis: Diagnosis) -> Report | None:
    failure = diagnosis.failure
    if failure is None:
        return None
    text, rank = describe_failure(diagnosis, failure), next(iter(failure.suspects), None)
    suspect = diagnosis.endings.by_rank.get(-1 if rank is None else rank)
    exits = (ending for ending in diagnosis.endings.of_ranks(How.EXITED, How.KILLED) if ending.rank == rank)
    endings = list(filter(None, [suspect, failure.ending, *exits]))
    has_last_record = text.record and suspect and text.kind in ("vanished", "exited")
    return {
        "rank": rank,
        "host": _host(diagnosis, failure),
        "time": text.time,
        "message": text.message,
        "kind": text.kind,
        "cause": failure.cause.label,
        "exit_code": next(
            (ending.code for ending in endings if ending.code and ending.how is not How.STOPPED), None
        ),
        "evidence": _evidence(text),
        "advice": _advice(text.advice, diagnosis.attempt),
        "alike": failure.is_widespread,
        "traceback": (text.record and detail(text.record)) or None,
        "last_record": text.record["message"] if text.record and has_last_record else None,
    }


def _host(diagnosis: Diagnosis, failure: Failure) -> str | None:
    """The first suspect's host, or else where the failure was.

    A host that only suffered from it is not named.
    """
    ending = failure.ending
    if failure.suspects:
        rank = failure.suspects[0]
        own, process = diagnosis.endings.by_rank.get(rank), diagnosis.attempt.ranks.get(rank)
        if host := (own.host if own else None) or (process.host if process else None):
            return host
    if ending is None or ending.how in (How.STOPPED, How.LOST_PEER, How.ABORTED):
        return None
    if ending.rank is not None and failure.rule is Rule.UNEXPLAINED:
        return None
    return ending.host or (failure.main_error.record["host"] if failure.main_error else None)


def _advice(advice: str, attempt: Attempt) -> str:
    """The advice, without the sentences that suggest a profile whose evidence the run has already."""
    known = ["DISTLOG_PROFILE=cluster "] if attempt.has_files else []
    if any(process.live for process in attempt.ranks.values()):
        known.append("DISTLOG_PROFILE=live ")
    return " ".join(
        sentence for sentence in re.split(r"(?<=\.) ", advice) if not any(name in sentence for name in known)
    )


def _evidence(text: FailureText) -> list[str]:
    """The failure's own lines, without those that another of them has in full."""
    lines = [" ".join(line.split()) for line in text.evidence if any(map(str.isalnum, line))]
    kept: list[str] = []
    for line in lines or [text.message]:
        if not any(says(earlier, line) for earlier in kept):
            kept = [*(earlier for earlier in kept if not says(line, earlier)), line]
    return [shorten(line, _LONGEST_EVIDENCE) for line in kept[:_MAX_EVIDENCE]]


def _consequences(diagnosis: Diagnosis) -> Report | None:
    waited = [
        ending
        for ending in diagnosis.endings.of_ranks(How.LOST_PEER)
        if ending.rank is not None and ending.reason
    ]
    if not waited:
        return None
    first = waited[0].evidence[0]
    return {
        "ranks": format_ranks(ranks_of(waited)),
        "time": first.place.time or None,
        "message": first.message,
    }


def _positions(diagnosis: Diagnosis, suspects: set[int]) -> list[Report]:
    """Ranks by how they ended, their last stack and their last step. The odd ones come first."""
    groups, snapshots = defaultdict(list), diagnosis.hang.snapshots if diagnosis.hang else {}
    for rank, process in diagnosis.attempt.ranks.items():
        ending = diagnosis.endings.by_rank[rank]
        if ending.how is How.NEVER_STARTED:
            continue
        has_last_stack = ending.witness is not Witness.SILENCE and ending.how is not How.EXITED
        records = ending.record if has_last_stack else None, snapshots.get(rank)
        where = next(filter(None, (place(frames(record)) for record in records if record)), "")
        how = How.EXITED if ending.how is How.STOPPED and ending.code == 0 else ending.how
        groups[how, where, json.dumps(process.step)].append(rank)
    ordered = sorted(groups.items(), key=lambda item: (suspects.isdisjoint(item[1]), len(item[1])))
    return [
        {
            "ranks": format_ranks(ranks),
            "count": len(ranks),
            "state": _STATES[how],
            "step": json.loads(step),
            "where": where or None,
        }
        for (how, where, step), ranks in ordered
    ]


def _problems(attempt: Attempt, statistics: Statistics) -> list[Report]:
    counts: Counter[ProblemKey] = Counter()
    ranks = defaultdict(list)
    for process in attempt.processes:
        own = statistics.problems.get(process, Counter())
        counts.update(own)
        for problem in own if process.rank is not None else ():
            ranks[problem].append(process.rank or 0)
    ordered = sorted(counts, key=lambda problem: (counts[problem], -level_number(problem[0]), problem))
    return [
        {
            "level": problem[0],
            "logger": problem[1],
            "message": statistics.examples.get(problem, problem[2]),
            "count": counts[problem],
            "ranks": format_ranks(ranks[problem]),
        }
        for problem in ordered[:1000]
    ]
