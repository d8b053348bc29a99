"""Presents a diagnosis as data, as text and as a page."""
