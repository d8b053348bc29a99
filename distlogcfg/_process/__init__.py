"""Every change made to the running process, each beside its undo."""
