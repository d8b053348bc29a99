"""Weighs an attempt's evidence: did it fail, and which rank is to blame?"""

import os
import re
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from .attempts import Attempt
from .fates import Fate, detail, fate_of, is_consequence, is_fatal, is_in_collective, is_timeout, place
from .record import Record, event_of, seconds_of

_RECENT = 600.0
"""Seconds of silence after which a run on other hosts no longer counts as live."""
_MAX_WORLD = 10_000_000
_LAUNCHER_SUMMARY = re.compile(r"rank\s*: (\d{1,9}) \(local_rank: \d+\)\s+exitcode\s*: (-?\d{1,4})")


class Blame(NamedTuple):
    kind: str
    ranks: list[int]
    """The first is the one that failed first."""
    message: str
    evidence: Record | None


class Verdict:
    def __init__(self, attempt: Attempt, is_archive: bool, unread: set[int]) -> None:
        """`unread` are the ranks whose files exist but were not given."""
        self.attempt = attempt
        self.fates: dict[int, Fate] = {
            rank: fate_of(life, is_archive) for rank, life in sorted(attempt.ranks.items())
        }
        kinds = {fate.kind for fate in self.fates.values()}
        is_recent = attempt.last and time.time() - seconds_of(attempt.last) < _RECENT
        if "vanished" in kinds and kinds <= {"vanished", "running"} and is_recent:
            self._presume_running()
        size = min(attempt.world_size or 0, _MAX_WORLD) if is_archive else 0
        self.never_started = [rank for rank in range(size) if rank not in self.fates and rank not in unread]
        self.vanished = self.ranks("vanished")
        self._unranked = [it for life in attempt.others for it in life.troubles if is_fatal(it, life)]

        is_broken = self.ranks("failed", "followed", "terminated", "vanished") or self._unranked
        self.is_running = bool(self.ranks("running"))
        self.has_failed = bool(is_broken or (self.never_started and not self.is_running))
        rules: list[Callable[[], Blame | None]] = [
            self._own_fault,
            self._launchers_word,
            self._absent,
            self._gone,
            self._helper_crash,
            self._stuck,
            self._silent,
            self._unranked_fault,
        ]
        self.blame = next(filter(None, (rule() for rule in rules)), None) if self.has_failed else None

    def ranks(self, *kinds: str) -> list[int]:
        return [rank for rank, fate in self.fates.items() if fate.kind in kinds]

    def consequences(self) -> list[Record]:
        found = [self.fates[rank].evidence for rank in self.ranks("followed")]
        return sorted(filter(None, found), key=lambda record: record["time"] or "")

    def _presume_running(self) -> None:
        """Nothing has ended, and we cannot see the processes of other hosts."""
        for rank in self.ranks("vanished"):
            if self.attempt.ranks[rank].host != os.uname().nodename:
                self.fates[rank] = Fate("running")

    def _by_time(self, ranks: list[int]) -> list[int]:
        return sorted(ranks, key=lambda rank: (self.fates[rank].evidence or {}).get("time") or "~")

    def _own_fault(self) -> Blame | None:
        """A cause beats every consequence, whatever the clocks say."""
        ranks = self._by_time(self.ranks("failed"))
        evidence = self.fates[ranks[0]].evidence if ranks else None
        return Blame("crashed", ranks, evidence["message"], evidence) if evidence else None

    def _launchers_word(self) -> Blame | None:
        """torchrun's summary, on a console. Its "root cause" is only the first exit that it saw."""
        for record in self._unranked:
            for rank, code in _LAUNCHER_SUMMARY.findall(detail(record))[::-1]:
                has_followed = self.fates.get(int(rank), Fate("unknown")).kind == "followed"
                if code != "-15" and not has_followed and not self._unranked_fault():
                    return Blame(
                        "exited", [int(rank)], f"ended with exit code {code}, says the launcher", record
                    )
        return None

    def _absent(self) -> Blame | None:
        return (
            Blame("never started", self.never_started, "never started", None) if self.never_started else None
        )

    def _gone(self) -> Blame | None:
        """Ranks that left without an error, while the others were still at work."""
        vanished, exited, witnesses = (
            self.vanished,
            self.ranks("exited"),
            self.ranks("followed", "terminated"),
        )
        if witnesses and exited and vanished:
            # Those that exit after the first witness do so because they were asked to.
            noticed = min((self.fates[rank].evidence or {}).get("time") or "~" for rank in witnesses)
            exited = [rank for rank in exited if self.attempt.ranks[rank].last <= noticed]
        is_everyone = len(vanished) == len(self.fates) > 1
        if vanished and not is_everyone and not 0 < len(exited) < len(vanished):
            ranks = sorted(vanished, key=lambda rank: self.attempt.ranks[rank].last)
            message = "vanished with no exit record or error: killed (out of memory?), or its node was lost"
            return Blame("vanished", ranks, message, self.fates[ranks[0]].evidence)
        if exited and (self.ranks("followed") or len(exited) <= len(witnesses) + len(vanished)):
            ranks = self._by_time(exited)
            life = self.attempt.ranks[ranks[0]]
            return Blame(
                "exited", ranks, "exited while other ranks were still at work", life.last_words or life.end
            )
        return None

    def _helper_crash(self) -> Blame | None:
        """A dead thread or child leaves its rank running, or waiting for it."""
        lives = self.attempt.ranks.values()
        crashes = [it for life in lives for it in life.troubles if event_of(it).get("event") == "crash"]
        causes = sorted((it for it in crashes if not is_consequence(it)), key=lambda it: it["time"] or "")
        ranks = list(dict.fromkeys(it["rank"] for it in causes))
        return Blame("crashed", ranks, causes[0]["message"], causes[0]) if causes else None

    def _stuck(self) -> Blame | None:
        """The ranks that the others were waiting for."""
        stacks = {
            rank: it for rank in self.ranks("terminated", "followed") if (it := self.fates[rank].evidence)
        }
        elsewhere = [rank for rank in self.ranks("terminated") if not is_in_collective(stacks[rank])]
        has_timeout = any(map(is_timeout, self.consequences()))
        if has_timeout and 0 < len(elsewhere) <= len(self.fates) / 2:
            ranks = elsewhere
        elif self.ranks("exited"):
            ranks = self.ranks("terminated")  # the rest finished
        else:
            ranks = _odd_ones({rank: place(it) for rank, it in stacks.items()})
            ranks = ranks or (elsewhere if len(elsewhere) < len(stacks) else [])
        ranks = ranks or self._behind()
        if not ranks:
            return None
        evidence = stacks.get(ranks[0])
        where = f" in {place(evidence)}" if evidence and place(evidence) else ""
        return Blame("stuck", ranks, f"was stuck or behind{where}, unlike the other ranks", evidence)

    def _behind(self) -> list[int]:
        steps: dict[int, Any] = {
            rank: it.step for rank, it in self.attempt.ranks.items() if type(it.step) is int
        }
        odd = _odd_ones(steps) if any(map(is_timeout, self.consequences())) else []
        return [rank for rank in odd if steps[rank] < max(steps.values())]

    def _silent(self) -> Blame | None:
        """On a console, most ranks report a timeout and the one that they wait for says nothing."""
        followed, size = set(self.ranks("followed")), min(self.attempt.world_size or 0, _MAX_WORLD)
        size = size or max(self.fates, default=-1) + 1
        if not any(map(is_timeout, self.consequences())) or not size / 2 < len(followed) < size:
            return None
        ranks = [rank for rank in range(size) if rank not in followed]
        return Blame("stuck", ranks, "reported no timeout, unlike the other ranks", None)

    def _unranked_fault(self) -> Blame | None:
        causes = [record for record in self._unranked if not is_consequence(record)]
        if not causes:
            return None
        named = [int(rank) for it in self._unranked for rank, _ in _LAUNCHER_SUMMARY.findall(detail(it))[-1:]]
        return Blame("crashed", named[:1], causes[0]["message"], causes[0])


def _odd_ones(values: dict[int, Any]) -> list[int]:
    """The ranks that differ from a majority, if there is one."""
    alike = defaultdict(list)
    for rank, value in values.items():
        alike[value].append(rank)
    most = max(alike.values(), key=len, default=[])
    return sorted(set(values).difference(most)) if len(most) > len(values) / 2 else []
