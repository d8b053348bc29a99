"""Says that a profile is ignored. It imports nothing of ours, since that may be what failed."""

import os

_REFUSED = "_DISTLOG_REFUSED"


def refuse(reason: str) -> None:
    """Says that no profile is applied."""
    ignored = "DISTLOG_PROFILE" if os.environ.get("DISTLOG_PROFILE") else "the profile"
    _say_once(f"{ignored} is ignored and logging is left as it is", reason)


def refuse_variables(reason: str) -> None:
    """Says that `apply()` has used the program's own profile alone."""
    _say_once("apply() ignores the DISTLOG_ variables", reason)


def _say_once(outcome: str, reason: str) -> None:
    """Writes to stderr, unless this process or one that started it has given the same reason."""
    import zlib

    checksum = str(zlib.crc32(reason.encode("utf-8", "backslashreplace")))
    if os.environ.get(_REFUSED) != checksum:
        os.environ[_REFUSED] = checksum
        try:
            os.write(2, f"distlogcfg: {outcome}: {reason}\n".encode("utf-8", "backslashreplace"))
        except OSError:
            pass
