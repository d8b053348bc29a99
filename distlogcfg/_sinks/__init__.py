"""Where records go: the console and the per-rank file."""
