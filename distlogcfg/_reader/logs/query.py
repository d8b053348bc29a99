"""`view`'s filters."""

import re
import time
from collections.abc import Sequence

from ..._common.levels import nearest
from ..._common.parsed_record import TYPES, Record, level_number
from ..._common.ranks import Selector
from ..._common.times import parse_duration, parse_time, stamp
from .merge import Keep


def moment(text: str) -> str:
    """A time in ISO 8601, or an age such as `10m`."""
    if (age := parse_duration(text)) is not None:
        return stamp(time.time() - age)
    if parsed := parse_time(text):
        return parsed
    raise ValueError(f"{text!r} is not a time; write for example 2026-03-02T09:15:00Z, or an age such as 10m")


def selection(
    ranks: Selector | None,
    level: int | None,
    loggers: Sequence[str] | None,
    roles: Sequence[str] | None,
    grep: str | None,
    since: str | None,
    until: str | None,
) -> Keep | None:
    """The test that a record must pass, or None if all do. Raises `ValueError` for a bad argument."""
    tests: list[Keep] = []
    if ranks:
        tests.append(
            lambda record, key: ranks.matches(record["rank"], record["local_rank"], record["world_size"])
        )
    if level:
        tests.append(lambda record, key: level_number(record["level"]) >= level)
    if loggers:
        names = dict.fromkeys(name.strip() for entry in loggers for name in entry.split(","))
        tests.append(lambda record, key: bool(nearest(names, record["logger"])))
    if roles:
        tests.append(lambda record, key: record["role"] in roles)
    if since:
        first = moment(since)
        tests.append(lambda record, key: key >= first)
    if until:
        last = moment(until)
        tests.append(lambda record, key: key <= last)
    if grep:
        try:
            pattern = re.compile(grep)
        except re.error as error:
            raise ValueError(f"--grep {grep!r} is not a regular expression: {error}") from None
        tests.append(lambda record, key: any(map(pattern.search, _texts(record))))
    if len(tests) <= 1:
        return tests[0] if tests else None
    return lambda record, key: all(test(record, key) for test in tests)


def _texts(record: Record) -> list[str]:
    exception = record.get("exception")
    details = [str(exception.get("traceback"))] if isinstance(exception, dict) else []
    fields = (
        f"{key}={value}" for key, value in record.items() if key not in (*TYPES, "exception", "distlog")
    )
    return [record["message"], *details, *fields]
