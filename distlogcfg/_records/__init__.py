"""What a record says and who gets to see it: values, formatters and filters."""
