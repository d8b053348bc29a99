"""Times in one shape, `2026-03-02T09:15:04.221907Z`, which sorts as text."""

import re
import time
from datetime import datetime, timezone
from functools import lru_cache

TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", re.ASCII)
_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[T _](\d\d:\d\d)(?::(\d\d)(?:[.,:](\d+))?)?)? ?(Z|[+-]\d\d:?\d\d)?", re.ASCII
)


def stamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def parse_time(text: str, local: bool = False) -> str | None:
    """An ISO 8601 time in our shape. Without a zone it is UTC, or with `local` this machine's."""
    match = _ISO.fullmatch(text.strip())
    if not match:
        return None
    date, clock, second, fraction, zone = match.groups()
    minute = _minute(date, clock or "00:00", zone or ("" if local else "Z"))
    return minute and f"{minute}:{min(second or '00', '59')}.{(fraction or '').ljust(6, '0')[:6]}Z"


@lru_cache(4096)
def _minute(date: str, clock: str, zone: str) -> str | None:
    try:
        moment = datetime.strptime(f"{date} {clock}{zone}", "%Y-%m-%d %H:%M%z" if zone else "%Y-%m-%d %H:%M")
        return moment.astimezone(timezone.utc).isoformat()[:16]
    except (ValueError, OverflowError, OSError):
        return None


def with_year(month: str, day: str, clock: str, near: str | None) -> str | None:
    """Completes a local time that has no year: with the year that puts it closest to `near`, or else the
    latest."""
    if near is None:
        now = time.localtime()
        year = now.tm_year - 1 if int(month) > now.tm_mon + 1 else now.tm_year
    else:
        year = int(near[:4]) + round((int(near[5:7]) - int(month)) / 12.5)
    return parse_time(f"{year}-{month:0>2}-{day} {clock}", local=True)


def seconds_of(stamp: str) -> float:
    return _whole_seconds(stamp[:19]) + float(stamp[19:-1])


@lru_cache(4096)
def _whole_seconds(text: str) -> int:
    try:
        return int(datetime.fromisoformat(f"{text}+00:00").timestamp())
    except ValueError:
        return 0


def duration(seconds: float) -> str:
    return f"{max(seconds, 0):.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def parse_duration(text: str) -> float | None:
    """The seconds in `90s`, `10m`, `1.5h` or `2d`."""
    match = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?([smhd])", text.strip())
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[match[2]] if match else None
