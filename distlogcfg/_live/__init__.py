"""The monitor: under `live`, a thread in each rank.

It reports stalls, writes heartbeats, answers `stacks` and `set`, and reloads the profile. Start at
`monitor.py`.
"""
