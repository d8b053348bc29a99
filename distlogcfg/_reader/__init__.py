"""Reads run folders and saved consoles back. No training process imports this."""
