"""Pure functions from a run's state to findings."""

from collections.abc import Callable, Iterator

from ..findings import Finding
from ..run_state import RunState
from . import absences, endings, faults, hangs

DETECTORS: tuple[Callable[[RunState], Iterator[Finding]], ...] = (
    faults.own_faults,
    faults.last_errors,
    faults.helper_faults,
    faults.other_processes,
    endings.from_outside,
    endings.launchers_word,
    absences.never_started,
    absences.vanished,
    absences.left_early,
    endings.lone_signal,
    hangs.hangs,
    hangs.symptoms,
    absences.undecided,
    endings.failed_command,
)


def detect(state: RunState) -> list[Finding]:
    return [finding for detector in DETECTORS for finding in detector(state)]
