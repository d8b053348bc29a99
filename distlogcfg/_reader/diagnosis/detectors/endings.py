"""What schedulers and launchers say about how the job and its ranks ended."""

from collections.abc import Iterator
from itertools import takewhile

from ...._profile.selectors import format_ranks
from ...._records.endings import how
from ..clues import Clue
from ..findings import Finding, Strength, who
from ..process_log import ASKED_FOR
from ..run_state import RunState
from ..signatures import RECORDED_EXIT, SIGNATURES, Role
from ..traits import is_work

_KILLED = "The kernel sends SIGKILL when memory is short, and so may a scheduler. Look at dmesg or sacct."
_CRASHED = "Native code crashed. DISTLOG_PROFILE=cluster or PYTHONFAULTHANDLER=1 shows the Python stack."
_HUNG = (
    "It had shown no work for a long while before that, so look for a hang. DISTLOG_PROFILE=live finds one."
)
_BY_SIGNAL = {-9: _KILLED, **dict.fromkeys((-4, -6, -7, -8, -11), _CRASHED)}
_LONG_SILENCE = 1800
"""Seconds without work after which a job that reached its time limit may have hung."""


def from_outside(state: RunState) -> Iterator[Finding]:
    for signature in SIGNATURES:
        alike = [other for other in state.with_role(Role.OUTSIDE) if other.signature is signature]
        if not alike or _is_a_launchers_doing(state, alike[0]):
            continue
        clue, is_memory = alike[0], signature.cause == "host-oom"
        ranks = _killed(state, alike) if is_memory else []
        sentence = signature.sentence.format(
            scheduler="Slurm" if clue.record["logger"] == "slurm" else "The scheduler",
            job=f"job {clue.found['job']}" if "job" in clue.found else "the job",
            signal=how(clue.code or -15),
        )
        is_too_late = _came_too_late(state, clue)
        may_have_hung = signature.cause == "time-limit" and (
            is_too_late or clue.worked_on_for < -_LONG_SILENCE
        )
        if ranks:
            sentence += f" It was rank {ranks[0]}."
        elif not is_memory:
            sentence += " No rank is at fault."
        yield Finding(
            strength=Strength.ENDED if is_too_late else signature.strength,
            cause=signature.cause,
            summary=sentence,
            message=clue.line,
            advice=_HUNG if may_have_hung else signature.advice,
            ranks=ranks,
            evidence=[*(other.line for other in alike[:2]), *_what_ranks_said(state)],
            host=next((other.found["host"] for other in alike if "host" in other.found), None),
            time=clue.time,
            kind="ended",
        )


def _what_ranks_said(state: RunState) -> list[str]:
    """The first exception, if the ending explains it."""
    return [f"a rank said: {clue.record['message']}" for clue in state.with_role(Role.CAUSE)[:1]]


def _is_a_launchers_doing(state: RunState, clue: Clue) -> bool:
    """srun cancels the step, and launchers signal their ranks, once one process has failed."""
    if clue.signature.strength is not Strength.ENDED:
        return False
    return any(own.precedes(clue) for own in state.own_exits) or _is_an_abort(state, clue)


def _is_an_abort(state: RunState, clue: Clue) -> bool:
    """Whether a rank had its own step cancelled, as MPI_Abort does. That follows its error at once, leaves
    the batch job alone, and kills the tasks without the SIGTERM that scancel would send first."""
    cancellations = [other for other in state.with_role(Role.OUTSIDE) if other.cause == "cancelled"]
    is_of_step = clue.cause == "cancelled" and not any("*** JOB" in other.line for other in cancellations)
    was_killed = any(clue.precedes(own) and own.code == -9 for own in state.with_role(Role.EXIT))
    return is_of_step and was_killed and bool(clue.errors_before and _just_erred(clue))


def _just_erred(clue: Clue) -> bool:
    """Whether no line of work lies between its last unusual error and the line itself."""
    since = takewhile(lambda record: record is not clue.errors_before[-1], reversed(clue.lines_before))
    return not any(is_work(record["message"]) for record in since)


def _came_too_late(state: RunState, clue: Clue) -> bool:
    """A time limit or a preemption explains nothing if the job had hung by then."""
    if clue.signature.strength is not Strength.TIME_IS_UP:
        return False
    has_waited = any(other.position < clue.position for other in state.with_role(Role.SYMPTOM))
    return has_waited or bool(state.snapshots()) or state.had_fallen_silent()


def _killed(state: RunState, clues: list[Clue]) -> list[int]:
    killed = [*clues, *(other for other in state.own_exits if other.code == -9)]
    ranks = [clue.rank for clue in killed if clue.rank is not None]
    vanished = state.ranks("vanished")
    return list(dict.fromkeys(ranks or (vanished if len(vanished) < len(state.outcomes) else [])))


def _telling_exits(state: RunState) -> list[Clue]:
    """Those with a code come first. A launcher's "root cause" is only the first exit that it saw, so ranks
    that waited are passed over."""
    own = state.own_exits
    if any(clue.rank is not None for clue in state.with_role(Role.EXIT)):
        own = [clue for clue in own if clue.rank is not None or clue.signature.names_worker]
    return sorted(own, key=lambda clue: clue.code is None and not clue.signature.names_worker)


