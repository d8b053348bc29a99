"""From profile files to a validated `Profile`. Nothing here changes the process."""
