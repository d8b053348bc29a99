"""Turns a profile and an identity into a `Plan`: what one process should do.

Nothing here changes the process.
"""
