"""Masks secrets. `redactor.py` is the way in, and `kinds.py` lists what counts as a secret."""
