"""Reads back the text layout of our own console, which has no date, host or pid."""

import re

from ..._common.parsed_record import Record, make_record
from ..._common.tracebacks import HEADER, exception_from_text
from ..._records.text import FOLLOWS, LOGS, REPEATS

_HEAD = re.compile(
    r"\d\d:\d\d:\d\d\.\d{3} (?P<level>\S+(?: \d+)?) +\[(?:launcher|rank (?P<rank>\d{1,9}|\?)"
    r"(?: worker (?P<worker>\d{1,9})| (?P<child>child))?)\] (?P<logger>.*?):(?P<earlier> \(earlier\))?(?: |$)"
)
_WORLD_SIZE = re.compile(r"(\d{1,8}) process|showing ranks? \S+ of (\d{1,8})")
_GUTTER = "    |"
_MAX_LINES = 5000


class OwnText:
    is_complete = True

    def __init__(self, head: re.Match[str]) -> None:
        self._head, self._lines = head, [head.string[head.end() :]]

    def take(self, line: str) -> bool:
        belongs = line.startswith(_GUTTER) and len(self._lines) < _MAX_LINES
        if belongs:
            self._lines.append(line[len(_GUTTER) + 1 :])
        return belongs

    def record(self) -> Record:
        head, lines = self._head, self._lines
        start = next((at for at, line in enumerate(lines) if at and HEADER in line), len(lines))
        message = "\n".join(lines[:start]).replace(REPEATS, "").replace(FOLLOWS, "")
        record = make_record(head["logger"], head["level"], message)
        record["role"] = (
            "launcher" if not head["rank"] else "worker" if head["worker"] else head["child"] or "main"
        )
        record.update({key: int(head[key]) for key in ("rank", "worker") if (head[key] or "").isdecimal()})
        if head["logger"] == "py.warnings" and (place := re.match(r"(\S+:\d+): ", record["message"])):
            record.update(caller=place[1], message=record["message"][place.end() :])
        if lines[start:]:
            record["exception"] = exception_from_text("\n".join(lines[start:]))
        if event := _event(record, bool(head["earlier"])):
            record["distlog"] = event
        return record


def _event(record: Record, is_earlier: bool) -> Record | None:
    if is_earlier:
        return {"event": "last_words"}
    if record["logger"] == "distlogcfg" and f"\n{LOGS}" in record["message"]:
        return {"event": "verdict"}
    if record["logger"] == "distlogcfg" and record["message"].startswith("uncaught "):
        thread = re.search(r"\(in thread (.*)\)", record["message"])
        return {"event": "crash", **({"thread": thread[1]} if thread else {})}
    if record["logger"] == "distlogcfg" and (size := _WORLD_SIZE.match(record["message"])):
        record["world_size"] = int(size[1] or size[2])
    return None


def open_own_text(line: str) -> OwnText | None:
    return OwnText(head) if line[2:3] == ":" and (head := _HEAD.match(line)) else None
