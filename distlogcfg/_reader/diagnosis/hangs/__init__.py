"""Who waits for whom: the facts of each source, the one function that reasons from them, and its words."""
