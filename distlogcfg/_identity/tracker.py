"""Keeps this process's identity up to date, since a process can learn its rank long after it starts."""

from __future__ import annotations

import _socket
import os
import sys
from collections.abc import Callable

from . import argv, launchers, process_state, torch_state
from .identity import ChildInfo, Identity, Placement, StatedRank, is_left_over, keep_launcher, locate


def _host_name() -> str:
    """Importing `socket` for this would add a twentieth to the start of every process."""
    return str(getattr(sys.modules.get("socket"), "gethostname", _socket.gethostname)())


class Tracker:
    """Gathers what the variables, the parent and torch say about this process, and has `locate` decide.

    Without a profile it gathers all that again at each call. Under a profile, patches report every change,
    and `known` caches the answer in between.
    """

    def __init__(self) -> None:
        self.known: Identity | None = None
        self.explicit: StatedRank | None = None
        self.child_info: ChildInfo | None = None
        """Set in a process that was forked, or started by multiprocessing."""
        self._is_watched = False
        self.parent = process_state.decode(os.environ)
        self.place, self.variables = Placement(), Placement()
        self._group: tuple[StatedRank, Placement] | None = None
        self._latest: Identity | None = None
        self._pid = os.getpid()
        self._at_start = launchers.detect(os.environ)
        self._set_for_rank: Placement | None = None
        """Variables that this process set in its own environment, and then started a program with."""
        self._is_launcher = False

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
        """Call when this process starts a subprocess. Returns whether that may be a rank that it launches.

        Some launchers set each rank's variables in their own environment while they start it. At first that
        looks as if the process had learnt its own rank. It shows itself a launcher when the variables change
        again.
        """
        variables = launchers.detect(os.environ)
        self._check_for_launcher(variables)
        if of_program.launcher and of_program == variables and variables != self.own_variables(variables):
            self._set_for_rank = variables
        is_launcher = (
            self._is_launcher or self._set_for_rank or (self._latest and self._latest.role == "launcher")
        )
        return bool(is_launcher and of_program.launcher and of_program != self._at_start)

    def own_variables(self, variables: Placement) -> Placement:
        """The variables that describe this process: the present ones if anything confirms them, or else its
        first.

        A subprocess that finds these same variables is this process's child. One that finds others is a rank.
        """
        child_info = self.child_info
        began, place = (
            (child_info.variables, child_info.place) if child_info else (self._at_start, self._at_start)
        )
        agrees = place.launcher and place.rank == variables.rank and place.world_size == variables.world_size
        return variables if agrees or self._group or self.explicit else began

    def _check_for_launcher(self, variables: Placement) -> None:
        if self._set_for_rank and (variables == self._at_start or variables.rank != self._set_for_rank.rank):
            self._is_launcher, self.known = True, None

    def is_program(self) -> bool:
        """Whether this is a subprocess that runs its own script, as when a wrapper starts the real one."""
        return self.current().role == "child" and not (self.child_info or argv.is_pool_worker(sys.orig_argv))

    def with_stated_rank(self, stated: StatedRank | None) -> Tracker:
        """Returns a copy that takes this rank as given, so that `render()` changes nothing."""
        copy = object.__new__(Tracker)
        vars(copy).update(vars(self), explicit=stated, known=None)
        return copy

    def _detect(self) -> Identity:
        host, variables = _host_name(), launchers.detect(os.environ)
        if self._group and is_left_over(variables, self._group[1]):
            variables = self._group[1]
        child_info = self._find_child_info()
        group = self._process_group(variables)
        self._check_for_launcher(variables)
        if self._is_launcher and not (group or self.explicit):
            child_info = ChildInfo("launcher", None, Placement("env", None, None, None), variables)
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
        if self.child_info and self._pid == os.getpid():
            return self.child_info
        parent = self.child_info or self._child_info_as_program()
        process = torch_state.current_child()
        if process is None and self._pid == os.getpid():
            return parent
        # A child that nobody prepared: its parent had no profile applied.
        role, place = locate(self._at_start, parent, self._group and self._group[0], self.explicit)
        if self._pid != os.getpid() and self._latest:
            role, place, self._at_start = self._latest.role, self.place, self.variables
        child_info = torch_state.child_info_of(process, role, place, self._at_start)
        if not torch_state.is_reimporting_main():
            self.start_as_child(child_info)
        return child_info

    def _child_info_as_program(self) -> ChildInfo | None:
        if name := argv.launcher_name(sys.orig_argv):
            return ChildInfo("launcher", None, Placement(name, None, None, None), self._at_start)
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
            self._group = (stated, variables)
        elif self._group and variables.launcher and variables != self._group[1]:
            self._group = None
        return self._group and self._group[0]


tracker = Tracker()


def pin(rank: int | None = None, world_size: int | None = None) -> Callable[[object], bool]:
    """Returns a filter that passes everything. A dictConfig builds it only to tell the process its rank."""
    tracker.set_explicit(StatedRank(rank, world_size))
    return lambda record: True
