"""Says that the profile is ignored. It imports nothing of ours, since that may be what failed."""

import os

_REFUSED = "_DISTLOG_REFUSED"


def refuse(reason: str) -> None:
    """Writes the reason to stderr. A process that this one starts does not write the same reason again."""
    import zlib

    ignored = "DISTLOG_PROFILE" if os.environ.get("DISTLOG_PROFILE") else "the profile"
    message = f"distlogcfg: {ignored} is ignored and logging is left as it is: {reason}\n"
    data = message.encode("utf-8", "backslashreplace")
    if os.environ.get(_REFUSED) != str(zlib.crc32(data)):
        os.environ[_REFUSED] = str(zlib.crc32(data))
        try:
            os.write(2, data)
        except OSError:
            pass
