"""Keeps this process's identity up to date, since a process can learn its rank long after it starts."""

from __future__ import annotations

import _socket
import os
import sys
from collections.abc import Callable
from typing import NamedTuple

from . import argv, launchers, process_state, torch_state
from .identity import (
    ChildInfo,
    Identity,
    Placement,
    StatedRank,
    as_launcher,
    is_left_over,
    keep_launcher,
    locate,
)


def _host_name() -> str:
    """The host's name.

    It spares the import of `socket`, but asks that if it is loaded, in case a test has patched it.
    """
    return str(getattr(sys.modules.get("socket"), "gethostname", _socket.gethostname)())


class _Group(NamedTuple):
    """This process's rank in torch's default group, and what the launcher's variables said at the time."""

    stated: StatedRank
    variables: Placement


class Tracker:
    """Gathers what the variables, the parent and torch say about this process, and has `locate` decide.

    Without a profile it gathers all that again at each call. Under a profile, patches report every change,
    and `known` caches the answer in between.
    """

    def __init__(self) -> None:
        self.known: Identity | None = None
        """The cached identity. None if it has to be worked out."""
        self.explicit: StatedRank | None = None
        """The rank that the program has given to `apply()`."""
        self.child_info: ChildInfo | None = None
        """What this process was told about itself, if it was forked or started by multiprocessing."""
        self._is_watched = False
        self.parent = process_state.decode(os.environ)
        """The state that the process which started this one left in the environment."""
        self.place, self.variables = Placement(), Placement()
        """The placement that was last decided on, and the one that the launcher's variables alone gave then.
        """
        self._group: _Group | None = None
        self._latest: Identity | None = None
        """The last answer. Unlike `known` it is never dropped."""
        self._pid = os.getpid()
        self._at_start = launchers.detect(os.environ)
        """What the launcher's variables said when this process started."""
        self._set_for_rank: Placement | None = None
        """Variables that this process set in its own environment and then started a subprocess with.

        It may be a launcher.
        """
        self._is_launcher = False
        """Whether a further change of the variables has confirmed that."""

    def current(self) -> Identity:
        return self.known or self._detect()

    def forget(self) -> None:
        """Drops the cached identity. Call when something that decides it may have changed."""
        self.known = None

    def watch(self, is_watched: bool) -> None:
        """Turns the cache on or off. Turn it on only while patches report every change."""
        self._is_watched, self.known = is_watched, None

    def set_explicit(self, stated: StatedRank | None) -> None:
        """Sets the rank that the program has stated, or with None removes it."""
        self.explicit, self.known = stated, None

    def start_as_child(self, child_info: ChildInfo) -> None:
        """Call first thing in a new child. It drops what the parent had learnt about itself."""
        self.child_info, self._pid = child_info, os.getpid()
        self.known = self.explicit = self._group = self._set_for_rank = None
        self._is_launcher = False

    def starts_program(self, of_program: Placement) -> bool:
        """Call when this process starts a subprocess.

        Returns whether that may be a rank which this process launches.

        `of_program` is what the subprocess's variables say. Some launchers set each rank's variables in their
        own environment while they start it. At first that looks as if the process had learnt its own rank,
        and only the next change shows that it is a launcher.
        """
        variables = launchers.detect(os.environ)
        self._check_for_launcher(variables)
        gets_our_variables = of_program.launcher and of_program == variables
        if gets_our_variables and variables != self.own_variables(variables):
            self._set_for_rank = variables
        has_launcher_role = self._latest is not None and self._latest.role == "launcher"
        may_be_launcher = self._is_launcher or self._set_for_rank or has_launcher_role
        return bool(may_be_launcher and of_program.launcher and of_program != self._at_start)

    def own_variables(self, variables: Placement) -> Placement:
        """Decides whether the present variables describe this process, or were only set for a subprocess.

        They describe it if they give the place that it started with, or if it has a process group or a stated
        rank. Otherwise this returns the variables that it started with. A subprocess that finds the result in
        its environment is a child, and one that finds others is a rank.
        """
        child_info = self.child_info
        first_variables, first_place = (
            (child_info.variables, child_info.place) if child_info else (self._at_start, self._at_start)
        )
        agrees = (
            first_place.launcher
            and first_place.rank == variables.rank
            and first_place.world_size == variables.world_size
        )
        return variables if agrees or self._group or self.explicit else first_variables

    def _check_for_launcher(self, variables: Placement) -> None:
        if self._set_for_rank and (variables == self._at_start or variables.rank != self._set_for_rank.rank):
            self._is_launcher, self.known = True, None

    def is_program(self) -> bool:
        """Whether this is a subprocess that runs its own script, as when a wrapper starts the real one."""
        return self.current().role == "child" and not (self.child_info or argv.is_pool_worker(sys.orig_argv))

    def with_stated_rank(self, stated: StatedRank | None) -> Tracker:
        """Returns a copy that takes this rank as given, for `distlogcfg.render()`."""
        copy = object.__new__(Tracker)
        vars(copy).update(vars(self), explicit=stated, known=None)
        return copy

    def _detect(self) -> Identity:
        host, variables = _host_name(), launchers.detect(os.environ)
        if self._group and is_left_over(variables, self._group.variables):
            variables = self._group.variables
        child_info = self._find_child_info()
        group = self._process_group(variables)
        self._check_for_launcher(variables)
        if self._is_launcher and not (group or self.explicit):
            child_info = as_launcher("env", variables)
        role, place = locate(variables, child_info, group, self.explicit)
        if self._latest and (self._latest.pid, self._latest.role) == (os.getpid(), role):
            place = keep_launcher(place, self.place)
        worker = child_info.worker if child_info else None
        rank, local_rank, world_size = place.rank, place.local_rank, place.world_size
        identity = Identity(
            rank, local_rank, world_size, host, os.getpid(), role, worker, place.attempt, place.launcher
        )
        self.place, self.variables = place, variables
        if identity != self._latest:
            self._latest = identity  # otherwise the same object, which caches compare by identity
        if self._is_watched:
            self.known = self._latest
        return self._latest

    def _find_child_info(self) -> ChildInfo | None:
        is_forked = self._pid != os.getpid()
        if self.child_info and not is_forked:
            return self.child_info
        earlier = self.child_info or self._child_info_as_program()
        process = torch_state.current_child()
        if process is None and not is_forked:
            return earlier
        return self._as_unprepared_child(process, earlier, is_forked)

    def _as_unprepared_child(self, process: object, earlier: ChildInfo | None, is_forked: bool) -> ChildInfo:
        """Works out what a child is whose parent had no profile, and so told it nothing."""
        if is_forked and self._latest:  # this tracker is a copy of the parent's
            role, place = self._latest.role, self.place
            self._at_start = self.variables
        else:
            role, place = locate(self._at_start, earlier, self._group and self._group.stated, self.explicit)
        child_info = torch_state.child_info_of(process, role, place, self._at_start)
        if not torch_state.is_reimporting_main():  # until that is over, the child's target is not known
            self.start_as_child(child_info)
        return child_info

    def _child_info_as_program(self) -> ChildInfo | None:
        """What a process that began with `exec` knows of itself: that it is a launcher, or a rank's
        subprocess."""
        if name := argv.launcher_name(sys.orig_argv):
            return as_launcher(name, self._at_start)
        parent = self.local_parent()
        if parent is None or parent.role == "launcher" or parent.variables != self._at_start:
            return None
        replaced_itself = parent.pid == self._pid and parent.role == "main"  # by exec
        return None if replaced_itself else ChildInfo("child", None, parent.place, parent.variables)

    def local_parent(self) -> process_state.ProcessState | None:
        """The parent's state, or None if the variable was carried here from another host or job."""
        here = _host_name(), os.environ.get("SLURM_JOB_ID", "")
        return self.parent if self.parent and (self.parent.host, self.parent.slurm_job) == here else None

    def _process_group(self, variables: Placement) -> StatedRank | None:
        """The rank in torch's default group.

        A destroyed group still counts until the launcher's variables change.
        """
        if stated := torch_state.process_group():
            self._group = _Group(stated, variables)
        elif self._group and variables.launcher and variables != self._group.variables:
            self._group = None
        return self._group and self._group.stated


tracker = Tracker()


def pin(rank: int | None = None, world_size: int | None = None) -> Callable[[object], bool]:
    """Returns a filter that passes everything. A dictConfig builds it only to tell the process its rank."""
    tracker.set_explicit(StatedRank(rank, world_size))
    return lambda record: True
