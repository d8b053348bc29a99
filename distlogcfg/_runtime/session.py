"""The `Session`: a profile in force in this process.

It owns the state and all the parts, and passes each event on to them: a new plan, a fork, a crash, the exit.
"""

from __future__ import annotations

import atexit
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from time import time
from typing import TYPE_CHECKING, Any

from .._capture import crashes
from .._capture.integrations import Loguru
from .._capture.level_gate import LevelGate
from .._capture.libraries import packages_of_main
from .._capture.plain_route import Routes
from .._capture.prints import PrintMasks, Prints
from .._capture.stock import Function, logging_lock
from .._identity import process_state, run_id
from .._identity.console_files import Console
from .._identity.identity import Placement, file_stem
from .._identity.launch_tokens import job_token
from .._identity.process_state import ProcessState, is_run_itself
from .._identity.tracker import tracker
from .._launcher import run_notes
from .._launcher.launching_script import LaunchingScript
from .._launcher.torchrun_agent import TorchrunAgent
from .._native.helpers import DedupSettings
from .._plan.plan import Plan
from .._plan.resolve import for_follower, resolve
from .._profile.env_vars import is_secret
from .._profile.problems import ProfileError
from .._profile.profile import LevelChange, Profile, without_components
from .._records.redaction.redactor import Redactor
from .._sinks.dedup.sharing import DedupSharing
from .._sinks.emitter import Emitter
from .._sinks.job_console import StreamHook, job_console
from .._sinks.last_words import LAST_WORDS_VARIABLE, SharedLastWords
from .._sinks.outputs import Outputs
from .._system import memory_files
from .._system.signals import quietly
from .cleanup import ImplicitHandlers, release_loggers_last
from .environment import Environment
from .lifecycle import LifecycleEvents
from .patching import Patches
from .stack_dumps import StackDumps
from .state import with_console, with_identity

if TYPE_CHECKING:
    from .._live.monitor import Monitor
    from .._native.redirect import Redirection


