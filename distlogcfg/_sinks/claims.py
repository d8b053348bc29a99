"""Decides which of the processes that have a line gets to show it."""

from __future__ import annotations

from typing import NamedTuple

from .repeat_table import Entry, MemoryTable


class Claim(NamedTuple):
    is_granted: bool
    until: float
    """No further claim would be granted before this time."""
    held: int = 0
    """How many copies were held back before this one."""


class Claims:
    """The host's table is asked first, and the job's only for what the host would show."""

    def __init__(
        self, host: MemoryTable, job: MemoryTable | None = None, since: float = 0, audience: str = ""
    ) -> None:
        """What the job's table says of the time before `since` is from an earlier run.

        Only processes with the same `audience` hold each other's lines back.
        """
        self._host, self._job, self._since, self._audience = host, job, since, audience.encode()

    def on_host(self, key: bytes, window: float, now: float, copies: int = 1, held: int = 0) -> Claim:
        """Grants `copies` in a window. `held` were held back by this process since it last asked."""
        return _claim(self._host, self._audience + key, window, now, copies, held, 0)

    def in_job(self, key: bytes, window: float, now: float, held: int = 0) -> Claim:
        if self._job is None:
            return Claim(True, now + window, held)
        return _claim(self._job, self._audience + key, window, now, 1, held, self._since)

    def is_first(self, key: bytes, window: float, now: float) -> bool:
        return self.on_host(key, window, now).is_granted and self.in_job(key, window, now).is_granted

    def release(self, key: bytes) -> None:
        for table in filter(None, (self._job, self._host)):
            table.update(self._audience + key, lambda _: Entry())

    def hold(self, key: bytes) -> None:
        """This process has begun to count copies. It must `settle` them."""
        for table in filter(None, (self._host, self._job)):
            result = table.update(
                self._audience + key, lambda entry: entry._replace(holders=entry.holders + 1)
            )
            if not result or result[0].holders:
                break

    def settle(self, key: bytes, held: int) -> int:
        """Hands in this process's count. The last to do so gets the total, and the others 0."""

        def change(it: Entry) -> Entry:
            return it._replace(holders=max(it.holders - 1, 0), held=(it.held + held) * (it.holders > 1))

        for table in filter(None, (self._host, self._job)):
            if result := table.update(self._audience + key, change):
                if result[1].holders:
                    return 0
                held += result[0].held
        return held


def _claim(
    table: MemoryTable, key: bytes, window: float, now: float, copies: int, held: int, since: float
) -> Claim:
    def change(it: Entry) -> Entry:
        if abs(now - it.opened) >= window or it.opened < since or not it.shown:  # the clock may step back
            return Entry(now, 0, 1, it.holders)
        if it.shown < copies:
            return it._replace(shown=it.shown + 1, held=0)
        return it._replace(held=it.held + held + 1)

    if not (result := table.update(key, change)):
        return Claim(True, now, held)
    old, new = result
    until = new.opened + window if new.shown >= copies else now
    return Claim(False, until) if new.held else Claim(True, until, held + old.held * (old.opened >= since))
