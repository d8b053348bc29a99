"""Cuts text to a given length."""


def cut(text: object, limit: int) -> str:
    """Makes it one line, and keeps the start."""
    line = " ".join(str(text).split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def shorten(line: str, limit: int) -> str:
    """Cuts the middle. The end often identifies the fault: an exit code, or the path of a bad sample."""
    tail = limit * 2 // 5 if "/" in line[-limit // 3 :] else limit // 4
    return line if len(line) <= limit else f"{line[: limit - tail - 5]} ... {line[-tail:]}"
