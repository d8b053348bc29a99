"""The formats and plain data that a job and the reader both use."""
