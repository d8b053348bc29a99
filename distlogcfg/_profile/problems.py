"""What can be wrong with a profile, and where."""

from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    origin: str
    """`file:line`, or the name of a variable."""
    text: str
    fatal: bool = True
    is_advice: bool = False
    """True for a warning that a lone program does not show. `check` and a job of several ranks do."""

    def __str__(self) -> str:
        return f"{self.origin}: {self.text}"


class ProfileError(ValueError):
    """A profile cannot be used. The message has one line for each mistake."""

    @classmethod
    def _of(cls, problems: Iterable[Problem]) -> "ProfileError":
        return cls("\n".join(str(problem) for problem in problems if problem.fatal))


class Invalid(Exception):
    """Raised for one mistake. The loader catches it, notes it, and goes on to find the next."""

    def __init__(self, origin: str, text: str) -> None:
        super().__init__(origin, text)
        self.problem = Problem(origin, text)
