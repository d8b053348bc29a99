"""Works out who waits for whom in a hang.

`sources.py` reduces every sign of a wait to the same `Facts`. `wait_for_graph.py` links the ranks by those,
and `reasoning.py` draws the conclusion. `hang.py` calls them, and is the place to start.
"""
