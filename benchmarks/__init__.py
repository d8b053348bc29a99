"""Measures distlogcfg beside its peers. See docs/performance.md."""
