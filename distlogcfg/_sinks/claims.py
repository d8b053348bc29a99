"""Decides which of the processes that have a line gets to show it."""

from __future__ import annotations

from typing import NamedTuple

from .job_repeats import JobRepeats
from .repeat_table import Entry, MemoryTable


class Claim(NamedTuple):
    is_granted: bool
    until: float
    """No further claim would be granted before this time."""
    held: int = 0
    """How many copies were held back before this one."""


class Claims:
    """The host's table is asked first, and the job's other hosts only about what the host would show."""

    def __init__(
        self, host: MemoryTable, job: JobRepeats | None = None, since: float = 0, audience: str = ""
    ) -> None:
        """What the job's hosts showed before `since` was in an earlier run.

        Only processes with the same `audience` hold each other's lines back.
        """
        self._host, self._job, self._since, self._audience = host, job, since, audience.encode()

    def on_host(self, key: bytes, window: float, now: float, copies: int = 1, held: int = 0) -> Claim:
        """Grants `copies` in a window. `held` were held back by this process since it last asked."""

        def change(entry: Entry) -> Entry:
            if abs(now - entry.opened) >= window or not entry.shown:  # the clock may step back
                return Entry(now, 0, 1, entry.holders)
            if entry.shown < copies:
                return entry._replace(shown=entry.shown + 1, held=0)
            return entry._replace(held=entry.held + held + 1)

        if not (result := self._host.update(self._audience + key, change)):
            return Claim(True, now, held)
        old, new = result
        until = new.opened + window if new.shown >= copies else now
        return Claim(False, until) if new.held else Claim(True, until, held + old.held)

    def in_job(self, key: bytes, window: float, now: float, held: int = 0) -> bool:
        """Whether this host shows it.

        If another does, this copy and the `held` ones stay in the host's count.
        """
        if self._job is None or self._job.claim(self._audience + key, window, now, self._since):
            return True
        self._host.update(self._audience + key, lambda entry: entry._replace(held=entry.held + held + 1))
        return False

    def is_first(self, key: bytes, window: float, now: float) -> bool:
        return self.on_host(key, window, now).is_granted and self.in_job(key, window, now)

    def release(self, key: bytes) -> None:
        if self._job:
            self._job.release(self._audience + key)
        self._host.update(self._audience + key, lambda _: Entry())

    def hold(self, key: bytes) -> None:
        """Registers this process as one that counts a line's copies.

        It must `settle` them.
        """
        result = self._host.update(
            self._audience + key, lambda entry: entry._replace(holders=entry.holders + 1)
        )
        if self._job and result and not result[0].holders:
            self._job.hold(self._audience + key)

    def settle(self, key: bytes, held: int) -> int:
        """Hands in this process's count. The last to do so gets the total, and the others 0."""

        def change(entry: Entry) -> Entry:
            is_last = entry.holders <= 1
            return entry._replace(holders=max(entry.holders - 1, 0), held=0 if is_last else entry.held + held)

        if not (result := self._host.update(self._audience + key, change)):
            return held
        old, new = result
        if new.holders:
            return 0
        return self._job.settle(self._audience + key, held + old.held) if self._job else held + old.held
