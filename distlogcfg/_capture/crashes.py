"""Makes one record of each uncaught exception, and finds out with which code the process exits."""

from __future__ import annotations

import io
import logging
import opcode
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any

from .._identity import torch_state
from .._records.content import own_record
from .._records.follow_ons import FollowOn, read_error
from .._records.values import safe_text
from .._sinks.emitter import Emitter
from .._sinks.job_console import job_console, observed_by, observer
from .._system.signals import is_sigterm_handler_among
from .exception_hooks import ObservedCrash, crash_as_shown
from .stock import Function, is_ours, without_undone

NEEDED = ("ast", "tokenize", "unicodedata", "encodings.unicode_escape", "encodings.utf_8_sig")
"""What formatting a traceback imports on demand, in one version of Python or another."""
if sys.version_info >= (3, 13):
    NEEDED += ("_suggestions", "_colorize")
_TOP_LEVELS = ("__main__", "<module>"), ("runpy", "_run_module_as_main")
"""The module and the function of a program's outermost frame."""


class Crashes:
    """The patches for Python's exception hooks and for `sys.exit`."""

    def __init__(
        self, emitter: Emitter, before_failure: Callable[[str], None], has_ranks: Callable[[], bool]
    ) -> None:
        """`before_failure` writes what must precede a crash's record, or a failing exit.

        `has_ranks` says whether this process has started ranks of its own.
        """
        self._emitter, self._before_failure, self._has_ranks = emitter, before_failure, has_ranks
        self.forget()

    def forget(self) -> None:
        """Drops all that is known.

        The kept frame would otherwise stop Python from closing the program's files at exit.
        """
        self.exit: dict[str, Any] | None = None
        """The facts for the exit record, such as the code. None until they are known."""
        self.exit_place: tuple[str, int] | None = None
        """Where the program called `sys.exit`, if that has ended it."""
        self._asked: tuple[object, tuple[str, int]] | None = None
        """The argument and the place of the latest `sys.exit`."""
        self._circumstances: dict[str, Any] = {}
        """What the exit record says of that call, if it has a failing code."""
        self._main_frame: FrameType | None = None
        self._later_hook: ObservedCrash | None = None

    @property
    def is_interrupted(self) -> bool:
        """Whether the program has answered Ctrl-C with `sys.exit`."""
        return "interrupted" in self._circumstances

    def in_main(self, original: Function, kind: Any, error: Any, frames: Any) -> None:
        """The patch for `sys.excepthook`."""
        if hasattr(sys, "ps1") or isinstance(error, KeyboardInterrupt):
            _drop_our_last_frames(frames)
        if hasattr(sys, "ps1") or self._is_left_to_python(error):
            original(kind, error, frames)
        elif isinstance(sys.stderr, io.StringIO) and getattr(sys, "last_value", None) is error:
            self._await_later_hook(self._record(error, frames))
            original(kind, error, frames)
        else:
            self._pass_on(self._record(error, frames), original, sys.__excepthook__, kind, error, frames)
        if hasattr(sys, "last_value") and not hasattr(sys, "ps1"):  # Python itself called
            self.exit = {"code": 130 if isinstance(error, KeyboardInterrupt) else 1}

    def _is_left_to_python(self, error: BaseException) -> bool:
        """Whether Python should print this itself, as it does for Ctrl-C in a lone program.

        In a job Ctrl-C reaches every process, and a record lets the console show it once.
        """
        is_lone = self._emitter.current().identity.world_size == 1 and not self._has_ranks()
        return isinstance(error, KeyboardInterrupt) and is_lone

    def in_thread(self, original: Function, crash: Any) -> None:
        """The patch for `threading.excepthook`."""
        if isinstance(crash.exc_value, SystemExit):
            return original(crash)  # type: ignore[no-any-return]
        record = self._record(crash.exc_value, crash.exc_traceback, getattr(crash.thread, "name", "?"))
        self._pass_on(record, original, threading.__excepthook__, crash)

    def in_finalizer(self, original: Function, ignored: Any) -> None:
        """The patch for `sys.unraisablehook`."""
        place = safe_text(ignored.object, repr) if ignored.object is not None else ignored.err_msg
        words = f"ignored {{}} in {place}"
        record = _record("py.unraisable", logging.WARNING, words, ignored.exc_value, ignored.exc_traceback)
        self._pass_on(record, original, sys.__unraisablehook__, ignored)

    def sys_exit(self, original: Function, *arguments: Any, **keywords: Any) -> None:
        """The patch for `sys.exit`. It notes the code, which Python does not tell an `atexit` hook."""
        try:
            original(*arguments, **keywords)
        except SystemExit as leaving:
            if threading.get_ident() == threading.main_thread().ident:
                self.note_main_frame()
                self._asked = leaving.code, _place_of_call()
                self._circumstances = _circumstances_of(leaving)
            raise

    def note_main_frame(self) -> None:
        """Keeps the program's outermost frame. At exit it shows whether the program ran to its end."""
        if self._main_frame is None and threading.get_ident() == threading.main_thread().ident:
            *_, (outermost, _) = traceback.walk_stack(sys._getframe())
            if (outermost.f_globals.get("__name__"), outermost.f_code.co_name) in _TOP_LEVELS:
                self._main_frame = outermost

    def guard_child(self, process: Any) -> None:
        """Wraps a child's `run`, to see its exception and its exit code.

        No hook would: multiprocessing prints the exception itself, and `mp.spawn` turns it into
        `sys.exit(1)`.
        """
        run, is_rank = process.run, torch_state.is_spawned_rank(process)

        def guarded() -> None:
            # The exception holds this frame. A variable here that held it in turn, or its frames, would keep
            # the child's files from being closed before it exits.
            del process.run
            try:
                run()
                self._exits_with(0)
            except SystemExit as leaving:
                self._child_exits(leaving, is_rank)
                raise
            except (Exception, KeyboardInterrupt) as error:
                if self._is_left_to_python(error):
                    raise
                is_shown = self._report_in_child(error, error.__traceback__ and error.__traceback__.tb_next)
                self.exit = {"code": 1}
                if not (is_shown and job_console.is_console_stream(sys.stderr)):
                    raise
                raise SystemExit(1) from None  # the exit code that multiprocessing would give

        process.run = guarded

    def _child_exits(self, leaving: SystemExit, is_rank: bool) -> None:
        # If the target itself called sys.exit, its frame follows ours, `run` and `_wrap`.
        calls = (frame for frame, _ in traceback.walk_tb(leaving.__traceback__))
        *_, last = (
            call for call in calls if not str(call.f_globals.get("__name__")).startswith("distlogcfg.")
        )
        cause = leaving.__context__
        if is_rank and isinstance(cause, Exception) and last.f_code.co_name == "_wrap":
            self._report_in_child(cause, cause.__traceback__)
        self.exit_place = self._asked[1] if self._asked else None
        self._exits_with(leaving.code)

    def at_exit(self) -> None:
        """Works out the exit code, if no patch has seen it."""
        error, frames = getattr(sys, "last_value", None), getattr(sys, "last_traceback", None)
        top = frames and (frames.tb_frame.f_globals.get("__name__"), frames.tb_frame.f_code.co_name)
        is_uncaught = top in _TOP_LEVELS
        if self._later_hook:
            self._later_hook.close()
        if self.exit is not None or hasattr(sys, "ps1"):
            return
        if is_uncaught and isinstance(error, Exception):
            # A hook that came later, such as rich's, has shown it and not passed it on.
            self._report(
                crash_as_shown(self._record(error, frames), "".join(self._emitter.output_since_crash)), False
            )
            self.exit = {"code": 1}
        elif self._has_run_to_its_end():
            return  # if it called `sys.exit`, it caught that and went on
        elif self._asked:
            code, self.exit_place = self._asked
            self._exits_with(code)
        else:
            self.exit = {"code_unknown": True}  # as after `raise SystemExit(main())`

    def _has_run_to_its_end(self) -> bool:
        frame = self._main_frame
        return frame is not None and opcode.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN_")

    def _exits_with(self, code: object) -> None:
        """Notes the exit code that Python makes of this argument of `sys.exit`."""
        if code is None or isinstance(code, int):
            self.exit = {"code": (code or 0) & 0xFF}
        elif _is_stderr_wrapped():  # Python prints the reason through the wrapper, which may mask it
            self.exit = {"code": 1}
        else:
            self.exit = {"code": 1, "reason": safe_text(code)[:2000]}
        if self.exit["code"]:
            if self.is_interrupted:
                self._emitter.last_words.discard()
            self._before_failure(str(self.exit))
            self.exit.update(self._circumstances)

    def _record(self, error: Any, frames: Any, thread: str | None = None) -> logging.LogRecord:
        words = "uncaught {}" if thread is None else f"uncaught {{}} (in thread {thread})"
        where: dict[str, Any] = {} if thread is None else {"thread": thread}
        if is_sigterm_handler_among(traceback.walk_tb(frames)):
            where["on_sigterm"] = True
        return _record("distlogcfg", logging.CRITICAL, words, error, frames, event="crash", **where)

    def _pass_on(self, record: logging.LogRecord, hook: Function, stock: Function, *arguments: Any) -> None:
        """Reports a crash, and runs the hook that was there before ours.

        If that is Python's own hook, and nothing could mask its text, our record takes the place of that
        text.
        """
        if without_undone(hook) is not stock or _is_stderr_wrapped():
            self._observe(record, hook, *arguments)
        elif not (self._report(record) and job_console.is_console_stream(sys.stderr)):
            observed_by(lambda *_: False, hook, *arguments)  # what it prints is not filed again

    def _observe(self, record: logging.LogRecord, hook: Function, *arguments: Any) -> None:
        try:
            self._emitter.is_in_exception_hook = True
            ObservedCrash(record, self._emitter, self._report).run(hook, *arguments)
        finally:
            self._emitter.is_in_exception_hook = False

    def _await_later_hook(self, record: logging.LogRecord) -> None:
        """Puts off reporting a crash until the hook that called ours prints it.

        That hook has replaced stderr with a buffer, as torch's does in order to prefix the lines.
        """
        self._later_hook = ObservedCrash(record, self._emitter, self._report)
        observer.set(self._later_hook)

    def _report_in_child(self, error: BaseException, frames: Any) -> bool:
        """Reports the crash of a child of multiprocessing. Returns whether the console has shown it."""
        record = self._record(error, frames)
        if not _is_stderr_wrapped():
            return self._report(record)
        self._observe(record, traceback.print_exception, type(error), error, frames)
        return True

    def _report(self, record: logging.LogRecord, on_console: bool = True) -> bool:
        """Returns whether a console showed the record."""
        try:
            if record.levelno == logging.CRITICAL:
                _, follow_on = read_error(record)
                if follow_on is FollowOn.INTERRUPT or (
                    follow_on is FollowOn.LOST_PEER and self._emitter.outputs.is_filing()
                ):
                    self._emitter.last_words.discard()  # they cannot say why the job failed
                kind = record.getMessage().partition(":")[0]
                self._before_failure(f"{kind} at {record.pathname}:{record.lineno}")
            if not on_console:
                self._emitter.write_to_file(record)
            consoles = [output.sink.outage for output in self._emitter.outputs.all if output.is_console]
            return (
                on_console and self._emitter.emit(record) and not all(outage.dropped for outage in consoles)
            )
        except Exception:
            return False


