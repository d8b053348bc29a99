"""Keeps this process's identity current."""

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
    """Gathers the evidence that `locate` decides on.

    On its own it looks again at each call. While a profile is applied, hooks report every change,
    and `known` holds the answer in between.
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
        """The evidence may have changed."""
        self.known = None

    def watch(self, is_watched: bool) -> None:
        """Says whether hooks now report every change."""
        self._is_watched, self.known = is_watched, None

    def set_explicit(self, stated: StatedRank | None) -> None:
        self.explicit, self.known = stated, None

    def start_as_child(self, child_info: ChildInfo) -> None:
        """Called first thing in a child. What its parent claimed is in the birth, and is not its own."""
        self.child_info, self._pid = child_info, os.getpid()
        self.known = self.explicit = self._group = self._set_for_rank = None
        self._is_launcher = False

    def starts_program(self, of_program: Placement) -> bool:
        """Returns whether the program may be a rank that this process is launching.

        Some launchers set each rank's variables in their own environment while they start it. That looks
        like learning one's rank, until the variables change again.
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
        """The variables, if something confirms that they are this process's; else those that it began with.

        A program that it starts is its child if it finds these, and otherwise a rank.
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
        """Whether it is a child that was started as a program of its own, as a wrapper starts the real
        one."""
        return self.current().role == "child" and not (self.child_info or argv.is_pool_worker(sys.orig_argv))

    def with_stated_rank(self, stated: StatedRank | None) -> Tracker:
        """A copy that believes the claim, for working out what would follow from it."""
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
        """The parent's state, unless it travelled here from another host or job."""
        here = _host_name(), os.environ.get("SLURM_JOB_ID", "")
        return self.parent if self.parent and (self.parent.host, self.parent.slurm_job) == here else None

    def _process_group(self, variables: Placement) -> StatedRank | None:
        """A destroyed group is remembered until the launcher's variables change."""
        if stated := torch_state.process_group():
            self._group = (stated, variables)
        elif self._group and variables.launcher and variables != self._group[1]:
            self._group = None
        return self._group and self._group[0]


tracker = Tracker()


def pin(rank: int | None = None, world_size: int | None = None) -> Callable[[object], bool]:
    """A dictConfig filter that passes everything. Building it tells the process its rank."""
    tracker.set_explicit(StatedRank(rank, world_size))
    return lambda record: True
