"""Inputs that are not lines of text: collectors' layouts of our records, and flight recorder dumps."""
