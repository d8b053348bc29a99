"""The report, as the plain data that `report --json` prints."""

import json
import re
from collections import Counter, defaultdict
from typing import Any

from .._lines.record import detail, event_of, level_number
from .._lines.times import seconds_of
from .._profile.selectors import format_ranks
from .._reader.diagnosis.attempts import Attempt
from .._reader.diagnosis.findings import Finding
from .._reader.diagnosis.frames import frames
from .._reader.diagnosis.index import RunIndex
from .._reader.diagnosis.next_step import next_step
from .._reader.diagnosis.non_finite import earliest
from .._reader.diagnosis.process_log import Topic
from .._reader.diagnosis.run_state import RunState
from .._reader.diagnosis.signatures import Role
from .._reader.diagnosis.verdict import Verdict
from .._waits.frames import place
from .cutting import shorten
from .noise import noise
from .summary import main_sentence, remarks, silent_for

Report = dict[str, Any]

_MOST_EVIDENCE, _LONGEST_EVIDENCE = 7, 600
_STATES = {
    "failed": "failed",
    "followed": "lost a peer or timed out",
    "terminated": "terminated",
    "exited": "exited",
    "vanished": "vanished",
    "running": "running",
    "unknown": "last seen",
}


def report_data(run: RunIndex, verdicts: list[Verdict]) -> Report:
    """Covers the last attempt, and lists the earlier ones."""
    verdict = verdicts[-1]
    state, failure = verdict.state, verdict.failure
    attempt = state.attempt
    start = next((event_of(process.start) for process in attempt.ranks.values() if process.start), {})
    suspects = sorted(failure.ranks) if failure else []
    hosts = {process.host for process in attempt.processes if process.rank is not None or not start}
    hosts |= {clue.found.get("host") for clue in state.clues if not start}
    first = earliest(process.non_finite.first for process in attempt.processes)
    command = next((end.command for end in attempt.commands), None)
    return {
        **overview(run, verdicts),
        "profile": start.get("profile"),
        "launcher": start.get("launcher"),
        "run": start.get("run"),
        "command": start.get("command") or command,
        **{key: start.get(key) for key in ("cwd", "user", "job_id")},
        "hosts": sorted(filter(None, hosts)),
        "records": run.records,
        "silent_for": silent_for(state),
        "attempts": [
            {
                "attempt": number,
                "status": _status(each),
                **_span(each.state.attempt),
                "first_failure": _first_failure(each),
            }
            for number, each in enumerate(verdicts)
        ],
        "never_started_ranks": state.never_started,
        "vanished_ranks": sorted(state.ranks("vanished")),
        "suspect_ranks": suspects,
        "slow_ranks": verdict.pace.slow_ranks,
        "pace": verdict.pace.sentence or None,
        "first_failure": _first_failure(verdict),
        "first_non_finite": first and {"rank": first.rank, "step": first.step, "time": first.time},
        "next": next_step(verdicts)._asdict(),
        "consequences": _consequences(state),
        "waits": verdict.waits,
        "positions": _positions(state, set(suspects)),
        "problems": _problems(attempt, run),
        "noise": noise(run, start.get("profile"), failure is not None),
    }


def overview(run: RunIndex, verdicts: list[Verdict]) -> Report:
    verdict, more = verdicts[-1], remarks(verdicts, run.has_gaps)
    return {
        "status": _status(verdict),
        "summary": " ".join([main_sentence(verdict), *more]),
        "remarks": more,
        "world_size": verdict.state.world_size,
        **_span(verdict.state.attempt),
    }


def _status(verdict: Verdict) -> str:
    if verdict.failure:
        return "stalled" if verdict.is_stalled else "failed"
    state = verdict.state
    if state.ranks("running"):
        return "running"
    return "finished" if state.ranks("exited") and not state.unknown_codes else "no failure seen"


def _span(attempt: Attempt) -> Report:
    processes = (
        attempt.ranks.values()
        if any(process.start for process in attempt.ranks.values())
        else attempt.processes
    )
    first = min((process.first for process in processes if process.first), default="")
    took = round(seconds_of(attempt.last) - seconds_of(first), 3) if first else None
    return {"started": first or None, "ended": attempt.last or None, "duration": took}


