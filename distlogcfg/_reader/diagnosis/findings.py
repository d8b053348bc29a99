"""What a detector returns, and the one function that ranks findings."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any

from ..._lines.record import Record


class Strength(IntEnum):
    """From the best explanation of a failed run to the weakest. A cause beats every symptom, whatever the
    clocks say."""

    OWN_FAULT = auto()
    """A process crashed by a fault of its own."""
    LOST_RESOURCE = auto()
    """The node failed, or the kernel killed a process for its memory."""
    VAGUE_FAULT = auto()
    """A process crashed over a worker or a link that it lost, and does not say why."""
    KILLED = auto()
    """A launcher says that a rank died of a signal that it did not send."""
    NEVER_STARTED = auto()
    TIME_IS_UP = auto()
    """The scheduler ended a job that was at work."""
    VANISHED = auto()
    GAVE_UP = auto()
    """A rank's last word is an error."""
    LEFT = auto()
    """A rank exited while others were at work, or with a failing code."""
    HELPER_FAULT = auto()
    """A thread or a child crashed, or an error was caught. That leaves a rank running, or waiting."""
    EXITED_ALONE = auto()
    """On a console, a launcher names a rank that exited with a code and had not been waiting."""
    ODD_ONE_OUT = auto()
    """Some ranks stood elsewhere than the rest."""
    WAITED = auto()
    """Ranks timed out or lost a peer, and the log does not say why."""
    ENDED = auto()
    """A person or a signal ended the job."""
    EXIT_CODE = auto()
    UNDECIDED = auto()


@dataclass(frozen=True, kw_only=True)
class Finding:
    strength: Strength
    cause: str
    summary: str
    """Whole sentences, for the report's first line."""
    message: str
    advice: str
    ranks: list[int] = field(default_factory=list)
    """The suspects. The first is the one that failed first."""
    is_alike: bool = False
    """The summary names all the suspects, and none stands out."""
    evidence: list[str] = field(default_factory=list)
    record: Record | None = None
    host: str | None = None
    time: str | None = None
    kind: str = "crashed"
    exit_code: int | None = None
    is_bug: bool = False
    """It is the program's own mistake, though its cause is not always one."""
    proves_failure: bool = True
    """If not, it only explains a failure that something else shows."""
    waits: list[dict[str, Any]] = field(default_factory=list)


def best(findings: list[Finding], is_stalled: bool = False) -> Finding | None:
    """The explanation of the failure or the stall, if there is one. Of equals, the first stands."""
    if not (is_stalled or any(finding.proves_failure for finding in findings)):
        return None
    return min(findings, key=lambda finding: finding.strength)


def who(ranks: list[int]) -> str:
    return f"Rank {ranks[0]}" if ranks else "A process of unknown rank"
