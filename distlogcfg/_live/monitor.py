"""The monitor thread of a live rank. It holds no lock of logging's while it waits for the run folder."""

from __future__ import annotations

import _thread
import difflib
import logging
import math
import os
import signal
import threading
from collections.abc import Callable
from random import Random
from time import monotonic, sleep, thread_time, time
from typing import Any, Protocol

from .._capture.stock import logging_lock
from .._common.levels import OFF, level_name
from .._common.stack_frames import place
from .._identity.process_state import ProcessState
from .._plan.plan import Live
from .._profile.problems import ProfileError
from .._profile.profile import LevelChange, Profile, version_of
from .._records.content import EVENT, own_record
from .._sinks.emitter import Emitter
from . import requests, stack_sample, workers
from .heartbeat import HeartbeatBuilder
from .reload import reloaded
from .requests import Inbox, Request
from .sampler import Sampler

_LOGGER = "distlogcfg"
_STALL = "stall"
_ONE_STALL = 86_400.0
"""Seconds for which only one rank warns of a stall on the console, unless that rank moves again."""
_PAUSE = 0.2
"""Seconds between two checks that tell whether a stack or a file is still changing."""
_LONGEST_OUTDATED = 30.0
"""Seconds for which the last answer of a rank that others wait for may be out of date."""
_JITTER = 0.75, 1.25
"""Rounds vary in length, so as not to fall in step with a loop of the program's."""
_STOP_TIMEOUT = 1.0
"""Seconds that the thread gets to end."""
_MAX_CHANGES = 100
_OWN_LOGGERS = ("", _LOGGER, "stdout", "stderr", "progress", "py", "py.warnings", "py.unraisable")


class Owner(Protocol):
    """What the monitor needs of the `Session`."""

    profile: Profile
    state: ProcessState
    emitter: Emitter

    def change_levels(self, changes: tuple[LevelChange, ...]) -> None: ...
    def apply(self, profile: Profile, state: ProcessState, closes_previous: bool) -> None: ...