def _first_failure(verdict: Verdict) -> Report | None:
    state, failure = verdict.state, verdict.failure
    if failure is None:
        return None
    rank, record = failure.ranks[0] if failure.ranks else None, failure.record
    process, exited = state.attempt.ranks.get(-1 if rank is None else rank), state.exit_of(rank)
    codes = failure.exit_code, exited and exited.code, process and process.exit_code
    hosts = process and process.start and process.host, failure.host, exited and exited.found.get("host")
    has_last_record = record and process and failure.kind in ("vanished", "exited")
    return {
        "rank": rank,
        "host": next(filter(None, [*hosts, process and process.host]), None),
        "time": failure.time or None,
        "message": failure.message,
        "kind": failure.kind,
        "cause": failure.cause,
        "exit_code": next(filter(None, codes), None),
        "evidence": _evidence(failure, state),
        "advice": _advice(failure.advice, state),
        "alike": failure.is_alike,
        "traceback": (record and detail(record)) or None,
        "last_record": record["message"] if record and has_last_record else None,
    }


def _advice(advice: str, state: RunState) -> str:
    """Without the sentences that suggest a profile whose evidence the run has already."""
    is_live = any(process.live for process in state.attempt.ranks.values())
    known = ["DISTLOG_PROFILE=cluster"] if state.has_files else []
    if is_live:
        known.append("DISTLOG_PROFILE=live")
    return " ".join(
        sentence for sentence in re.split(r"(?<=\.) ", advice) if not any(name in sentence for name in known)
    )


def _evidence(failure: Finding, state: RunState) -> list[str]:
    """The finding's own lines, and then what the others said of it, which is often what the user saw."""
    lines = [" ".join(line.split()) for line in failure.evidence if any(map(str.isalnum, line))] or [
        failure.message
    ]
    lines = list(dict.fromkeys(lines))[:_MOST_EVIDENCE]
    symptoms = [" ".join(clue.line.split()) for clue in state.with_role(Role.SYMPTOM)]
    if symptoms and not set(symptoms) & set(lines):
        lines.append(f"also: {symptoms[0]}")
    return [shorten(line, _LONGEST_EVIDENCE) for line in lines]


def _consequences(state: RunState) -> Report | None:
    ranks = state.ranks("followed")
    first = state.outcomes[ranks[0]].record if ranks else None
    return first and {"ranks": format_ranks(ranks), "time": first["time"], "message": first["message"]}


def _positions(state: RunState, suspects: set[int]) -> list[Report]:
    """Ranks by how they ended, their last stack and their last step. The odd ones come first."""
    groups, snapshots = defaultdict(list), state.snapshots()
    for rank, outcome in state.outcomes.items():
        record = outcome.clue.record if outcome.clue else snapshots.get(rank)
        where = place(frames(record)) if record else ""
        groups[outcome.state, where, json.dumps(state.attempt.ranks[rank].step)].append(rank)
    ordered = sorted(groups.items(), key=lambda item: (suspects.isdisjoint(item[1]), len(item[1])))
    return [
        {
            "ranks": format_ranks(ranks),
            "count": len(ranks),
            "state": _STATES[kind],
            "step": json.loads(step),
            "where": where or None,
        }
        for (kind, where, step), ranks in ordered
    ]


def _problems(attempt: Attempt, run: RunIndex) -> list[Report]:
    counts: Counter[Topic] = Counter()
    ranks = defaultdict(list)
    for process in attempt.processes:
        counts.update(process.topics)
        if process.rank is not None:
            for topic in process.topics:
                ranks[topic].append(process.rank)
    ordered = sorted(counts, key=lambda topic: (counts[topic], -level_number(topic[0]), topic))
    return [
        {
            "level": topic[0],
            "logger": topic[1],
            "message": run.lines.examples.get(topic, topic[2]),
            "count": counts[topic],
            "ranks": format_ranks(ranks[topic]),
        }
        for topic in ordered[:1000]
    ]