def launchers_word(state: RunState) -> Iterator[Finding]:
    own, exits = _telling_exits(state), state.with_role(Role.EXIT)
    clue = next(iter(own or exits), None)
    if clue is None:
        return
    code, strength = clue.code, _strength_of(state, clue, clue in own)
    ranks = list(dict.fromkeys(clue.rank for clue in own if clue.rank is not None and clue.code == code))
    if strength is Strength.KILLED and state.has_files and set(ranks) & set(state.ranks("vanished")):
        return  # its own file says more, and that finding quotes the launcher
    error = _first_error(clue, ranks)
    message = f"ended with {how(code)}, says the launcher" if code else f"ended: {clue.line}"
    # SIGKILL comes from outside, unless the rank had the step cancelled itself.
    is_killed = code == -9 and not any(_is_an_abort(state, other) for other in state.with_role(Role.OUTSIDE))
    if error and not (is_killed or clue.signature.names_worker):
        message += f", after: {error.rstrip('.')} (a guess)"
    said = (
        f"a guess, the first unusual error: {error}"
        if error
        else _last_line(clue, ranks)
        if (code or 0) > 0
        else ""
    )
    alike = [
        other.line for other in exits if clue.signature.names_worker and other.signature is clue.signature
    ]
    is_alike = state.are_most(ranks)
    yield Finding(
        strength=strength,
        cause="signal" if code and code < 0 else clue.cause,
        summary=f"{f'Ranks {format_ranks(ranks)} all' if is_alike else who(ranks)} {message.rstrip('.')}.",
        message=message,
        advice=_BY_SIGNAL.get(code or 0, clue.signature.advice)
        if is_killed or code != -9
        else clue.signature.advice,
        ranks=ranks,
        is_alike=is_alike,
        evidence=[said, clue.line, *alike[:3]],
        host=clue.found.get("host"),
        time=clue.time,
        kind="exited",
        exit_code=code,
    )


def lone_signal(state: RunState) -> Iterator[Finding]:
    """Ranks that were asked to end by something other than their agent, which was itself left alone."""
    exits = [clue for clue in state.with_role(Role.EXIT) if clue.signature is RECORDED_EXIT]
    ranks = [clue.rank for clue in exits if clue.code in ASKED_FOR and clue.rank is not None]
    if ranks and len(ranks) < len(state.outcomes) and not state.with_role(Role.OUTSIDE):
        first = next(clue for clue in exits if clue.rank == ranks[0])
        message = f"ended with {how(first.code or 0)}, which its launcher did not ask for"
        yield Finding(
            strength=Strength.LEFT,
            cause="signal",
            summary=f"{who(ranks)} {message}.",
            message=message,
            advice="Find out what sent it: a person, the program itself, or a daemon such as earlyoom.",
            ranks=ranks,
            evidence=[first.line],
            record=state.outcomes[ranks[0]].record,
            time=first.time,
            kind="ended",
            exit_code=first.code,
        )


def failed_command(state: RunState) -> Iterator[Finding]:
    """The command of `distlogcfg run` failed. This stands only where nothing says more."""
    for end in state.attempt.commands:
        if end.code:
            message = f"The command ended with {how(end.code)}"
            why = "no rank shows why" if state.outcomes else "no rank wrote a file here"
            yield Finding(
                strength=Strength.UNDECIDED if state.ranks("vanished", "terminated") else Strength.EXIT_CODE,
                cause="exit" if end.code > 0 else "signal",
                summary=f"{message}, and {why}.",
                message=message,
                advice="Look at the console, for what the command itself printed.",
                evidence=[f"the command: {end.command}"],
                time=end.record["time"],
                kind="exited",
                exit_code=end.code,
            )


def _strength_of(state: RunState, clue: Clue, is_own: bool) -> Strength:
    if any(other.precedes(clue) for other in state.with_role(Role.OUTSIDE)):
        return Strength.UNDECIDED
    if is_own and (clue.code or 0) < 0:
        return Strength.KILLED
    # A symptom of no known rank may be this rank's.
    is_alone = clue.rank is not None and all(
        other.rank is not None for other in state.with_role(Role.SYMPTOM)
    )
    return Strength.EXITED_ALONE if is_own and is_alone and not state.has_files else Strength.EXIT_CODE


def _first_error(clue: Clue, ranks: list[int]) -> str:
    """The earliest unusual error of those ranks before a launcher's line."""
    errors = [record for record in clue.errors_before if record["rank"] in (None, *ranks) or not ranks]
    return next((str(record["message"]).strip() for record in errors), "")


def _last_line(clue: Clue, ranks: list[int]) -> str:
    lines = (
        record for record in reversed(clue.lines_before) if record["rank"] in (None, *ranks) or not ranks
    )
    return next((f"its last line: {record['message'].strip()}" for record in lines), "")
