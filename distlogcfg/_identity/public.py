"""The public function `identity()`.

It returns a dataclass, which can gain fields without breaking callers. The rest of the package uses a named
tuple, because defining a dataclass would add a tenth to our start-up time.
"""

from dataclasses import dataclass

from .tracker import tracker


@dataclass(frozen=True)
class ProcessIdentity:
    """What is not known is None."""

    rank: int | None
    local_rank: int | None
    world_size: int | None
    host: str
    pid: int
    role: str
    worker: int | None
    attempt: int | None
    launcher: str | None


def identity() -> ProcessIdentity:
    """Returns this process's rank, role and host. It works without `apply()`, and changes nothing.

    The answer can change. For example, a new process group overrides the rank in the launcher's variables.
    """
    return ProcessIdentity(*tracker.current())
