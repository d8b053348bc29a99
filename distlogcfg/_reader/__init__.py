"""Reads a job's logs. A rank never imports this.

`logs` makes records, `diagnosis` works out how the run ended, and `report` puts that into words.
"""
