"""Ranks that never started, vanished or left, as their own files show."""

import re
from collections.abc import Iterator
from itertools import islice

from ...._lines.record import Record, event_of
from ...._lines.times import duration, seconds_of
from ...._profile.selectors import format_ranks
from ...._records.endings import how
from ...._waits.calls import MAX_WORLD
from ...._waits.frames import is_in_collective
from ..findings import Finding, Strength, who
from ..frames import frames
from ..process_log import ASKED_FOR, ProcessLog
from ..run_state import RunState
from ..signatures import Role

UNDECIDED = "The evidence does not decide which rank is to blame."
_JUST_BEFORE = 1.0
"""Seconds before an exit within which a rank's last line may be the reason for it."""
_JOINED = re.compile(
    r"world_size=(?P<size>\d{1,7}), worker_count=(?P<came>\d+)"
    r"|(?P<came_>\d+)/(?P<size_>\d{1,7}) clients joined"
)


def never_started(state: RunState) -> Iterator[Finding]:
    ranks, evidence = (
        state.never_started,
        f"no file for rank {format_ranks(state.never_started)} of {state.world_size}",
    )
    if not state.has_files:
        ranks, evidence = _never_joined(state)
    if ranks:
        yield Finding(
            strength=Strength.NEVER_STARTED,
            cause="never-started",
            summary=f"{who(ranks)} never started.",
            message="never started",
            advice="Look at the launcher's output on that node."
            + (" If it logs to a local disk, collect its files." if state.has_files else ""),
            ranks=ranks,
            evidence=[evidence],
            kind="never started",
            proves_failure=not state.ranks("running"),
        )


def _never_joined(state: RunState) -> tuple[list[int], str]:
    """On a console silence proves nothing, unless as many ranks say that they came as were counted."""
    said = [(clue, found) for clue in state.with_role(Role.SYMPTOM) if (found := _JOINED.search(clue.line))]
    came = {clue.rank for clue, _ in said if clue.rank is not None}
    for clue, found in said[:1]:
        if int(found["came"] or found["came_"]) == len(came):
            return [
                rank
                for rank in range(min(int(found["size"] or found["size_"]), MAX_WORLD))
                if rank not in came
            ], clue.line
    return [], ""


def _left_before_the_end(state: RunState) -> list[int]:
    """Ranks that exit after the first witness do so because they were asked to."""
    exited = [rank for rank in state.ranks("exited") if not state.attempt.ranks[rank].left_when_asked]
    witnesses = state.ranks("followed", "terminated")
    if not (witnesses and state.ranks("vanished")):
        return exited
    return [rank for rank in exited if state.attempt.ranks[rank].last <= state.outcomes[witnesses[0]].time]


def vanished(state: RunState) -> Iterator[Finding]:
    ranks = sorted(state.ranks("vanished"), key=lambda rank: state.attempt.ranks[rank].last)
    gone = set(ranks)
    named = [clue.rank for clue in state.own_exits if clue.rank is not None and clue.rank in gone]
    are_all_gone = len(ranks) == len(state.outcomes) and (len(ranks) > 1 or state.late)
    if not ranks or (not named and (are_all_gone or 0 < len(_left_before_the_end(state)) < len(ranks))):
        return
    ranks = list(dict.fromkeys(named or ranks))
    exited, record = state.exit_of(ranks[0]), state.outcomes[ranks[0]].record
    code = exited and exited.code
    guess = f"the launcher says {how(code)}" if code else "it was killed, or its node was lost"
    message = f"vanished with no exit record or error: {guess}"
    yield Finding(
        strength=Strength.KILLED if code and code < 0 else Strength.VANISHED,
        cause="vanished" if not code else "signal" if code < 0 else "exit",
        summary=f"{who(ranks)} {message}.",
        message=message,
        advice="Check the host's memory in dmesg or sacct, and whether the node is up.",
        ranks=ranks,
        evidence=[f"its last record: {record['message']}" if record else "", exited.line if exited else ""],
        record=record,
        time=state.attempt.ranks[ranks[0]].last,
        kind="vanished",
    )


