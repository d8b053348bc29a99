"""What the writers and the readers of a run folder must agree on, beyond the records."""

OLDER = ".1"
"""Added to the name of a rank's file when it has reached `file.max_size`."""
START_EVENT = b'"distlog":{"event":"start"'
CONTINUED = START_EVENT + b',"continued":true'
"""Marks the copy of the start record with which a later part begins."""

BARS = ".bars"
"""Ends the name of the file that says where a rank's progress bars stand."""
