"""Who this process is: its rank, its role and the run that it belongs to."""
