"""Writes records as text for people.

Control characters are escaped, so that no record can control the terminal.
"""

from __future__ import annotations

import json
import re
import signal
from collections.abc import Mapping
from typing import Any

from .content import RESERVED, without_colours

UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
"""Control characters other than tab and newline, those that break or reorder a line, and lone surrogates."""
_ESCAPES = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\]8;[^\x1b\x07]*(?:\x1b\\|\x07))")
_COLOURS = {"DEBUG": "2", "INFO": "32", "WARNING": "33", "ERROR": "31", "CRITICAL": "1;31"}
LOGS = "Logs: "
"""Begins the last line of a verdict."""
REPEATS, FOLLOWS = " (repeated traceback left out)", " (a consequence; traceback in the files)"
"""These end the message of an error that is shown without its traceback."""
_GUTTER = "\n    | "
"""Marks a record's further lines, so that none can pass for a record of its own."""


def escape_controls(text: str) -> str:
    return UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_in_json(json_text: str) -> str:
    """Escapes what JSON allows in a string, and what could still break or reorder a line."""
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", json_text)


def strip_escapes(text: str) -> str:
    """Removes colours, cursor movements and hyperlinks."""
    return _ESCAPES.sub("", text) if "\x1b" in text else text


def contains_lines(text: str, part: str) -> bool:
    """Whether the text has every line of `part`, in order.

    They may be prefixed, indented or wrapped there.
    """
    if part in text:
        return True
    squeezed = "".join(text.split())
    position = 0
    for line in part.splitlines():
        position = squeezed.find("".join(line.split()), position)
        if position < 0:
            return False
    return True


def readable(line: str) -> str:
    """The line without colours. A line of JSON becomes `key=value` lines, without JSON's escapes."""
    line = strip_escapes(line)
    try:
        data = json.loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return line
    return "\n".join(f"{key}={value}" for key, value in data.items()) if data else line


def speaker(record: Mapping[str, Any]) -> str:
    """Names the process that wrote a record, such as `rank 3 worker 1`."""
    if record.get("role") == "launcher":
        return "launcher"
    rank = record.get("rank")
    who = f"rank {'?' if rank is None else rank}"
    if record.get("worker") is not None:
        return f"{who} worker {record['worker']}"
    return f"{who} child" if record.get("role") == "child" else who


def render_text(record: Mapping[str, Any], clock: str, colour: bool, who: str | None = None) -> str:
    level = str(record.get("level") or "-")
    label = _one_line(f"{level:<8}")
    if colour and level in _COLOURS:
        label = f"\x1b[{_COLOURS[level]}m{label}\x1b[0m"
    source = _one_line(f"[{who or speaker(record)}] {record.get('logger')}:")
    fields = (
        f"{key}={_value(value)}" for key, value in record.items() if key not in RESERVED or key == "repeated"
    )
    event = record.get("distlog")
    if isinstance(event, dict) and event.get("event") == "last_words":
        source += " (earlier)"
    message = str(record.get("message", "")).rstrip("\n")
    if record.get("logger") == "py.warnings" and record.get("caller"):
        message = f"{record['caller']}: {message}"
    if isinstance(event, dict) and event.get("event") == "verdict":
        message = verdict_text(message, event)
    elif isinstance(event, dict) and event.get("folder"):
        message += f"; logs in {event['folder']}"
    body = "  ".join(filter(None, [message, " ".join(fields)]))
    exception = record.get("exception")
    for detail in (
        record.get("stack"),
        exception.get("traceback") if isinstance(exception, dict) else exception,
    ):
        if detail:
            body += f"\n{detail}"
    return f"{clock} {label} {source} " + escape_controls(without_colours(body)).replace("\n", _GUTTER)


def verdict_text(headline: str, event: Mapping[str, Any], max_bytes: int | None = None) -> str:
    """A verdict as a short block of lines. To fit in `max_bytes` it loses its last lines of evidence."""
    evidence = event.get("evidence")
    quoted = [f"  {line}" for line in evidence] if isinstance(evidence, list) else []
    ending = [f"Next: {event['advice']}"] if event.get("advice") else []
    ending.append(f"{LOGS}{event.get('folder')}")
    while True:
        data = "\n".join([headline, *quoted, *ending]).encode("utf-8", "backslashreplace")
        if max_bytes is None or len(data) <= max_bytes or not quoted:
            return data[:max_bytes].decode(errors="ignore")
        quoted.pop()


def _one_line(text: str) -> str:
    return escape_controls(text).replace("\n", "\\n")


def _value(value: Any) -> str:
    if isinstance(value, str) and value and not any(c in value for c in ' "=\n\t'):
        return value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def describe_exit(code: int) -> str:
    """Puts an exit code into words. As in `subprocess`, a negative code is a signal."""
    if code >= 0:
        return f"exit code {code}"
    try:
        return f"signal {-code} ({signal.Signals(-code).name})"
    except ValueError:
        return f"signal {-code}"
