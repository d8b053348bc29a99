"""Cuts text to a given length, and finds what it repeats."""

import re

_LONGEST = 2000
_MODULE = re.compile(r"^(?:\w+\.)+(?=[A-Z]\w*(?::|$))")
_LONG_PATH = re.compile(r"(?<![\w:/])(?=\S{40})(?:/[^\s/]+){2,}(/[^\s/]+/[^\s/]+)")


def cut(text: object, limit: int) -> str:
    """Makes a text one line, and cuts its end to fit."""
    line = " ".join(str(text).split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def shorten(line: str, limit: int) -> str:
    """Cuts the start of long paths, and then the middle.

    The end often identifies the fault: an exit code, or the name of a bad sample.
    """
    if len(line) > limit:
        line = _LONG_PATH.sub(r"...\1", line[:_LONGEST] + line[_LONGEST:][-_LONGEST:])
    tail = limit * 2 // 5 if "/" in line[-limit // 3 :] else limit // 4
    return line if len(line) <= limit else f"{line[: limit - tail - 5]} ... {line[-tail:]}"


def without_module(exception: str) -> str:
    """Drops the module from an exception's line.

    A name such as `cv2.error` says nothing without its module, and keeps it.
    """
    return _MODULE.sub("", exception)


def says(text: str, line: str) -> bool:
    """Whether the text has all that the line says. An exception is the same with its module or without."""
    return without_module(line.removeprefix("uncaught ")).rstrip(".") in text
