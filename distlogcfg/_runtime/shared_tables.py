"""Opens the tables of what the job has shown on this host and on all hosts, and gives them to the console."""

from __future__ import annotations

import os
from time import time

from .. import _paths
from .._identity import launchers, run_id
from .._identity.tracker import tracker
from .._plan.model import Plan
from .._sinks.claims import Claims
from .._sinks.emit import Emitter
from .._sinks.host_repeats import HostTable
from .._sinks.job_repeats import FOLDER, JobRepeats


class SharedTables:
    _host: HostTable | None = None
    _job: JobRepeats | None = None
    since = 0.0
    """What the job's table says of the time before this is from an earlier run."""

    def follow(self, plan: Plan, token: str, audience: str, emitter: Emitter) -> None:
        who, repeats = plan.who, emitter.outputs.console and emitter.outputs.console.repeats
        if not (repeats or plan.live) or who.role == "launcher":
            return
        local_size = launchers.local_size(os.environ)
        if self._host is None or self._host.token != token:
            self.leave(sweep=True)
            # Waiting for late ranks is safe only if no later run can have the same token.
            is_unique = tracker.place.job or tracker.place.launcher == "torchrun"
            self._host = HostTable(token, (is_unique and local_size) or 0, is_rank=who.role == "main")
        if who.launcher and who.role == "main":
            self._host.join()
        has_other_hosts = (who.world_size or 1) > (local_size or 1) and launchers.node_count(os.environ) != 1
        self._follow_folder(plan, plan.run_dir and has_other_hosts and f"{plan.run_dir}/{FOLDER}")
        emitter.claims = Claims(self._host, self._job, self.since, audience)
        if repeats:
            repeats.claims = emitter.claims

    def _follow_folder(self, plan: Plan, path: str | bool | None) -> None:
        if self._job and self._job.path != path:
            self._job = None
        if isinstance(path, str) and path and not self._job:
            self._job = JobRepeats(path, self._host.path if self._host else plan.who.host)
            # A rank whose file exists is running again, and the table holds what the run before showed.
            if plan.who.role == "main":
                is_rerun = plan.who.attempt or _paths.exists(
                    f"{plan.run_dir}/{run_id.file_stem(plan.who)}.jsonl"
                )
                self.since = time() if is_rerun else 0

    def hold(self) -> None:
        """Keeps the shared table of repeats open.

        Before a child starts. That keeps the table from one epoch's workers to the next.
        """
        if self._host:
            self._host.join()

    def leave(self, sweep: bool) -> None:
        host, self._job, self._host = self._host, None, None
        if host:
            host.leave(sweep)
