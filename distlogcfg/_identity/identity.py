"""The types that describe a process, and the pure functions that decide its rank and role."""

from __future__ import annotations

from typing import NamedTuple

from .._common.file_names import safe_name

ROLES = ("main", "worker", "child", "launcher")


class Identity(NamedTuple):
    """Which process this is, as each record states it. What is not known is None."""

    rank: int | None
    local_rank: int | None
    world_size: int | None
    host: str
    pid: int
    role: str = "main"
    worker: int | None = None
    attempt: int | None = None
    launcher: str | None = None


class Placement(NamedTuple):
    """A process's place in a job, as a launcher's variables give it. The defaults describe a lone process."""

    launcher: str | None = None
    rank: int | None = 0
    local_rank: int | None = 0
    world_size: int | None = 1
    attempt: int | None = None
    job: str | None = None
    final: bool = False
    """True if this launcher starts the ranks themselves.

    A process that such a rank starts is then never a rank.
    """


class ChildInfo(NamedTuple):
    """What a process knows about itself from how it was started: mostly, what its parent told it."""

    role: str
    worker: int | None
    place: Placement
    variables: Placement
    """What the launcher's variables said at its start. If they change later, the new ones win."""


class StatedRank(NamedTuple):
    """A rank that comes from a process group or from the caller of `apply()`, and not from the variables."""

    rank: int | None
    world_size: int | None


def as_launcher(name: str, variables: Placement) -> ChildInfo:
    """Describes a process that is a launcher, and so has no rank. `env` is the name of an unknown one."""
    return ChildInfo(
        "launcher", None, Placement(name, rank=None, local_rank=None, world_size=None), variables
    )


def locate(
    variables: Placement, child_info: ChildInfo | None, group: StatedRank | None, explicit: StatedRank | None
) -> tuple[str, Placement]:
    """Decides a process's role and placement.

    A rank given to `apply()` wins over the process group's, which wins over the variables. A worker and a
    launcher keep what their parent told them.
    """
    role, place = "main", variables
    if child_info and (child_info.role in ("worker", "launcher") or variables == child_info.variables):
        role, place = child_info.role, child_info.place
    elif child_info and child_info.role == "main" and child_info.place.rank == variables.rank:
        # An in-process launcher is filling in its variables, and may never set them all.
        place = child_info.place if variables.launcher is None else _fill(variables, child_info.place)
        if place.launcher == "env":
            place = place._replace(launcher=child_info.place.launcher)
    if role in ("worker", "launcher"):
        return role, place
    for stated in filter(None, (None if role == "child" and has_peers(place) else group, explicit)):
        # A child that only repeats its parent's rank, as a forked copy of its group does, stays a child.
        if (
            role != "child"
            or stated.rank not in (None, place.rank)
            or stated.world_size not in (None, place.world_size)
        ):
            role, place = "main", _restate(place, stated)
    return role, place


def is_left_over(variables: Placement, earlier: Placement) -> bool:
    """Whether the variables are only the remains of earlier ones.

    Lightning removes WORLD_SIZE after a fit.
    """
    is_partial = variables.launcher == "env" and variables.world_size is None
    return (
        is_partial
        and earlier.launcher is not None
        and variables.local_rank == earlier.local_rank
        and variables.rank in (None, earlier.rank)
    )


def keep_launcher(place: Placement, earlier: Placement) -> Placement:
    """Keeps the earlier launcher's name if the script has only copied its rank into RANK."""
    is_same = (place.rank, place.world_size) == (earlier.rank, earlier.world_size)
    if is_same and place.launcher == "env" and earlier.launcher not in (None, "env"):
        local_rank = earlier.local_rank if place.local_rank is None else place.local_rank
        return place._replace(launcher=earlier.launcher, local_rank=local_rank, job=earlier.job)
    return place


def has_peers(place: Placement) -> bool:
    """Whether a launcher has started all of the job's ranks.

    A process group among their children is then not the job's.
    """
    return place.final and place.world_size != 1


def spawned_rank(parent: Placement, index: int, count: int | None) -> Placement:
    """The likely place of an `mp.spawn` child, until its process group says."""
    if parent.launcher is None or parent.rank is None or count is None:
        return Placement("mp.spawn", index, index, count, parent.attempt, parent.job)
    world_size = parent.world_size and parent.world_size * count
    return parent._replace(rank=parent.rank * count + index, local_rank=index, world_size=world_size)


def _fill(place: Placement, known: Placement) -> Placement:
    return Placement._make(old if new is None else new for new, old in zip(place, known, strict=True))


def _restate(place: Placement, stated: StatedRank) -> Placement:
    rank = place.rank if stated.rank is None else stated.rank
    world_size = stated.world_size or place.world_size
    if stated.world_size is None and (place.launcher is None or (rank or 0) >= (world_size or 0)):
        world_size = None
    local_rank = place.local_rank if place.launcher or rank == place.rank else None
    return place._replace(rank=rank, local_rank=local_rank, world_size=world_size, final=True)


def file_stem(identity: Identity) -> str:
    """The start of the names of this process's files, such as `rank00003.gpu-a1`."""
    if identity.role == "launcher":
        return f"launcher.{safe_name(identity.host)}"
    rank = "-unknown" if identity.rank is None else f"{identity.rank:05d}"
    return f"rank{rank}.{safe_name(identity.host)}"
