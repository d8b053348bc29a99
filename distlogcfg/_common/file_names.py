"""What the writers and the readers of a run folder must agree on, beyond the records."""

OLDER = ".1"
"""Added to the name of a rank's file when it has reached `file.max_size`."""
START_EVENT = b'"distlog":{"event":"start"'
CONTINUED = START_EVENT + b',"continued":true'
"""Marks the copy of the start record with which a later part begins."""

BARS = ".bars"
"""Ends the name of the file that says where a rank's progress bars stand."""

SPOOL = ".spool"
"""Ends the name of a file that holds native output until it has become records."""
FILED = ".filed"
"""Added to a spool's name, for the file that says how many of its bytes have become records."""
PASS_ON = b"\x1e\x1fdistlog:"
"""Stands before a line of a spool that is a record already. It goes to the console as it is."""


def filed_of(spool: str) -> int:
    try:
        with open(spool + FILED, "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        return 0