def _circumstances_of(leaving: SystemExit) -> dict[str, Any]:
    """Facts for the exit record: whether `sys.exit` was called in a SIGTERM handler, after Ctrl-C, or in an
    `except`."""
    if is_sigterm_handler_among(traceback.walk_stack(sys._getframe())):
        return {"on_sigterm": True}
    if isinstance(leaving.__context__, KeyboardInterrupt):
        return {"interrupted": True}
    return {} if leaving.__context__ is None else {"handling": type(leaving.__context__).__name__}


def _is_stderr_wrapped() -> bool:
    return job_console.is_console_stream(sys.stderr) and job_console.is_wrapper(sys.stderr)


def _record(logger: str, level: int, words: str, error: Any, frames: Any, **event: str) -> logging.LogRecord:
    places = [
        ("distlogcfg", 0),
        *((frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(frames)),
    ]
    summary = f"{type(error).__name__}: {safe_text(error)}".partition("\n")[0].removesuffix(": ")
    message, raised = words.replace("{}", summary, 1), (type(error), error, frames)
    return own_record(logger, level, message, places[-1], None, raised, **event)


def _drop_our_last_frames(frames: TracebackType | None) -> None:
    """Ends a traceback in the program's own line, if Ctrl-C came inside one of our patches."""
    last = None
    while frames:
        last = last if is_ours(frames.tb_frame.f_code.co_filename) else frames
        frames = frames.tb_next
    if last:
        last.tb_next = None


def _place_of_call() -> tuple[str, int]:
    """The innermost line outside distlogcfg and argparse, which exits on the program's behalf."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not is_ours(frame.f_code.co_filename) and frame.f_globals.get("__name__") != "argparse":
            return frame.f_code.co_filename, line
    return "distlogcfg", 0
