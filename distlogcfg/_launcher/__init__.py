"""What runs in the parent of the ranks: it records how they ended, and ends a failed job with the verdict.

That parent is torchrun's agent, a script that starts its own ranks, or `distlogcfg run`.
"""