class Monitor:
    def __init__(self, owner: Owner) -> None:
        """Starts the thread. `threading` does not know it, so a program's joins and counts leave it out."""
        self._owner, self._emitter = owner, owner.emitter
        self._wake_up, self._is_over = threading.Event(), False
        self._sampler = Sampler()
        self._heartbeat = HeartbeatBuilder(self._sampler.recorder)
        self._stalled_for, self._warned_for_job = 0.0, False
        self._has_said_still = False
        """Whether its last answer said that it is not moving.

        Readers believe that until it says otherwise.
        """
        self._has_said_working: bool | None = None
        """Whether it last said that it is working, while other ranks were stalled.

        None once it has made a collective call again.
        """
        self._has_moved_since, self._was_right_at = False, 0.0
        self._random = Random()  # the module's own would disturb the program's seed
        self._heard_of_stall = -math.inf
        self._inboxes: dict[str, Inbox] = {}
        """By run folder."""
        self._refused: object = None
        self._has_ended = threading.Event()
        self._ident = _thread.start_new_thread(self._run, ())

    def wake(self) -> None:
        """Makes the thread start its next round at once. Call when the plan has changed."""
        self._wake_up.set()

    def open_inbox(self) -> Inbox | None:
        """The inbox of the present run folder, if there is one. The first call makes it.

        Call before the start record is written. From then on a command may ask this rank, though the thread
        may not have run yet.
        """
        run_dir = self._emitter.plan.run_dir
        if run_dir is None:
            return None
        # If two threads make one at once, the first is kept.
        return self._inboxes.get(run_dir) or self._inboxes.setdefault(run_dir, Inbox(run_dir))

    def stop(self) -> None:
        """Ends the thread. The wait for it is short, since it may be stuck in the file system.

        A thread that is left when Python shuts down keeps logging's objects alive, and through them the
        program's globals, whose open files are then never flushed. Inside torch it can abort the process.
        """
        self._is_over = True
        self._sampler.recorder.close()
        self._wake_up.set()
        if threading.get_ident() != self._ident:
            self._has_ended.wait(_STOP_TIMEOUT)

    def _run(self) -> None:
        try:
            self._watch()
        finally:
            self._has_ended.set()

    def _watch(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # they are for the program
        share = (self._emitter.plan.identity.rank or 0) * 0.618034 % 1  # spreads the ranks over an interval
        steps: tuple[Callable[[], None], ...]
        steps = self._watch_progress, self._watch_work, self._take_requests
        steps += self._expire_levels, self._watch_profile
        if self._emitter.plan.identity.role == "worker":
            steps = (workers.Publisher().publish,)
        started, spent = monotonic(), thread_time()
        round_due, heartbeat_at = started, started
        while not self._is_over:
            if self._wake_up.is_set() or monotonic() >= round_due:
                self._wake_up.clear()
                for step in steps:
                    self._try(step)
                round_due = monotonic() + self._round * (share or self._random.uniform(*_JITTER))
                share = 0
            pause = round_due - monotonic()
            period = self._live.heartbeat if self._has_heartbeat else 0
            if period:
                self._try(lambda: self._heartbeat.add(self._sampler.sample_stack_only()))
                if monotonic() >= heartbeat_at + period:
                    heartbeat_at = max(heartbeat_at + period, monotonic() - period / 2)
                    self._try(self._write_heartbeat)
                before, spent = spent, thread_time()
                pause = min(
                    pause, self._heartbeat.pause(period, spent - before), heartbeat_at + period - monotonic()
                )
            self._wake_up.wait(max(pause, 0))

    @property
    def _round(self) -> float:
        is_worker = self._emitter.plan.identity.role == "worker"
        return min(self._live.interval, workers.PERIOD) if is_worker else self._live.interval

    @property
    def _has_heartbeat(self) -> bool:
        return self._emitter.plan.identity.role == "main" and bool(self._emitter.plan.run_dir)

    def _write_heartbeat(self) -> None:
        self._write(logging.INFO, "heartbeat", False, event="heartbeat", **self._heartbeat.build())

    def _try(self, step: Callable[[], None]) -> None:
        try:
            if not self._is_over:
                step()
        except Exception:
            pass  # it must never reach the job, and the next round tries again

    @property
    def _live(self) -> Live:
        return self._emitter.plan.live or Live(1, 0)

    def _watch_progress(self) -> None:
        emitter, sampler, stall = self._emitter, self._sampler, self._live.stall
        has_logged, emitter.is_active = emitter.is_active, False
        sampler.sample_all(has_logged, self._live.interval)
        if not (self._stalled_for or self._has_said_still or 0 < stall <= sampler.progress.without_calls):
            return
        if not (still := sampler.still()):
            self._report_move()
        elif self._stalled_for:
            self._stalled_for = still
        elif 0 < stall <= still and not self._is_excused():
            self._stalled_for = still
            self._report_stall()

    def _is_excused(self) -> bool:
        is_alone = self._emitter.plan.identity.launcher is None
        return self._sampler.is_idle_by_design(is_alone) or self._sampler.works_unhindered(self._live)

    def _watch_work(self) -> None:
        """While other ranks wait for this one, writes a new answer whenever the last is out of date.

        It says at once that it has stopped working, and waits a while before it says the opposite.
        """
        if not self._sampler.progress.without_calls:
            self._has_said_working = None
        if self._has_said_working is None:
            return
        is_working, now = self._sampler.is_working(self._live), monotonic()
        if is_working == self._has_said_working and not self._has_moved_since:
            self._was_right_at = now
        elif (self._has_said_working and not is_working) or now - self._was_right_at > self._longest_outdated:
            self._has_said_working = is_working
            self._say_where()

    @property
    def _longest_outdated(self) -> float:
        return min(self._live.stall / 2, _LONGEST_OUTDATED)

    def _report_move(self) -> None:
        if self._stalled_for:
            message = f"moving again after {self._stalled_for:.0f} s without progress"
            self._write(
                logging.INFO, message, self._warned_for_job, event="resume", seconds=round(self._stalled_for)
            )
            if self._warned_for_job:
                self._emitter.dedup_store.release(_STALL)
        elif self._has_said_still:
            self._write(logging.INFO, "has moved since its answer", False, event="moved")
        self._has_moved_since |= bool(self._stalled_for or self._has_said_still)
        self._stalled_for, self._has_said_still = 0, False

    def _report_stall(self) -> None:
        now, plan = time(), self._emitter.plan
        message = (
            f"no progress for {self._stalled_for:.0f} s: rank {plan.identity.rank} {self._sampler.doing()}"
        )
        message += f"; `distlogcfg stacks {plan.run_dir}` tells who waits for whom" if plan.run_dir else ""
        record = self._snapshot(logging.WARNING, message, event="stall")
        self._has_said_working = record.__dict__[EVENT].get("working", False)
        self._emitter.write_to_file(record, is_progress=False)
        self._warned_for_job = self._emitter.dedup_store.is_first(_STALL, _ONE_STALL, now)
        if self._warned_for_job:
            self._show(record)
            self._take_requests()
            if plan.run_dir and not self._has_just_heard_of_stall():
                # A rank that is busy is not stalled, and its stack may be the one that matters.
                requests.post(plan.run_dir, Request(requests.new_id(requests.STALL), "stacks"), os.geteuid())

    def _has_just_heard_of_stall(self) -> bool:
        """Whether a stalled rank has just asked for the stacks.

        Each host may ask, and one answer serves them all.
        """
        return monotonic() - self._heard_of_stall < self._live.stall / 2

    def _snapshot(self, level: int, message: str, **facts: Any) -> logging.LogRecord:
        self._has_moved_since, self._was_right_at = False, monotonic()
        record = own_record(_LOGGER, level, message, **facts, **self._sampler.facts(self._live))
        record.stack_info = stack_sample.dump(self._sampler.thread, self._sampler.latest.stack)
        return record

    def _take_requests(self) -> None:
        plan, inbox = self._emitter.plan, self.open_inbox()
        identity = plan.identity
        for request in inbox.take() if inbox else ():
            if request.selector.matches(
                identity.rank, identity.local_rank, identity.world_size, plan.is_lead
            ):
                (self._answer if request.action == "stacks" else self._set)(request)

    def _answer(self, request: Request) -> None:
        if request.id.startswith(requests.STALL):
            has_answered, self._heard_of_stall = self._has_just_heard_of_stall(), monotonic()
            if has_answered or self._stalled_for:
                return
        if not self._sampler.still():
            sleep(_PAUSE)
            self._watch_progress()
        if request.id.startswith(requests.STALL) or self._has_said_working is not None:
            self._has_said_working = self._sampler.is_working(self._live)
        self._say_where(request=request.id)

    def _say_where(self, **facts: Any) -> None:
        is_at_work = self._has_said_working and self._sampler.works_unhindered(self._live)
        self._has_said_still = bool(self._sampler.still()) and not is_at_work
        message = f"stands in {place(self._sampler.latest.stack)}"
        self._emitter.write_to_file(
            self._snapshot(logging.INFO, message, event="stacks", **facts), is_progress=False
        )

    def _set(self, request: Request) -> None:
        name = request.logger
        with logging_lock:
            changes = self._owner.profile.changes
            if request.action == "reset":
                changes = tuple(change for change in changes if name not in ("", change.logger))
                message = f"{name or 'all loggers'} back at the profile's level"
                facts: dict[str, Any] = {}
            else:
                until = monotonic() + (request.seconds or math.inf)
                changes = (*changes[-_MAX_CHANGES:], LevelChange(name, request.level, until))
                level = "OFF" if request.level >= OFF else level_name(request.level)
                message = f"level {level} for {name or 'all loggers'}"
                message += f", for {request.seconds:g} s" if request.seconds else ""
                facts = {"level": level, "seconds": request.seconds or None}
            self._owner.change_levels(changes)
        facts.update(_if_unknown(name))
        self._reconfigured(message, request.action, request=request.id, logger=name, **facts)

    def _expire_levels(self) -> None:
        now = monotonic()
        for ended in (change for change in self._owner.profile.changes if change.until <= now):
            with logging_lock:
                self._owner.change_levels(
                    tuple(change for change in self._owner.profile.changes if change != ended)
                )
            message = f"the level that was set for {ended.logger or 'all loggers'} has run out"
            self._reconfigured(message, "expire", logger=ended.logger)

    def _watch_profile(self) -> None:
        owner, profile = self._owner, self._owner.profile
        files = profile.origin.files if profile.origin else {}
        versions = {path: version_of(path) for path in files}
        if versions in (files, self._refused):
            return
        sleep(_PAUSE)
        if versions != {path: version_of(path) for path in files}:
            return
        try:
            new, fixed = reloaded(profile, self._emitter.plan, owner.state)
            with logging_lock:
                if self._is_over or owner.profile is not profile:
                    return
                previous = self._emitter.outputs
                owner.apply(new, owner.state, closes_previous=False)
        except ProfileError as error:
            self._refused = versions
            self._notify(f"the edited profile is not taken, and the old one stays: {error}")
            return
        self._reconfigured(f"loaded the profile {new.name} again", "reload")
        if fixed:
            self._notify(f"the edited profile changes {', '.join(fixed)}, which takes a restart")
        sleep(_PAUSE)  # for the logging calls that are still on their way to the old handlers
        previous.close()

    def _reconfigured(self, message: str, action: str, **facts: Any) -> None:
        live = self._emitter.plan.live and self._emitter.plan.live._asdict()
        self._write(logging.INFO, message, False, event="reconfigure", action=action, live=live, **facts)

    def _notify(self, message: str) -> None:
        is_first = self._emitter.dedup_store.is_first(message, 60, time())
        self._write(logging.WARNING, message, is_first, event="notice")

    def _write(self, level: int, message: str, on_console: bool, /, **facts: Any) -> None:
        record = own_record(_LOGGER, level, message)
        record.__dict__[EVENT] = facts
        self._emitter.write_to_file(record, is_progress=False)
        if on_console:
            self._show(record)

    def _show(self, record: logging.LogRecord) -> None:
        identity = self._emitter.plan.identity
        for output in self._emitter.outputs.consoles:
            is_open = (
                output.sink is self._emitter.outputs.fallback
                or output.threshold(_LOGGER, identity) <= logging.WARNING
            )
            if is_open and not self._is_over:
                output.sink.take(record)


def _if_unknown(logger: str) -> dict[str, Any]:
    """Extra facts for the answer to `set` if this process has no such logger, with the nearest name."""
    names = [*_OWN_LOGGERS, *map(str, list(logging.root.manager.loggerDict))]
    if logger in names:
        return {}
    nearest = difflib.get_close_matches(logger, names, 1) or [
        name for name in names if name.endswith(f".{logger}")
    ]
    return {"unknown": True, "nearest": next(iter(nearest), None)}
