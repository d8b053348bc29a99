"""The lines of launchers and schedulers. Only these can say how a rank or a job ended."""

import re

from ..parsed_record import Kind, Record, make_record
from ..times import parse_time

_CANCELLED_AT = re.compile(r" CANCELLED AT (\S+)")
_OPENS_NOTICE = re.compile(
    r"(?P<mpirun>(?:mpirun|mpiexec|prterun|orterun)\S* (?:noticed that|detected that|has exited due)"
    r"|MPI_ABORT was invoked|[OP]RTE has lost communication)"
    r"|(?P<mpich>= +BAD TERMINATION)"
)


def read_line(logger: str, match: re.Match[str], near: str | None) -> Record:
    found = match.groupdict()
    stated = found.get("time") or next(iter(_CANCELLED_AT.findall(match.string)), "")
    when = parse_time(stated, local=True)
    return make_record(
        logger, "ERROR" if found.get("routine") is None else "INFO", match["text"], Kind.LAUNCHER, time=when
    )


class Notice:
    """Collects the message that an MPI launcher wraps over the lines of a box."""

    is_complete = False

    def __init__(self, line: str, logger: str) -> None:
        self._lines, self._logger = [line.strip("= ")], logger

    def take(self, line: str) -> bool:
        if line.startswith(("-----", "=====")) or len(self._lines) > 8:
            return False
        self._lines.append(line.strip("= "))
        return True

    def record(self) -> Record:
        return make_record(self._logger, "ERROR", " ".join(" ".join(self._lines).split()), Kind.LAUNCHER)


def open_notice(line: str) -> Notice | None:
    match = _OPENS_NOTICE.match(line)
    return match and Notice(line, match.lastgroup or "")
