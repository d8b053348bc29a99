"""What launchers and log collectors put before a process's lines. Prefixes stack, in any order."""

import re
from typing import Any, NamedTuple

from ..._common.times import parse_time

_PREFIX = re.compile(
    "|".join(
        (
            r"\[rank(?P<rank>\d{1,9})\]:",  # torch
            r"\[[A-Za-z_]+(?P<local>\d{1,9})\]:",  # torchrun --tee
            r"\[\d+,(?P<mpi>\d{1,9})\]<std...>: ?",  # Open MPI 4
            r"\[\S+@\d+,(?P<mpi5>\d{1,9})\]<std...>: ?",
            r"\((?P<actor>raylet[^()]{0,40}|[^()]{0,200}?\bpid=\d+[^()]{0,60})\) ",  # Ray, vLLM
            r"\[(?P<pod>pod/[\w.-]+/[\w.-]+)\] ",  # kubectl --prefix
            # CRI, and --timestamps of kubectl and Docker, whose nanoseconds no Python program writes
            r"(?P<time>\d{4}-\d\d-\d\dT[\d:]{8}(?:\.\d+(?:Z|[+-][\d:]{5})(?= std... [FP])|\.\d{7,9}Z))"
            r"(?: std... [FP])? ",
            r"(?P<service>[a-z][\w.-]*[-_]\d+) +\| ",  # Docker Compose
            r" *(?P<task>\d{1,6}): ",  # srun --label
            r"\[(?P<hydra>\d{1,6})\] ",  # MPICH's -prepend-rank
            r"(?P<host>[a-z0-9][A-Za-z0-9_.-]{0,80}): ",  # pdsh
        )
    )
)
_STARTS_A_LINE = re.compile(
    r"""\[rank\d+\]:|\[default\d+\]:|\{"(?:time|@timestamp)":|Traceback \(most|slurmstepd"""
    r"""|\[?20\d\d-\d\d-\d\d[ T]\d"""
    r"""|\[?[IWEF]\d{3,4} \d\d:"""
    r"|\[?(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)\b|\S+:\d+:\d+ \[\d+\] .*NCCL"
)
"""How real lines start. A mere number or word counts as a prefix only if such a start follows it."""
_LABEL = re.compile(r"(?m)^ *(\d{1,6}): ")
_WORKERS = re.compile(r"Running on the following workers: (\S+)")
_MAX_KNOWN = 100_000


class Prefix(NamedTuple):
    text: str
    """Equal for the lines of one process."""
    fields: dict[str, Any]
    """What it says of the record."""
    is_torchs_hook: bool = False
    """Whether torch's exception hook wrote it. Only that puts a space after the rank."""
    is_filtered: bool = False
    """Whether it is the prefix of `torchrun --role rank --tee`, which scripts use together with a filter on
    ranks."""


NO_PREFIX = Prefix("", {})


def prefix_like(line: str) -> str:
    """What could be a prefix at its start."""
    return match[0] if (match := _PREFIX.match(line.removeprefix("\ufeff"))) else ""


