"""Puts the way in which a process ended into words."""

import signal


def how(code: int) -> str:
    """`code` is as `subprocess` gives it: negative for a signal."""
    if code >= 0:
        return f"exit code {code}"
    try:
        return f"signal {-code} ({signal.Signals(-code).name})"
    except ValueError:
        return f"signal {-code}"
