"""Says things once on the console, however many of the job's processes have them to say.

`repeats.py` deals with warnings, and `failures.py` with tracebacks. Both ask a store that the processes share
whether theirs is the first copy. `sharing.py` chooses that store.
"""
