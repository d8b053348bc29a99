"""What schedulers and launchers say about how the job and its ranks ended."""

import logging
from collections.abc import Iterator

from ..._capture.print_levels import level_of
from ..._logs.record import level_number
from ..._profile.selectors import format_ranks
from ..._records.endings import how
from ..clues import Clue
from ..findings import Finding, Strength, who
from ..process_log import ASKED_FOR
from ..run_state import RunState
from ..signatures import RECORDED_EXIT, SIGNATURES, Role

_TROUBLE = ("error", "failed", "fatal", "cannot", "not found", "no such file", "nan", "invalid", "unable to")
_KILLED = "The kernel sends SIGKILL when memory is short, and so may a scheduler. Look at dmesg or sacct."
_CRASHED = "Native code crashed. DISTLOG_PROFILE=cluster or PYTHONFAULTHANDLER=1 shows the Python stack."
_BY_SIGNAL = {-9: _KILLED, **dict.fromkeys((-4, -6, -7, -8, -11), _CRASHED)}
_WORKER = "ray or vllm worker"


def from_outside(state: RunState) -> Iterator[Finding]:
    for signature in SIGNATURES:
        alike = [it for it in state.with_role(Role.OUTSIDE) if it.signature is signature]
        if not alike or _is_a_launchers_doing(state, alike[0]):
            continue
        clue, is_memory = alike[0], signature.cause == "host-oom"
        ranks = _killed(state, alike) if is_memory else []
        sentence = signature.sentence.format(
            scheduler="Slurm" if clue.record["logger"] == "slurm" else "The scheduler",
            job=f"job {clue.found['job']}" if "job" in clue.found else "the job",
            signal=how(clue.code or -15),
        )
        yield Finding(
            strength=Strength.ENDED if _came_too_late(state, clue) else signature.strength,
            cause=signature.cause,
            summary=sentence
            + (f" It was rank {ranks[0]}." if ranks else " No rank is at fault." * (not is_memory)),
            message=clue.line,
            advice=signature.advice,
            ranks=ranks,
            evidence=[it.line for it in alike[:2]],
            host=next((it.found["host"] for it in alike if "host" in it.found), None),
            time=clue.time,
            kind="ended",
        )


def _is_a_launchers_doing(state: RunState, clue: Clue) -> bool:
    """srun cancels the step, and launchers signal their ranks, once one process has failed."""
    is_vague = clue.signature is not None and clue.signature.strength is Strength.ENDED
    return is_vague and any(it.precedes(clue) for it in state.own_exits)


def _came_too_late(state: RunState, clue: Clue) -> bool:
    """A time limit or a preemption explains nothing if the job had hung by then."""
    if clue.signature is None or clue.signature.strength is not Strength.TIME_IS_UP:
        return False
    has_waited = any(it.position < clue.position for it in state.with_role(Role.SYMPTOM))
    return has_waited or bool(state.snapshots()) or state.had_fallen_silent()


def _killed(state: RunState, clues: list[Clue]) -> list[int]:
    killed = [*clues, *(it for it in state.own_exits if it.code == -9)]
    ranks = [it.rank for it in killed if it.rank is not None]
    vanished = state.ranks("vanished")
    return list(dict.fromkeys(ranks or (vanished if len(vanished) < len(state.outcomes) else [])))


def _telling_exits(state: RunState) -> list[Clue]:
    """Those with a code come first. A launcher's "root cause" is only the first exit that it saw, so ranks
    that waited are passed over."""
    own = state.own_exits
    if any(it.rank is not None for it in state.with_role(Role.EXIT)):
        own = [it for it in own if it.rank is not None or it.name == _WORKER]
    return sorted(own, key=lambda it: it.code is None and it.name != _WORKER)


def launchers_word(state: RunState) -> Iterator[Finding]:
    own, exits = _telling_exits(state), state.with_role(Role.EXIT)
    clue = next(iter(own or exits), None)
    if clue is None or clue.signature is None:
        return
    code, strength = clue.code, _strength_of(state, clue, clue in own)
    ranks = list(dict.fromkeys(it.rank for it in own if it.rank is not None and it.code == code))
    if strength is Strength.KILLED and state.has_files and set(ranks) & set(state.ranks("vanished")):
        return  # its own file says more, and that finding quotes the launcher
    said, is_trouble = _line_before(clue, ranks)
    message = f"ended with {how(code)}, says the launcher" if code else f"ended: {clue.line}"
    message += f", after: {said}" if is_trouble and code != -9 and clue.name != _WORKER else ""
    is_alike = state.are_most(ranks)
    yield Finding(
        strength=strength,
        cause="signal" if code and code < 0 else clue.cause,
        summary=f"{f'Ranks {format_ranks(ranks)} all' if is_alike else who(ranks)} {message.rstrip('.')}.",
        message=message,
        advice=_BY_SIGNAL.get(code or 0, clue.signature.advice),
        ranks=ranks,
        is_alike=is_alike,
        evidence=[said, clue.line, *[it.line for it in exits if it.name == clue.name == _WORKER][:3]],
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
    if any(it.precedes(clue) for it in state.with_role(Role.OUTSIDE)):
        return Strength.UNDECIDED
    if is_own and (clue.code or 0) < 0:
        return Strength.KILLED
    # A symptom of no known rank may be this rank's.
    is_alone = clue.rank is not None and all(it.rank is not None for it in state.with_role(Role.SYMPTOM))
    return Strength.EXITED_ALONE if is_own and is_alone and not state.has_files else Strength.EXIT_CODE


def _line_before(clue: Clue, ranks: list[int]) -> tuple[str, bool]:
    """The program's nearest line that speaks of trouble, or else its last; and which of the two it is."""
    records = [it for it in reversed(clue.before) if it["rank"] is None or not ranks or it["rank"] in ranks]
    for record in records:
        if record["level"]:
            is_trouble = level_number(record["level"]) >= logging.ERROR
        else:
            least = logging.ERROR if "warn" in record["message"].lower() else logging.WARNING
            is_trouble = level_of(record["message"], _TROUBLE) >= least
        if is_trouble:
            return record["message"].strip(), True
    return records[0]["message"].strip() if records else "", False
