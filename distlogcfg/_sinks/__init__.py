"""Where records go: through the `Emitter` to the console, the rank's file and the profile's own handlers."""
