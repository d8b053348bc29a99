"""Reads a job's logs: `logs` makes records, `diagnosis` says how the run ended, and `report` puts that into
words.

A rank never imports it.
"""
