"""The drain: a program that copies a rank's pipes into its spools, until their last writers have gone.

It does nothing else and imports nothing of ours, so that the job never waits for a parser or for a console.
Each argument is `PIPE,SPOOL,CONSOLE,PATH`: three descriptors, and the file that says how far the follower has
got.
"""

import os
import select
import signal
import sys
import time

_PIECE = 1 << 16
_MAX_AHEAD = 1 << 20
"""The drain pauses when it is so many bytes ahead of a working follower, so that a job's last line is never
far behind."""
_STUCK = 0.5
"""Seconds without progress after which the follower is not waited for."""
_IGNORED_SIGNALS = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGQUIT,
    signal.SIGUSR1,
    signal.SIGUSR2,
)
"""A scheduler may send these to every process, and the job's last lines come after them."""


class _Stream:
    def __init__(self, argument: str) -> None:
        *numbers, self._progress = argument.split(",", 3)
        self.pipe, self._spool, self._console = map(int, numbers)
        self._size = os.fstat(self._spool).st_size
        self._parsed, self._parsed_at = 0, time.monotonic()

    def is_too_far_ahead(self) -> bool:
        if self._size - self._parsed <= _MAX_AHEAD:
            return False
        try:
            with open(self._progress, "rb") as file:
                parsed = int(file.read())
        except (OSError, ValueError):
            return False
        if parsed != self._parsed:
            self._parsed, self._parsed_at = parsed, time.monotonic()
        return self._size - parsed > _MAX_AHEAD and time.monotonic() - self._parsed_at < _STUCK

    def copy(self) -> bool:
        """Copies what the pipe holds, and returns whether more may come.

        What a full disk refuses goes to the console as it is.
        """
        data = rest = os.read(self.pipe, _PIECE)
        for target in (self._spool, self._console):
            try:
                while rest:
                    rest = rest[(written := os.write(target, rest)) :]
                    self._size += written if target == self._spool else 0
            except OSError:
                continue
        return bool(data)


def detach() -> None:
    """Goes on in a fork, and prints its pid for the rank. The follower starts this way too."""
    for number in _IGNORED_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    if pid := os.fork():
        os.write(1, b"%d" % pid)
        os._exit(0)


def main() -> None:
    streams = {stream.pipe: stream for stream in map(_Stream, sys.argv[1:])}
    detach()
    for standard in (1, 2):
        os.dup2(0, standard)
    os.chdir("/")
    poller = select.poll()
    for pipe in streams:
        poller.register(pipe, select.POLLIN)
    while streams:
        ready = [
            pipe
            for pipe, news in poller.poll()
            if news & select.POLLHUP or not streams[pipe].is_too_far_ahead()
        ]
        if not ready:
            time.sleep(0.002)
        for pipe in ready:
            if not streams[pipe].copy():
                poller.unregister(streams.pop(pipe).pipe)


if __name__ == "__main__":
    main()
