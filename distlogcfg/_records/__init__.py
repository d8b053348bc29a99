"""What a record says, and how it is written: its content, the formatters, the filters and redaction."""