class Session:
    profile: Profile

    def __init__(self, state: ProcessState) -> None:
        self.state = state
        """Only `remember` and `apply` replace it."""
        self.patches, self.environment = Patches(), Environment()
        self.emitter = emitter = Emitter(self.refresh, self._begin)
        self.levels, self.prints = LevelGate(emitter), {number: Prints(emitter, number) for number in (1, 2)}
        self.crashes = crashes.Crashes(emitter, self._before_failure, lambda: self.launching_script.has_ranks)
        self._loguru = Loguru(emitter)
        self.routes, self.implicit_handlers = Routes(emitter, self.levels), ImplicitHandlers()
        self._lifecycle = LifecycleEvents(emitter, self._begin, self._accept_requests)
        self.agent, self.launching_script = TorchrunAgent(emitter), LaunchingScript(emitter)
        self.dedup, self.dumps = DedupSharing(emitter), StackDumps()
        self._monitor: Monitor | None = None
        self._native: Redirection | None = None
        self._native_for: object = None
        self._inherited: list[Outputs] = []

    @property
    def plan(self) -> Plan:
        return self.emitter.plan

    def apply(self, profile: Profile, state: ProcessState, closes_previous: bool = True) -> None:
        """Makes a plan from the profile and the present identity, and puts it in force in place of any
        earlier one.

        Raises `ProfileError`, with nothing changed, if the profile's handlers cannot be built.
        """
        with logging_lock:
            emitter, plan, state = self.emitter, self._plan_of(profile, state), with_console(state, tracker)
            _import_all(plan)
            previous = emitter.outputs if emitter.is_open else None
            try:
                outputs = Outputs(plan, previous, _opens_files(plan, state), _open_in_parent(plan, state))
            except ProfileError:
                if plan.identity.role != "launcher":
                    raise
                plan = self._plan_of(without_components(profile), state)  # it cannot see the script's folder
                outputs = Outputs(plan, previous, opens_files=False)
            is_forked = previous is not None and self.plan.identity.pid != plan.identity.pid
            if previous:
                previous.detach()
                if not is_forked:
                    self.flush()
            else:
                atexit.register(self.finish)
            changed, notices = self.environment.export(plan, state.changed)
            self.profile = profile
            self.state = with_identity(state._replace(changed=changed), plan.identity, plan.run)
            emitter.reconfigure(plan, outputs)
            emitter.has_begun = emitter.has_begun_files = False
            outputs.attach()
            self._remember_files()
            self._reconfigure(plan, notices)
            if previous and is_forked:
                self._inherited.append(previous)  # never closed: another thread may have held their locks
            elif previous and closes_previous:
                previous.close()

    def _plan_of(self, profile: Profile, state: ProcessState) -> Plan:
        plan = resolve(profile, tracker.current(), None, tracker.is_program())
        return plan._replace(run=run_id.choose_run(tracker, state, plan.log_dir))

    def _reconfigure(self, plan: Plan, notices: list[str]) -> None:
        """Passes a new plan on to each part."""
        identity, state, levels = plan.identity, self.state, self.levels
        users_logs = process_state.users_environment(os.environ, state.changed).get("TORCH_LOGS", "")
        levels.has_torch_logs = (
            bool(os.environ.get("TORCH_LOGS")) or "TORCH_LOGS" in self.environment.left_to_program
        )
        levels.jobs_torch_logs = ",".join([users_logs, *plan.job_torch_logs]).strip(",")
        levels.own_packages = frozenset([*state.packages, *packages_of_main()])
        levels.forget()
        tracker.watch(True)
        if state.job_token is None or (identity.role == "main" and not tracker.child_info):
            state = state._replace(job_token=job_token(os.environ, tracker.place, state.job_token))
        self.remember(job_token=state.job_token)
        self.dedup.reconfigure(state.job_token or "", identity)
        self.dedup.give_to_console(state.console_group, state.spawns)
        notices += self._reconfigure_native(plan)
        self._print_masks = PrintMasks(None if plan.redact is None else Redactor(plan.redact))
        job_console.install(self.state.console, state.is_asked_for, self._receive)
        for prints in self.prints.values():
            prints.reconfigure(plan)
        self._lifecycle.reconfigure(plan, state, notices + self._start_live(plan))
        # A process that no launcher started opens nothing before its first record.
        if identity.launcher or identity.role != "main" or self.dumps.path or is_run_itself(state):
            self._open_dumps()
        self._connect_to_parent(plan)

    def _connect_to_parent(self, plan: Plan) -> None:
        """Tells `distlogcfg run` that the profile is applied and to which run.

        Shares the last words with torchrun's agent.
        """
        if plan.identity.role in ("main", "launcher"):
            run_notes.note_run(plan)
        applied, words = self.state.applied, os.environ.get(LAST_WORDS_VARIABLE)
        with quietly(OSError, ValueError):
            if applied and memory_files.is_named(applied, "distlogcfg-applied"):
                os.truncate(applied, 1)
        with quietly(OSError, ValueError):
            if (
                words
                and plan.identity.role == "main"
                and not (tracker.child_info or self.emitter.last_words.shared)
            ):
                self.emitter.last_words.shared = SharedLastWords(words)

    def _reconfigure_native(self, plan: Plan) -> list[str]:
        """Starts or stops the capture of native output, and returns any notices.

        Children just inherit the descriptors.
        """
        console, notices = self.state.console or Console(), list[str]()
        wanted = plan.logs_native and (plan.identity, plan.run_dir, self.profile.layers)
        if plan.identity.role in ("main", "launcher") and wanted != self._native_for:
            self._native_for = wanted
            if wanted:
                self._native = self._native or sys.modules[_NATIVE].Redirection()
                job = DedupSettings(
                    tracker.place, self.state.job_token or "", self.dedup.since, self.state.console_group
                )
                console, notices = self._native.start(
                    for_follower(self.profile, plan.identity, plan.run), console, job
                )
            elif self._native:
                console = self._native.restore(console)
            self.remember(console=console)
        if self._native and self.emitter.outputs.file:
            self.emitter.outputs.file.on_check = self._check_native
        return notices

    def _check_native(self) -> None:
        if self._native and (notice := self._native.check()):
            self.emitter.notify(notice)

    def _start_live(self, plan: Plan) -> list[str]:
        """Starts, wakes or stops the monitor thread, and returns any notices."""
        if not plan.live or plan.identity.role not in ("main", "worker"):
            self._stop_live()
        elif self._monitor:
            self._monitor.wake()
        else:
            try:
                self._monitor = sys.modules[_LIVE].Monitor(self)
            except RuntimeError as error:
                return [f"`live` is off in this process: {error}"]
        return []

    def _accept_requests(self) -> None:
        """Makes sure that no later request of `stacks` or `set` is taken for one of an earlier run."""
        if self._monitor:
            self._monitor.open_inbox()

    def _stop_live(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor:
            monitor.stop()

    def _open_dumps(self) -> None:
        identity, run_dir = self.plan.identity, self.plan.run_dir
        if identity.role == "main":
            self.remember(stack_file=run_dir and f"{run_dir}/{file_stem(identity)}.{identity.pid}.stack")
        self.dumps.reconfigure(
            None if identity.role == "launcher" else self.state.stack_file, identity.role == "main"
        )

    def _receive(self, hook: StreamHook, text: str) -> bool:
        """Offers a write on stdout or stderr to each part in turn. Returns whether one has taken it."""
        self.emitter.note_output_since_crash(text)
        if type(text) is not str and self._loguru.receive(hook, text):
            return True
        return self.prints[hook.number].receive(hook, text) or self._print_masks.receive(hook, text)

    def _begin(self, created: float, on_console: bool = True) -> None:
        """Opens the files and writes the start record. It is called just before the plan's first record."""
        with logging_lock:
            self.crashes.note_main_frame()
            self.emitter.has_begun |= on_console
            self.emitter.has_begun_files = True
            if self.emitter.is_open:
                self.emitter.outputs.open_files()
                self._remember_files()
                self._lifecycle.begin(created, on_console)
                self._open_dumps()

    def _remember_files(self) -> None:
        if opened := sorted(self.emitter.outputs.opened):
            self.remember(open_files=opened)

    def change_levels(self, changes: tuple[LevelChange, ...]) -> None:
        """Applies the levels that `set` asked for.

        It touches no file, so the monitor may call it while the program logs.
        """
        with logging_lock:
            self.profile = self.profile._replace(changes=changes)
            plan = resolve(self.profile, self.plan.identity, self.plan.run)
            self.emitter.outputs.reconfigure_levels(plan)
            self.emitter.reconfigure(plan, self.emitter.outputs)
            self.levels.forget()

    def apply_or_degrade(self, profile: Profile, state: ProcessState) -> None:
        """Like `apply`, but goes on without the profile's own handlers if one cannot be built.

        It is for the time after start-up, when no caller could catch the error.
        """
        try:
            self.apply(profile, state)
        except ProfileError as error:
            self.apply(without_components(profile), state)
            self.emitter.notify(f"going on without the profile's own handlers: {error}")

    def refresh(self) -> None:
        """Works out the identity again, and makes a new plan if it has changed."""
        with logging_lock:
            self.emitter.is_stale = False
            tracker.forget()
            if self.emitter.is_open and tracker.current() != self.plan.identity:
                self.apply_or_degrade(self.profile, self.state)
            else:
                self.remember(**with_identity(self.state, self.plan.identity, self.state.run)._asdict())

    def remember(self, **changes: Any) -> None:
        """Changes the state, and leaves it in the environment for the programs that this process starts."""
        state = self.state = self.state._replace(**changes)
        if self.emitter.is_open:
            # A secret that the profile took away must not travel on.
            changed = {name: pair for name, pair in state.changed.items() if not is_secret(name)}
            self.environment.put(
                process_state.VARIABLE, process_state.encode(state._replace(changed=changed))
            )

    def launches(self, run: str) -> None:
        """Call when this process starts a rank of that run.

        A launcher's own records then go to the run's folder.
        """
        if run != self.state.launched_run:
            self.remember(launched_run=run)
            if self.plan.identity.role == "launcher":
                self.apply_or_degrade(self.profile, self.state)

    def spawns_rank(self, place: Placement) -> None:
        """Call when this process is about to start a rank through multiprocessing, as `mp.spawn` does."""
        self.launching_script.has_ranks = True
        self._lifecycle.leave_start_to_ranks()
        if place.local_rank == 0:
            self.remember(spawns=self.state.spawns + 1)
            self.dedup.give_to_console(self.state.console_group, self.state.spawns)

    def _before_failure(self, failure: str) -> None:
        """Shows the last words, before a crash's record or an exit with an error."""
        self.flush()
        state, emitter = self.state, self.emitter
        if state.role == "launcher" and not (state.launched_run or self.crashes.exit):  # it started no rank
            self.launches(run_id.run_name(os.environ, tracker.variables, state.lone_run, state.pid))
        console = emitter.outputs.console
        if console and console.dedup and state.role == "main" and self.crashes.exit:
            console.dedup.failures.rank_fails(time())
        store = emitter.console_dedup_store if self.plan.collapse else None
        emitter.last_words.show(failure, [output.sink for output in emitter.outputs.consoles], store)

    def after_fork(self) -> None:
        """Call in a forked child, before it makes its own plan.

        It drops the parent's state, whose threads are gone.
        """
        self._monitor = None
        for prints in self.prints.values():
            prints.forget()
        self.crashes.forget()
        if self._native:
            self._native.after_fork()
        self.emitter.last_words.forget()
        self.launching_script.forget()
        self.dedup.leave(sweep=False)
        self.dumps.leave_sigterm()  # workers are ended with it as a matter of course

    def flush(self) -> None:
        """Writes what is held back: at a crash, at exit, and before the plan changes."""
        for prints in self.prints.values():
            prints.flush()
        for output in self.emitter.outputs.all:
            output.sink.flush()

    def finish(self) -> None:
        """Call when the process ends.

        It writes what is held back and the exit record, and in a launcher the verdict.
        """
        if self.emitter.is_open:
            self.emitter.current()
            self.flush()
            self._stop_live()
            self.crashes.at_exit()
            self._check_native()
            self._lifecycle.at_exit(self.crashes.exit or {}, self.crashes.exit_place)
            self.dumps.at_exit()
            has_failed = bool((self.crashes.exit or {}).get("code"))
            self.emitter.bars.finish(has_failed)
            self.dedup.show_count(
                is_parent=self.plan.identity.role == "launcher" or self.launching_script.has_ranks
            )
            if self.plan.identity.role == "launcher":
                self.agent.finish(self.profile, has_failed)
            else:
                self.launching_script.finish(self.profile, self.crashes.exit or {})
            self.dedup.leave(sweep=self.plan.identity.role != "worker")
            self.crashes.forget()
            release_loggers_last()

    def kill_all(self, original: Function, observer: object) -> None:
        """The patch for the method with which Lightning kills the job."""
        self.launching_script.kill_all(self.profile, self.crashes.is_interrupted, original, observer)

    def raise_signal(self, original: Function, number: int) -> None:
        """The patch for `signal.raise_signal`.

        It writes the exit record before a SIGTERM that the program sends itself.

        A server such as uvicorn ends that way after its shutdown. Its own handler has replaced
        faulthandler's, so the process would leave no trace.
        """
        if number == signal.SIGTERM and self.dumps.was_sigterm_reset():
            self.flush()
            self._lifecycle.end("exit", code=-signal.SIGTERM, stopped=True)
        original(number)

    def close(self) -> None:
        """Undoes all that the session did to the process."""
        with logging_lock:
            self.flush()
            self._stop_live()
            self._lifecycle.end("detach")
            self.emitter.is_open = False
            self.patches.undo()
            self.crashes.forget()
            self.implicit_handlers.remove()
            job_console.release()
            if self._native:
                self._native.restore(Console())
            self.levels.forget()
            tracker.watch(False)
            self.dedup.leave(sweep=True)
            self.dumps.reconfigure(None, False)
            self.emitter.bars.finish(has_failed=False)
            atexit.unregister(self.finish)
            self.emitter.outputs.detach()
            self.emitter.outputs.close()
            self.environment.restore()


def _open_in_parent(plan: Plan, state: ProcessState) -> Sequence[str]:
    """The files that the script which started this rank has open.

    They hold its lines, so they are not truncated.
    """
    return state.open_files if plan.identity.launcher else ()


def _opens_files(plan: Plan, state: ProcessState) -> bool:
    """Whether the profile's file handlers open at once.

    If not they wait for a record, since many programs never log.
    """
    return plan.identity.role != "launcher" and bool(plan.identity.launcher or state.is_asked_for)


_LIVE, _NATIVE = "distlogcfg._live.monitor", "distlogcfg._native.redirect"


def _import_all(plan: Plan) -> None:
    """Imports every module that this plan may need.

    An import in a logging call, a crash or a fork could deadlock: another thread may hold that module's lock,
    and in a forked child holds it for good.
    """
    wanted = list(crashes.NEEDED)
    if plan.job_has_files:
        wanted.append("distlogcfg._system.sigaction")
    if plan.live:
        wanted.append(_LIVE)
    if plan.logs_native:
        wanted.append(_NATIVE)
    for module in wanted:
        with suppress(ImportError):
            importlib.import_module(module)
