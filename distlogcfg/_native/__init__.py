"""Under `native: log`, makes records of all that a rank writes to descriptors 1 and 2.

    descriptor ─▶ pipe ─drain─▶ spool (a file in the run folder) ─follower─▶ console and rank file

`redirect.py` points the descriptors at the pipes, and `helpers.py` starts the drain and the follower, which
are processes of their own. If both are killed, `recovery.py` shows what the spools still hold.

A pipe cannot be truncated by `> /dev/stderr`, and a write to it does not fail on a full disk. The spool keeps
every line while the follower is slow or dead.
"""