def left_early(state: RunState) -> Iterator[Finding]:
    """Ranks that left with a failing code, or while the others waited for them."""
    left, at_work = _left_before_the_end(state), state.ranks("followed", "terminated", "vanished")
    told = {clue.rank: clue.code for clue in reversed(state.own_exits)}
    codes = {rank: code for rank in left if (code := state.outcomes[rank].code or told.get(rank))}
    # A rank that catches SIGTERM and exits does so after the first witness.
    noticed = min((state.outcomes[rank].time for rank in state.ranks("followed", "terminated")), default="~")
    ranks = [rank for rank in codes if state.outcomes[rank].time <= noticed] or list(codes)
    if ranks := ranks or (left if at_work and _are_missed(state, len(left) <= len(at_work)) else []):
        yield _left(state, ranks, codes.get(ranks[0]), bool(at_work))


def _are_missed(state: RunState, are_few: bool) -> bool:
    stacks = [frames(record) for rank in state.ranks("terminated") if (record := state.outcomes[rank].record)]
    return bool(state.ranks("followed")) or (are_few and (any(map(is_in_collective, stacks)) or not stacks))


def _left(state: RunState, ranks: list[int], code: int | None, has_left_others: bool) -> Finding:
    process = state.attempt.ranks[ranks[0]]
    reason = event_of(process.end or {}).get("reason")
    said = _said_just_before(process, state.outcomes[ranks[0]].time) if code else process.last_words
    last, place = reason or (said and said["message"]), _place_of_exit(process)
    message = "exited while other ranks were still at work" if has_left_others else "exited"
    if code:
        message += f", with {how(code)}" if has_left_others else f" with {how(code)}"
    message += f" at {place}" if place else ""
    message += f": {reason}" if reason else f", after: {last}" if code and last else ""
    is_alike = (
        len(ranks) == len(state.outcomes) > 1
        and len({outcome.code for outcome in state.outcomes.values()}) == 1
    )
    uneven = "Every rank must run the same collectives. Look for an early return, or uneven data."
    return Finding(
        strength=Strength.UNDECIDED if state.with_role(Role.OUTSIDE) and code in ASKED_FOR else Strength.LEFT,
        cause="exit",
        summary=f"{f'All {len(ranks)} ranks' if is_alike else who(ranks)} {message}.",
        message=message,
        advice=uneven
        if not code
        else "Look at that call of sys.exit."
        if place
        else "Its last lines should say why.",
        ranks=ranks,
        is_alike=is_alike,
        evidence=[
            f"it called sys.exit at {place}" if place else "",
            f"its last record: {last}" if last else "",
        ],
        record=said,
        time=process.last,
        kind="exited",
        exit_code=code,
    )


def _said_just_before(process: ProcessLog, ended: str) -> Record | None:
    """Its last line, if that may be why it exited. A Python warning is not the program's word."""
    said = process.last_words
    if said is None or said["logger"] == "py.warnings" or not said["time"] or ended == "~":
        return None
    return said if seconds_of(ended) - seconds_of(said["time"]) <= _JUST_BEFORE else None


def _place_of_exit(process: ProcessLog) -> str | None:
    """The file and the line of its call of `sys.exit`."""
    caller: str | None = (process.end or {}).get("caller")
    return None if not caller or caller.endswith(":0") else caller


def undecided(state: RunState) -> Iterator[Finding]:
    cause, advice = "vanished", "Look at the scheduler's record of the job, or give its console too."
    if state.late and state.ranks("vanished"):
        silence = duration(min(state.late.values()))
        message = f"no rank has had a heartbeat for {silence}, and none has an exit record"
        advice += " A job that is suspended looks the same."
    elif state.ranks("vanished"):
        message = "every rank stopped without a word, as when a whole job is killed or calls os._exit"
    elif state.ranks("terminated"):
        message = "the job was ended from outside, and its stacks cannot tell whether a rank held it up"
        cause, advice = "signal", "Give the job's console too, which may say who ended it."
        advice += " If it hung, DISTLOG_PROFILE=live records who waits for whom."
    else:
        return
    spoke = (
        (rank, process.last_words) for rank, process in state.attempt.ranks.items() if process.last_words
    )
    yield Finding(
        strength=Strength.UNDECIDED,
        cause=cause,
        summary=f"The run failed: {message}. {UNDECIDED}",
        message=message,
        advice=advice,
        evidence=[f"rank {rank} last said: {said['message']}" for rank, said in islice(spoke, 2)],
        time=state.attempt.last,
        kind="ended",
    )
