"""From a profile and an identity to what one process should do. Pure."""
