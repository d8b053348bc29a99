"""The job's console: which files it is, and the hooks that see what Python code writes there.

A hook replaces `write` on the stream object itself. So every holder of the stream comes through it, also
a handler that was made earlier, and `sys.stdout` stays the object that it was.
"""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .._identity.console_files import Console, file_id
from .console_fd import forget_descriptor
from .line_buffering import LineBuffering, buffer_by_lines
from .stream_kinds import is_capture, is_notebook, number_of

Receiver = Callable[["StreamHook", str], bool]
"""Returns whether it took the text. Text that nobody takes is written."""

observer: ContextVar[Receiver | None] = ContextVar("distlogcfg_observer", default=None)
"""While it is set, it gets this thread's writes before the console's receiver does."""


def observed_by(receiver: Receiver | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls a function with `receiver` as this thread's observer."""
    outer = observer.get()
    try:
        observer.set(receiver)
        return function(*arguments)
    finally:
        observer.set(outer)


class StreamHook:
    """Our `write` on one stream. It offers each text to the observer and then to the receiver."""

    def __init__(self, stream: Any, number: int) -> None:
        self.stream, self.number, self.write_past_hook = stream, number, stream.write
        self.is_direct = "write" not in vars(stream) and not is_notebook(stream)
        """Whether `write_past_hook` goes straight to the descriptor."""
        self.is_unwrapped = self.is_direct and job_console.is_console_fd(number)
        self.own_write = stream.write = self.write
        self.is_replaced = False
        """Whether the stream has a newer hook.

        Any text that still arrives here has passed that one already.
        """
        self._lines: LineBuffering | None = None

    def buffer_by_lines(self) -> None:
        if not self._lines and (lines := buffer_by_lines(self.stream, self.write_past_hook)):
            self._lines, self.write_past_hook = lines, lines.write

    def write(self, text: str, /) -> Any:
        # Bytes go on to the real method, which refuses them. click relies on that.
        if isinstance(text, str) and not self.is_replaced:
            first = observer.get()
            if (first and first(self, text)) or job_console.receiver(self, text):
                return len(text)
        return self.write_past_hook(text)

    @property
    def is_on_top(self) -> bool:
        """Whether our `write` is still the stream's.

        wandb and vLLM, for example, put their own on top of it.
        """
        return self.stream.__dict__.get("write") is self.own_write

    def remove(self) -> None:
        """Takes our `write` off the stream.

        Under someone else's wrapper it has to stay, and passes all text on.
        """
        if self._lines:
            self._lines.turn_off()
            self.write_past_hook = self._lines.stream_write
        if self.is_on_top:
            del self.stream.write
            if self.stream.write != self.write_past_hook:
                self.stream.write = self.write_past_hook


def _nobody(hook: StreamHook, text: str) -> bool:
    return False


class JobConsole:
    def __init__(self) -> None:
        self.hooks: dict[int, StreamHook] = {}
        self.unwrapped_writes: tuple[Callable[[str], Any], ...] = ()
        """The `write` of each stream that `is_unwrapped`."""
        self.release()

    def install(self, files: Console | None, is_asked_for: bool, receiver: Receiver) -> None:
        """Declares these files to be the job's console, and hooks the standard streams.

        `is_asked_for` says that the program itself called `apply()`. Records then go wherever it points
        stderr, also to a notebook's cell.
        """
        self._files, self._is_asked_for, self.receiver = files or Console(), is_asked_for, receiver
        for number, *streams in (1, sys.__stdout__, sys.stdout), (2, sys.__stderr__, sys.stderr):
            for stream in streams:
                self.install_hook(stream, number if is_asked_for and is_notebook(stream) else None)
        self.recheck_descriptors()
        stdout = self.hooks.get(id(sys.__stdout__))
        if stdout and self.is_console_fd(1):
            stdout.buffer_by_lines()

    def is_console_fd(self, number: int, for_records: bool = False) -> bool:
        """Whether descriptor 1 or 2 is the job's console at this moment.

        A program or a test may move it at any time.

        Anything else is somebody's data, and stays as it would be without a profile. `for_records` asks
        whether the profile's records may go there, which holds in a few more cases.
        """
        files = self._files
        if self._is_asked_for and (for_records or number == 2):
            return True
        current = file_id(number)
        if number == 2:
            return current in (files.stderr, files.stdout or files.stderr)
        if current == (files.stdout or (for_records and files.stdout_for_records)):
            return True
        return current == file_id(2) and self.is_console_fd(2)

    def may_take_prints(self, number: int) -> bool:
        """Whether prints to this descriptor may be hidden, or replaced by records.

        This is stricter than `is_console_fd`. In `N=$(python count.py 2>&1)` stdout is the same file as
        stderr, and its prints are still somebody's data.
        """
        return file_id(1) == self._files.stdout if number == 1 else self.is_console_fd(2)

    def is_own_stdout(self) -> bool:
        """Whether stdout is still the one that the program began with, and no shell captures it."""
        return file_id(1) == self._files.stdout_for_handlers

    def is_console_stream(self, stream: Any, for_records: bool = False) -> bool:
        """Like `is_console_fd`, for a stream.

        A tee in the place of stdout or stderr counts, and a test's capture does not.
        """
        if stream is None or is_capture(stream):
            return False
        if hook := self.hooks.get(id(stream)):
            return self.is_console_fd(hook.number, for_records)
        number = 2 if stream is sys.stderr else 1 if stream is sys.stdout else number_of(stream)
        return number in (1, 2) and not is_notebook(stream) and self.is_console_fd(number or 0, for_records)

    def is_wrapper(self, stream: Any) -> bool:
        """Whether the program's own code sees what is written to the stream, as a tee or a mask does."""
        if hook := self.hooks.get(id(stream)):
            return not hook.is_on_top
        return not (
            stream is None
            or isinstance(stream, io.TextIOWrapper)
            or is_capture(stream)
            or is_notebook(stream)
        )

    def is_unwrapped(self, stream: Any) -> bool:
        """Whether a stream is the job's console, and none of the program's code sees what is written to it.

        Every logging call asks, so this makes no system call.
        """
        return id(stream) in self.hooks and stream.write in self.unwrapped_writes

    def recheck_descriptors(self) -> None:
        """Checks again which descriptors lead to the job's console, after one may have moved."""
        for hook in list(self.hooks.values()):
            hook.is_unwrapped = hook.is_direct and self.is_console_fd(hook.number)
        self.unwrapped_writes = tuple(
            hook.own_write for hook in reversed(list(self.hooks.values())) if hook.is_unwrapped
        )

    def install_hook(self, stream: Any, number: int | None = None) -> None:
        """Hooks a stream that writes to descriptor 1 or 2. A tee needs no hook: its text arrives at one."""
        hook = self.hooks.get(id(stream))
        if hook and not (hook.is_direct or hook.is_on_top) and "IPython" in sys.modules:
            # IPython wraps `write` for the time of each cell, and at its end takes our hook off too.
            hook.is_replaced = True
            self.hooks[id(stream)] = StreamHook(stream, hook.number)
        elif not hook and (number or isinstance(stream, io.TextIOWrapper)):
            number = number or number_of(stream)
            if number in (1, 2) and self.receiver is not _nobody:
                self.hooks[id(stream)] = StreamHook(stream, number or 0)
                self.recheck_descriptors()

    def hook_standard_streams(self) -> None:
        """Hooks the present `sys.stdout` and `sys.stderr`. Some scripts put new stream objects there."""
        self.install_hook(sys.stdout)
        self.install_hook(sys.stderr)

    def release(self) -> None:
        """Removes the hooks.

        Without a profile our handlers are in the program's own dictConfig, and may write anywhere.
        """
        self._files, self._is_asked_for, self.receiver = Console(), True, _nobody
        while self.hooks:
            self.hooks.popitem()[1].remove()
        self.unwrapped_writes = ()


job_console = JobConsole()


def move_descriptor(original: Callable[..., int], *arguments: Any, **keywords: Any) -> int:
    """The patch for `os.dup2`, after which stdout or stderr may no longer be the job's console."""
    number = original(*arguments, **keywords)
    if number in (1, 2):
        forget_descriptor(number)
        job_console.recheck_descriptors()
    return number
