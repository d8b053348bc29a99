"""What the process that starts the ranks does: it records how they ended, and gives the verdict."""
