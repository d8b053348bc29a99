"""Calls to the operating system, written so that they are safe inside the program's logging call."""
