"""Puts one error into words, with the lines that prove it."""

from __future__ import annotations

from .._logs.record import Kind
from .._profile.selectors import format_ranks
from .._waits.frames import own_frame
from .clues import Clue, exception_lines
from .findings import Finding, Strength
from .frames import frames
from .run_state import RunState
from .signatures import EXCEPTION, SIGNATURES, WORKERS_SIGNAL, Role
from .traits import fold

NEAR = 10
"""Two clues are close together if no more lines of work lie between them."""
_ORDER = {it.name: index for index, it in enumerate(SIGNATURES)}


def explain(
    state: RunState, clue: Clue, ranks: list[int], strength: Strength, proves_failure: bool = True
) -> Finding:
    best = most_specific(state, clue)
    signature, message = best.signature or EXCEPTION, _message(clue)
    if signature.role is Role.SYMPTOM:
        ranks = []  # the rank that notices a broken link need not be at its broken end
    if best is not clue and best.line not in message:
        message = f"{best.line} ({message})" if clue.signature and clue.signature.says_little else message
    frame = own_frame(frames((best if signature is WORKERS_SIGNAL else clue).record))
    raised, exited = exception_lines(clue.record), state.exit_of(ranks[0]) if ranks else None
    where = [f'File "{frame[0]}", line {frame[1]}, in {frame[2]}'] if frame else []
    lines = [
        *[best.line] * (best is not clue),
        *raised[:1],
        *where,
        *raised[-2:],
        clue.line,
        *_further_lines(clue),
    ]
    if signature is EXCEPTION and (earlier := _caught_before(state, clue)):
        lines += [f"before it: {earlier.record['message']}", *_further_lines(earlier)]
    is_alike = _fail_alike(state, clue, ranks)
    return Finding(
        strength=strength,
        cause=signature.cause,
        summary=f"{_opening(state, ranks, is_alike)}: {message.rstrip('.')}.",
        message=message,
        advice=signature.advice if frame or signature is not EXCEPTION else "",
        ranks=ranks,
        is_alike=is_alike,
        evidence=lines,
        record=clue.record,
        host=clue.record["host"] or best.record["host"] or (exited.found.get("host") if exited else None),
        time=clue.time,
        is_bug=signature.is_bug,
        proves_failure=proves_failure,
    )


def most_specific(state: RunState, clue: Clue) -> Clue:
    """The clue itself, unless it is vague and a line close by says more."""
    if clue.signature and not clue.signature.is_vague:
        return clue
    if clue.cause == "worker-died":
        dumps = (it for it in state.clues if it.signature is WORKERS_SIGNAL and it.rank in (clue.rank, None))
        if dump := next(dumps, None):
            return dump

    def may_explain(other: Clue) -> bool:
        is_near = other.source == clue.source and abs(other.work - clue.work) <= NEAR
        is_its_own = other.rank in (None, clue.rank) or clue.rank is None
        is_link = other.name in _LINKS and (clue.role is Role.SYMPTOM or clue.cause == "network")
        is_cause = other.role is Role.CAUSE and clue.role is not Role.SYMPTOM
        return is_near and is_its_own and (is_link or is_cause)

    return min([clue, *filter(may_explain, state.clues)], key=lambda it: _ORDER.get(it.name, len(_ORDER)))


_LINKS = {
    it.name
    for it in SIGNATURES
    if it.role is Role.SYMPTOM and it.cause == "network" and not it.is_vague and not it.in_distributed
}


def _message(clue: Clue) -> str:
    """The words that say most come first, since the report's first line is cut."""
    message, raised = str(clue.record["message"]).partition("\n")[0], exception_lines(clue.record)
    if last := _last_error(clue):
        return f"NCCL: {last} ({message})"
    if raised and raised[-1].partition(": ")[2][:40] not in message and not raised[-1].startswith("None:"):
        return f"{message.rstrip(': ')} {raised[-1]}"  # a worker's exception, inside the one that reports it
    if clue.signature is not EXCEPTION and clue.line not in message and message not in clue.line:
        return f"{message.rstrip('.')}: {clue.line}"
    return message


def _opening(state: RunState, ranks: list[int], is_alike: bool) -> str:
    if is_alike:
        return (
            f"All {len(ranks)} ranks failed alike"
            if len(ranks) == state.world_size
            else f"Ranks {format_ranks(ranks)} failed alike"
        )
    return f"Rank {ranks[0]} failed first" if ranks else "The job failed"


def _fail_alike(state: RunState, clue: Clue, ranks: list[int]) -> bool:
    """Whether most of the job has the same error, so that being the first with it means nothing."""
    if not state.are_most(ranks):
        return False
    clues = (
        own.clue or own.last_error or clue if (own := state.outcomes.get(rank)) else clue for rank in ranks
    )
    return len({fold(it.record["message"]) for it in clues}) == 1


def _caught_before(state: RunState, clue: Clue) -> Clue | None:
    """Another exception just before, which a worker or a library printed. It is often the reason."""
    earlier = (
        it
        for it in reversed(state.with_role(Role.CAUSE, fatal=False))
        if it.precedes(clue)
        and clue.work - it.work <= NEAR
        and it.record["message"] != clue.record["message"]
    )
    return next((it for it in earlier if it.kind is Kind.TRACEBACK), None)


def _lines_of_message(clue: Clue) -> list[str]:
    exception = clue.record.get("exception")
    text = str(
        exception.get("message", "") if isinstance(exception, dict) else clue.record.get("stack") or ""
    )
    skipped = ("frame #", "  File", "    ", "Original", "  what()", "Exception raised")
    lines = text.splitlines()[1:] if clue.kind is not Kind.STACK else []
    return [it.rstrip() for it in lines if it.strip() and not it.startswith(skipped)]


def _last_error(clue: Clue) -> str | None:
    lines = _lines_of_message(clue)
    return next(iter(lines[lines.index("Last error:") + 1 :]), None) if "Last error:" in lines else None


def _further_lines(clue: Clue) -> list[str]:
    """An exception's message may go on, as NCCL's does with its last error."""
    return [last] if (last := _last_error(clue)) else _lines_of_message(clue)[:1]
