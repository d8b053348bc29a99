"""Filters that decide by level, logger and process."""

import logging
import re
from collections.abc import Iterable, Mapping

from .._common.levels import lookup, parse_level
from .._common.ranks import parse_selector
from .._common.suggestions import suggest
from .._identity.identity import ROLES, Identity
from .._identity.tracker import tracker
from .content import content_of, event_name, is_vital, message_of, writer_of
from .redaction.redactor import Redact, Redactor

Level = int | str
LevelOrTable = Level | Mapping[str, Level]
"""One level, or one for each logger and all below it, where the root's key is ''."""
Ranks = int | str | Iterable[int | str]


class LevelFilter(logging.Filter):
    """Passes records at or above a level that depends on the logger.

    With `labels`, it also gives records the attributes that a format such as `%(rank)s` needs. With `mute`,
    it drops those below ERROR whose message matches. With `redact`, it masks the secrets in them. With
    `events`, it passes only distlogcfg's events of those names.
    """

    def __init__(
        self,
        *,
        levels: LevelOrTable,
        labels: bool = False,
        mute: Iterable[str] = (),
        redact: Redact = False,
        events: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self._labels, self._redactor = LabelFilter() if labels else None, Redactor.of(redact)
        self._mute = [re.compile(pattern) for pattern in ([mute] if isinstance(mute, str) else mute)]
        self._events = frozenset([events] if isinstance(events, str) else events)
        table = levels if isinstance(levels, Mapping) else {"": levels}
        self._levels = {"": logging.WARNING, **{name: parse_level(level) for name, level in table.items()}}

    def filter(self, record: logging.LogRecord) -> bool:
        if self._events and event_name(record) not in self._events:
            return False
        if self._mute and self._is_muted(record):
            return False
        if self._redactor:
            self._redactor.change(record)
        if self._labels:
            self._labels.filter(record)
        return record.levelno >= lookup(self._levels, record.name) or self._admits(tracker.current())

    def _is_muted(self, record: logging.LogRecord) -> bool:
        if is_vital(record):
            return False
        texts = [content_of(record)[0] if isinstance(record.msg, dict) else message_of(record)]
        if record.name == "py.warnings":  # people copy it from a console that names the category
            texts.append(f"{record.__dict__.get('category')}: {texts[0]}")
        return any(pattern.search(text) for pattern in self._mute for text in texts)

    def _threshold(self, logger: str, identity: Identity) -> int:
        """The lowest level that passes for this logger.

        The emitter caches it while the identity stays the same.
        """
        return 0 if self._admits(identity) else lookup(self._levels, logger)

    def _admits(self, identity: Identity) -> bool:
        """Whether all of this process's records pass, whatever their level."""
        return False


class RankFilter(LevelFilter):
    """Passes all records of the chosen ranks, and those at level `always` or above from the rest.

    `ranks` and `local_ranks` are selectors such as `0`, `"0,8"`, `"0-3"`, `"last"` or `"all"`. Where
    both are given both must hold; with neither, rank 0 is chosen.
    """

    def __init__(
        self, ranks: Ranks | None = None, local_ranks: Ranks | None = None, always: LevelOrTable = "WARNING"
    ) -> None:
        super().__init__(levels=always)
        if ranks is None:
            ranks = 0 if local_ranks is None else "all"
        self._ranks = parse_selector(ranks, ("all", "last"))
        self._local_ranks = parse_selector("all" if local_ranks is None else local_ranks, ("all",))

    def _admits(self, identity: Identity) -> bool:
        return self._ranks.matches(
            identity.rank, identity.local_rank, identity.world_size
        ) and self._local_ranks.matches_local(identity.rank, identity.local_rank)


class WorkerFilter(LevelFilter):
    """Passes all records of the chosen processes, and those at level `always` or above from the rest.

    `roles` names one or more of main, worker, child and launcher; the default is main. `workers`
    is a selector of the DataLoader workers to pass as well, and narrows the role `worker` to them.
    """

    def __init__(
        self,
        roles: str | Iterable[str] | None = None,
        workers: Ranks | None = None,
        always: LevelOrTable = "WARNING",
    ) -> None:
        super().__init__(levels=always)
        names = ["main"] if roles is None else roles.split(",") if isinstance(roles, str) else roles
        self._roles = {name.strip().lower() for name in names}
        for role in self._roles.difference(ROLES):
            raise ValueError(f"{role!r} is not a role; {suggest(role, ROLES)}")
        self._workers = None if workers is None else parse_selector(workers, ("all",))

    def _admits(self, identity: Identity) -> bool:
        if identity.role == "worker" and self._workers:
            return self._workers.matches(identity.worker, None, None)
        return identity.role in self._roles


class LabelFilter(logging.Filter):
    """Gives records the attributes that a format such as `%(rank)s` needs.

    Stored dictConfigs name this class.
    """

    def filter(self, record: logging.LogRecord) -> bool:
        for name, value in writer_of(record)._asdict().items():
            record.__dict__.setdefault(name, value)
        return True
