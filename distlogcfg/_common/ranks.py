"""Sets of ranks: `0`, `0,8`, `0-3`, `last`, `all`, `lead`, `others`, `local:0`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .suggestions import suggest

Spans = tuple[tuple[int, int], ...]
WORDS = ("all", "last", "lead", "others")


class Selector(NamedTuple):
    """A set of ranks. A range is kept as its two ends, so its size costs nothing."""

    spans: Spans = ()
    local_spans: Spans = ()
    words: tuple[str, ...] = ()

    def matches(
        self, rank: int | None, local_rank: int | None, world_size: int | None, is_lead: bool = False
    ) -> bool:
        return (
            _within(rank, self.spans)
            or _within(_local(rank, local_rank), self.local_spans)
            or "all" in self.words
            or ("lead" if is_lead else "others") in self.words
            or ("last" in self.words and world_size is not None and rank == world_size - 1)
        )

    def matches_local(self, rank: int | None, local_rank: int | None) -> bool:
        """Like `matches`, but the selector's plain numbers are local ranks."""
        return self.matches(_local(rank, local_rank), local_rank, None)

    def __str__(self) -> str:
        local = [f"local:{format_spans([span])}" for span in self.local_spans]
        return ",".join(filter(None, [format_spans(self.spans), *local, *self.words]))


def parse_selector(value: object, words: tuple[str, ...] = WORDS) -> Selector:
    """A selector from text, a number or a list of them. Raises `ValueError`."""
    items = value if isinstance(value, (list, tuple, set, frozenset, range)) else [value]
    parts = [part.strip().lower() for item in items for part in str(item).split(",") if part.strip()]
    if not parts:
        raise ValueError("names no rank; write for example 0, 0-3 or all")
    spans, local_spans = [], []
    for part in parts:
        scope, colon, rest = part.partition(":")
        if colon and scope.strip() == "local":
            local_spans.append(_parse_span(rest, words))
        elif part not in words:
            spans.append(_parse_span(part, words))
    return Selector(merge_spans(spans), merge_spans(local_spans), tuple(w for w in words if w in parts))


def merge_spans(spans: Iterable[tuple[int, int]]) -> Spans:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(spans):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(high, merged[-1][1]))
        else:
            merged.append((low, high))
    return tuple(merged)


def format_spans(spans: Iterable[tuple[int, int]]) -> str:
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)


def format_ranks(ranks: Iterable[int]) -> str:
    """Writes ranks as ranges, such as `0-511,513-1023`."""
    return format_spans(merge_spans((rank, rank) for rank in ranks))


def _parse_span(part: str, words: tuple[str, ...]) -> tuple[int, int]:
    ends = [end.strip() for end in part.split("-")]
    if len(ends) <= 2 and all(end.isdecimal() and len(end) < 19 for end in ends):
        low, high = int(ends[0]), int(ends[-1])
        if low > high:
            raise ValueError(f"the range {part!r} runs backwards; did you mean '{high}-{low}'?")
        return low, high
    if ":" in part or ".." in part:
        hint = f"a range is written with a dash, as in {'-'.join(part.replace('..', ':').split(':')[:2])!r}"
    elif part == "-1" and "last" in words:
        hint = "did you mean 'last'?"
    elif part.isalpha():
        hint = suggest(part, words)
    else:
        hint = f"write for example 0, 0,8, 0-3 or one of: {', '.join(words)}"
    raise ValueError(f"{part!r} is not a rank selector; {hint}")


def _local(rank: int | None, local_rank: int | None) -> int | None:
    """The local rank. Where the launcher gives none, rank 0 is still known to be the first on its node."""
    return 0 if local_rank is None and rank == 0 else local_rank


def _within(number: int | None, spans: Spans) -> bool:
    return number is not None and any(low <= number <= high for low, high in spans)


def ranks_text(ranks: Sequence[int]) -> str:
    """`rank 3`, or `ranks 0-2,5`."""
    return f"{'ranks' if len(ranks) > 1 else 'rank'} {format_ranks(ranks)}"
