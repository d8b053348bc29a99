"""Puts the findings into words once, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import compress
from typing import NamedTuple

from ..._common.ranks import format_ranks, ranks_text
from ..._records.text import escape_controls
from .data import Report
from .shortening import cut, says, shorten

WHAT_RAN = "What ran"
"""The title of the first section that is not about the failure."""
_LONGEST_HEADLINE = 200
_SHORT_REMARKS = 50
_SOURCES = {"text": "print", "unknown": "a logger"}
_ORIGIN = {"user": "by", "cwd": "in", "job_id": "as job"}
_RETRY = {True: "Run it again.", False: "Do not run it again as it is."}
_TITLES = {"stalled": "Where it stands", "stuck": "Where it stood", "followed": "What the ranks reported"}


class Section(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    quote: str = ""
    note: str = ""


def sections(found: Report, max_rows: int, max_lines: int, width: int) -> Iterator[Section]:
    """The report's sections. Long lists, quotations and cells are cut to the given sizes."""

    def short(text: object, limit: int = width) -> str:
        return cut(text, limit)

    def listing(title: str, headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[Section]:
        more = f"and {len(rows) - max_rows} more; see --json" if len(rows) > max_rows else ""
        used = [any(row[at] not in ("", "-") for row in rows[:max_rows]) for at in range(len(headings))]
        if rows:
            cells = [list(map(short, compress(row, used))) for row in rows[:max_rows]]
            yield Section(title, list(compress(headings, used)), cells, note=more)

    if failure := found["first_failure"]:
        if proof := "\n".join(shorten(line, width * 2) for line in further_evidence(found)):
            yield Section("Evidence", (), [], proof)
        if steps := list(filter(None, [failure["advice"], _next_step(found["next"])])):
            yield Section("What to do", ("",), [(step,) for step in steps])

    if failure and (failure["traceback"] or failure["last_record"]):
        is_said = failure["kind"] in _TITLES or says(headline(found), failure["message"])
        rows = [("cause", None if is_said else failure["message"]), ("last record", failure["last_record"])]
        title = _TITLES.get(found["status"]) or _TITLES.get(failure["kind"], "What failed first")
        quote = _excerpt(failure["traceback"] or "", max_lines, width * 2)
        yield Section(
            title,
            ("", ""),
            [(key, short(value)) for key, value in rows if value],
            quote,
        )
    if (effect := found["consequences"]) and failure and failure["kind"] != "followed":
        yield Section(
            "What followed", ("",), [(short(f"ranks {short(effect['ranks'], 40)}: {effect['message']}"),)]
        )

    yield Section(WHAT_RAN, ("", ""), [(key, short(value)) for key, value in _facts(found, max_rows)])

    yield from listing(
        "Who waits for whom", ("ranks", "wait in", "of group", "for"), list(map(_wait_row, found["waits"]))
    )
    yield from listing(
        "Where the ranks stood",
        ("ranks", "state", "step", "last stack"),
        [
            (
                short(position["ranks"], 40),
                position["state"],
                "-" if position["step"] is None else position["step"],
                position["where"] or "-",
            )
            for position in found["positions"]
            if any(position["where"] or position["step"] is not None for position in found["positions"])
        ],
    )
    yield from listing(
        "Warnings and errors, the rare ones first",
        ("count", "level", "ranks", "message"),
        [
            (
                problem["count"],
                problem["level"],
                short(problem["ranks"], 30) or "-",
                f"{problem['logger']}: {problem['message']}".removeprefix("unknown: "),
            )
            for problem in found["problems"]
        ],
    )
    yield from listing(
        "Noisiest messages",
        ("lines", "share", "source", "to quiet it", "message"),
        [
            (
                row["lines"],
                f"{row['share']:.0%}",
                _SOURCES.get(row["logger"], row["logger"]) + (" (warnings)" if row["warnings"] else ""),
                row["remedy"],
                short(row["message"], 60),
            )
            for row in found["noise"]
            if _is_noise(row, found)
        ],
    )


def _next_step(step: Report) -> str:
    if step["retry"] is None:
        return ""
    hosts = f" Exclude {', '.join(step['exclude_hosts'])}." if step["exclude_hosts"] else ""
    return f"{_RETRY[step['retry']]} {step['why']}{hosts}"


def _wait_row(wait: Report) -> tuple[str, ...]:
    call = f"{wait['operation'] or 'collective'} {wait['number'] or ''}".strip()
    group = "default" if wait["group"] == "0" else wait["group"] or "unknown"
    awaited = ranks_text(wait["waits_for"]) if wait["waits_for"] else "nobody"
    return format_ranks(wait["ranks"]), call, group, "unknown" if wait["waits_for"] is None else awaited


def headline(found: Report) -> str:
    """The summary in one line, with the host and the time.

    The time is left out if long remarks need the room.
    """
    failure = found["first_failure"] or {}
    summary, remarks = _one_line(found["summary"]), _one_line(" ".join(found["remarks"]))
    where = []
    if failure.get("host") and not failure["alike"]:
        where.append(f"on {cut(failure['host'], 40)}")
    if failure.get("time") and not (
        len(remarks) > _SHORT_REMARKS and len(summary) > _LONGEST_HEADLINE * 3 / 4
    ):
        where.append(f"at {failure['time'][:19].replace('T', ' ')} UTC")
    place = f"({', '.join(where)})" if where else ""
    main, remarks = summary.removesuffix(remarks).rstrip(), cut(remarks, _LONGEST_HEADLINE // 2)
    ending = "".join(f" {part}" for part in (remarks, place) if part)
    return shorten(main, _LONGEST_HEADLINE - len(ending)) + ending


def further_evidence(found: Report) -> list[str]:
    """The evidence that the headline does not have in full."""
    said = headline(found)
    return [line for line in found["first_failure"]["evidence"] if not says(said, line)]


def _one_line(text: str) -> str:
    return " ".join(escape_controls(text).split())


def _is_noise(row: Report, found: Report) -> bool:
    """Whether a frequent message is worth a row.

    After a failure it must fill much of the log, and have a remedy. Otherwise a small run gets no rows,
    unless it is a console that one message fills.
    """
    if found["first_failure"]:
        is_frequent = row["lines"] >= max(100, 10 * (found["world_size"] or 1))
        return bool(row["remedy"] and is_frequent and row["share"] >= 0.2)
    first = found["noise"][0]
    return bool(
        found["records"] >= 200 or (not found["profile"] and first["lines"] >= 5 and first["share"] > 0.3)
    )


def _facts(found: Report, max_rows: int) -> Iterator[tuple[str, str]]:
    hosts = found["hosts"]
    parts = [
        f"{key} {found[key]}".replace("world_size", "world size")
        for key in ("world_size", "launcher", "profile", "run")
        if found[key]
    ]
    if parts:
        yield "job", ", ".join(parts)
    if found["command"]:
        yield "command", found["command"]
    if origin := [f"{words} {found[key]}" for key, words in _ORIGIN.items() if found[key]]:
        yield "started", ", ".join(origin)
    if hosts:
        yield "hosts", f"{len(hosts)}: {', '.join(hosts[:4])}{', ...' if len(hosts) > 4 else ''}"
    if round(found["duration"] or 0):
        yield "took", f"{timedelta(seconds=round(found['duration']))} from {found['started'][:19]}Z"
    if found["progress"]:
        yield "progress", found["progress"]
    yield "records", f"{found['records']:,}"
    if found["pace"] and found["pace"] not in found["summary"]:
        yield "pace", found["pace"]
    if lost := found["first_non_finite"]:
        known = (
            f"{word} {lost[key]}"
            for word, key in (("rank", "rank"), ("step", "step"), ("at", "time"))
            if lost[key] is not None
        )
        yield "loss not finite", ", ".join(known) or "yes"
    *earlier, _ = found["attempts"]
    if earlier:
        yield "attempts", f"{len(earlier) + 1}; this report covers the last"
    for attempt in earlier[-max_rows:]:
        failure = attempt["first_failure"]
        yield (
            f"attempt {attempt['attempt']}",
            attempt["status"]
            + (
                f", rank {'?' if failure['rank'] is None else failure['rank']}: {failure['message']}"
                if failure
                else ""
            ),
        )
    for label, key in (("never started", "never_started_ranks"), ("vanished", "vanished_ranks")):
        if found[key]:
            yield label, f"ranks {format_ranks(found[key])}"


def _excerpt(text: str, max_lines: int, width: int) -> str:
    """The end of a traceback, or the start of a stack dump, which lists the innermost frame first."""
    text = text[max(text.rfind("\nThread "), 0) :] if "Thread MainThread (" in text else text
    lines = [line[:width] for line in text.splitlines() if line.strip(" ^~")]
    if len(lines) > max_lines:
        is_dump = "most recent call first" in text
        lines = [*lines[:max_lines], "  ..."] if is_dump else ["  ...", *lines[-max_lines:]]
    return "\n".join(lines)
