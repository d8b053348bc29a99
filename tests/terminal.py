"""A real pseudo-terminal, and the screen that its bytes draw."""

import fcntl
import os
import pty
import struct
import termios

import pyte

COLUMNS, ROWS = 120, 400


def run_on_terminal(job, *command, **variables):
    """Returns the bytes written, and the lines left on the screen."""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
    process = job.start(*command, **{"stdout": terminal, "stderr": terminal, "TERM": "xterm", **variables})
    os.close(terminal)
    data = b""
    try:
        while piece := os.read(reader, 65536):
            data += piece
    except OSError:  # the last writer has gone
        pass
    os.close(reader)
    process.wait()
    screen = pyte.Screen(COLUMNS, ROWS)
    pyte.ByteStream(screen).feed(data)
    return data, [line.rstrip() for line in screen.display if line.strip()]