class Prefixes:
    """Takes the prefixes off one input's lines, and learns from the lines what they mean."""

    def __init__(self) -> None:
        self.tasks_are_ranks = True
        """Whether srun's task numbers are ranks. They are not if srun starts one torchrun for each node."""
        self._hosts: set[str] = set()
        self._has_labels = False
        self._offsets: dict[object, int] = {}
        """For each node, what to add to a local rank."""
        self._offsets_learnt = 0

    def knowledge(self) -> object:
        """A value that changes whenever the meaning of a prefix may have changed."""
        return self.tasks_are_ranks, self._has_labels, len(self._hosts), self._offsets_learnt

    def preview(self, text: str) -> None:
        """Looks ahead at the next lines, to see whether they have srun's labels.

        Those are on nearly all lines, and recur.
        """
        for workers in _WORKERS.findall(text):
            self._hosts.update(workers.split(","))
        if not self._has_labels:
            labels = _LABEL.findall(text[:20_000])
            lines = text[:20_000].strip().count("\n") + 1
            lines -= text[:20_000].count("\nsrun: ")  # its own have none
            self._has_labels = len(labels) > max(0.8 * lines, len(set(labels)))

    def split(self, line: str) -> tuple[Prefix, str]:
        match = _PREFIX.match(line)
        if match is None:
            return NO_PREFIX, line
        found: dict[str, str] = {}
        end, speaker, is_role_rank = 0, "", False
        while match and (name := match.lastgroup or "") and self._is_prefix(name, match, line):
            if name == "rank" and name in found:
                found["local"], is_role_rank = found["rank"], True
            elif name in found and name != "actor":
                break
            found[name], end = match[name], match.end()
            speaker += "" if name == "time" else match[0].strip()
            match = _PREFIX.match(line, end)
        if not found:
            return NO_PREFIX, line
        is_hook = (
            list(found)[-1] in ("rank", "local") and "rank" in found and line[end : end + 1] in (" ", "\xa0")
        )
        fields = self._fields(found)
        return Prefix(speaker, fields, is_hook, is_role_rank), line[end + 1 if is_hook else end :]

    def learn(self, prefix: Prefix, rank: int | None) -> None:
        """Learns how to read a prefix, from a line that states its own rank."""
        task, local = prefix.fields.get("_task"), prefix.fields.get("local_rank")
        if rank is not None and local is not None and len(self._offsets) < _MAX_KNOWN:
            node = task, prefix.fields.get("host")
            if self._offsets.get(node) != rank - local:
                self._offsets_learnt += 1
            self._offsets[node] = rank - local
        if task is not None and rank != task:
            self.tasks_are_ranks = False

    def _is_prefix(self, name: str, match: re.Match[str], line: str) -> bool:
        if name not in ("task", "hydra", "host") or (name == "task" and self._has_labels):
            return True
        value = match[name]
        if name == "host" and (value in self._hosts or re.fullmatch(r"\d+(\.\d+){3}", value)):
            return True
        if name == "host" and not (
            re.search(r"[\d-]", value) and not value.isdecimal() and value[:5] != "slurm"
        ):
            return False
        if not _STARTS_A_LINE.match(line, match.end()):
            return name == "hydra" and value in self._hosts
        self._has_labels |= name == "task"
        if name != "task" and len(self._hosts) < _MAX_KNOWN:
            self._hosts.add(value)
        return True

    def _fields(self, found: dict[str, str]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if label := next(
            (found[launcher] for launcher in ("task", "mpi", "mpi5", "hydra") if launcher in found), None
        ):
            fields["_task"] = int(label)
        if actor := found.get("actor"):
            names = {
                "pid": r"pid=(\d{1,9})",
                "rank": r"(?:rank=|Worker_TP)(\d{1,9})\b",
                "host": r"ip=([\w.]+)",
            }
            values = {
                name: match[1] for name, pattern in names.items() if (match := re.search(pattern, actor))
            }
            fields.update({name: value if name == "host" else int(value) for name, value in values.items()})
            if actor.startswith("raylet"):
                fields["logger"] = "raylet"
        if host := found.get("host") or found.get("pod", "/").split("/")[1] or found.get("service"):
            fields["host"] = host
        if "time" in found:
            fields["time"] = parse_time(found["time"])
        if "local" in found:
            fields["local_rank"] = int(found["local"])
        if "rank" in found:
            fields["rank"] = int(found["rank"])
            self.learn(Prefix("", fields), fields["rank"])
        elif "local" in found:
            offset = self._offsets.get((fields.get("_task"), fields.get("host")))
            if offset is not None:
                fields["rank"] = offset + fields["local_rank"]
        elif "_task" in fields and self.tasks_are_ranks:
            fields["rank"] = fields["_task"]
        return fields
