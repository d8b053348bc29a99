"""Calls to the operating system. Most of them run inside the program's own logging calls."""
