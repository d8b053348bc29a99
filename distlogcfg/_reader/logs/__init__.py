"""Turns a run folder or a saved console into records."""
