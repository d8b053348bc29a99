"""Chooses the folders in which this process makes its claims, and gives them to the console."""

from __future__ import annotations

import os
from time import time

from .. import _paths
from .._identity import launchers, run_id
from .._identity.tracker import tracker
from .._plan.model import Plan
from .._sinks.claims import FOLDER, ClaimFolder, Claims
from .._sinks.emit import Emitter
from .._sinks.host_folder import HostFolder


class SharedClaims:
    _host: HostFolder | None = None
    _job: ClaimFolder | None = None
    """In the run folder, if the job has other hosts."""
    since = 0.0
    """What was claimed in the run folder before this time is from an earlier run."""

    def follow(self, plan: Plan, token: str, audience: str, emitter: Emitter) -> None:
        who, repeats = plan.who, emitter.outputs.console and emitter.outputs.console.repeats
        if not (repeats or plan.live) or who.role == "launcher":
            return
        local_size = launchers.local_size(os.environ)
        if self._host is None or self._host.token != token:
            self.leave(sweep=True)
            # Waiting for late ranks is safe only if no later run can have the same token.
            is_unique = tracker.place.job or tracker.place.launcher == "torchrun"
            self._host = HostFolder(token, (is_unique and local_size) or 0, is_rank=who.role == "main")
        if who.launcher and who.role == "main":
            self._host.join()
        has_other_hosts = (who.world_size or 1) > (local_size or 1) and launchers.node_count(os.environ) != 1
        self._follow_run_folder(
            plan, f"{plan.run_dir}/{FOLDER}" if plan.run_dir and has_other_hosts else None
        )
        emitter.claims = Claims([self._host, self._job] if self._job else [self._host], audience)
        if repeats:
            repeats.claims = emitter.claims

    def _follow_run_folder(self, plan: Plan, path: str | None) -> None:
        if path is None:
            self._job = None
        elif self._job is None or self._job.path != path:
            # A rank whose file exists is running again, and the folder holds what the run before showed.
            if plan.who.role == "main":
                has_file = _paths.exists(f"{plan.run_dir}/{run_id.file_stem(plan.who)}.jsonl")
                self.since = time() if plan.who.attempt or has_file else 0
            self._job = ClaimFolder(path, self.since)

    def hold(self) -> None:
        """Call before a child starts. That keeps the host's folder from one epoch's workers to the next."""
        if self._host:
            self._host.join()

    def leave(self, sweep: bool) -> None:
        host, self._job, self._host = self._host, None, None
        if host:
            host.leave(sweep)
