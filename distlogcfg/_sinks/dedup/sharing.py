"""Chooses the folders of this process's dedup store, and gives that store to the console."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from time import time

from ..._identity import launchers
from ..._identity.console_group import reaches_other_hosts
from ..._identity.identity import Identity, Placement, file_stem
from ..._identity.launch_tokens import job_token
from ..._identity.tracker import tracker
from ..._records.content import own_record
from ..._system import paths
from ..emitter import Emitter
from .host_store import HostStoreFolder
from .store import STORE_FOLDER, DedupStore, StoreFolder

_CRASHES = "crashes"
"""The counter of the crashes that the console has held back."""


class DedupSharing:
    def __init__(self, emitter: Emitter) -> None:
        self._emitter = emitter
        self._host: HostStoreFolder | None = None
        self._job: StoreFolder | None = None
        """The store's folder in the run folder. It is used only if the job has other hosts."""
        self.since = 0.0
        """Entries in the run folder from before this time belong to an earlier run."""

    def reconfigure(self, token: str, identity: Identity) -> None:
        """Chooses the folders for a new plan.

        A launcher waits until it starts its ranks, and then takes theirs.
        """
        if identity.role != "launcher":
            self._choose(token, identity, tracker.place, os.environ)
            if identity.launcher and identity.role == "main":
                self.hold()

    def reconfigure_for_rank(self, place: Placement, environ: Mapping[str, str]) -> None:
        """In torchrun's agent: chooses the folders of the rank that it is about to start."""
        rank = self._emitter.plan.identity._replace(
            role="main", rank=place.rank, world_size=place.world_size, attempt=place.attempt
        )
        self._choose(job_token(environ, place, None), rank, place, environ)
        self.hold()

    def _choose(self, token: str, identity: Identity, place: Placement, environ: Mapping[str, str]) -> None:
        plan, local_size = self._emitter.plan, launchers.local_size(environ)
        if not (plan.collapse or plan.live):
            return
        if self._host is None or self._host.token != token:
            self.leave(sweep=True)
            # Waiting for late ranks is safe only if no later run can have the same token.
            is_unique = place.job or place.launcher == "torchrun"
            is_rank = identity.role == "main" and plan.identity.role != "launcher"
            self._host = HostStoreFolder(token, (is_unique and local_size) or 0, is_rank)
        has_other_hosts = (identity.world_size or 1) > (local_size or 1) and launchers.node_count(
            environ
        ) != 1
        if not (plan.run_dir and has_other_hosts):
            self._job = None
        elif self._job is None or self._job.path != f"{plan.run_dir}/{STORE_FOLDER}":
            # A rank whose file exists is running again, and the folder holds what the run before showed.
            if identity.role == "main":
                has_file = paths.exists(f"{plan.run_dir}/{file_stem(identity)}.jsonl")
                self.since = time() if identity.attempt or has_file else 0
            self._job = StoreFolder(f"{plan.run_dir}/{STORE_FOLDER}", self.since)

    def give_to_console(self, console_group: str, spawns: int = 0) -> None:
        """Builds the stores and hands them out.

        `spawns` counts the sets of ranks that a script has spawned one after another. Each set shows its own
        failure.
        """
        on_host = [self._host] if self._host else []
        in_job = [*on_host, self._job] if self._job else on_host
        on_console = in_job if reaches_other_hosts(console_group) else on_host
        emitter, console, scope = self._emitter, self._emitter.outputs.console, f"{console_group} {spawns}"
        emitter.dedup_store, emitter.console_dedup_store = (
            DedupStore(in_job, console_group),
            DedupStore(on_console, f"{scope} here"),
        )
        if console and console.dedup:
            console.dedup.lines.store = emitter.dedup_store
            console.dedup.failures.share(
                DedupStore(in_job, scope), emitter.console_dedup_store, self._count_crash
            )

    def _count_crash(self) -> None:
        """Counts a crash that was held back, unless the job has other hosts.

        One host's count would mislead there.
        """
        if self._host and not self._job:
            self._host.count(_CRASHES)

    def show_count(self, is_parent: bool) -> None:
        """Says how many crashes were held back. The ranks' parent does, or else the last process to end."""
        console = self._emitter.outputs.console
        if console and self._host and (count := self._host.take_count(_CRASHES, only_if_last=not is_parent)):
            words = f"{count} more {'crash' if count == 1 else 'crashes'} had the same traceback"
            console.take(own_record("distlogcfg", logging.WARNING, words, event="notice"))

    def hold(self) -> None:
        """Keeps the host's folder for as long as this process lives, so that it lasts from one epoch's
        workers to the next."""
        if self._host:
            self._host.join()

    def leave(self, sweep: bool) -> None:
        host, self._job, self._host = self._host, None, None
        if host:
            host.leave(sweep)
