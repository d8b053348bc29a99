"""The command line. No training process imports this."""
