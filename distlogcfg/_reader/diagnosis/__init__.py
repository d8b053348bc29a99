"""Works out from its records how a run ended, and why."""
