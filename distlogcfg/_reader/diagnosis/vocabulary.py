"""The values that a report's `status` and `cause` can have."""

STATUSES = "failed", "stalled", "running", "finished", "no failure seen", "unreadable"
CAUSES = (
    *("gpu-oom", "host-oom", "gpu-error", "hardware", "network", "disk", "worker-died", "exception"),
    *("collective-timeout", "collective-mismatch", "rendezvous", "stuck"),
    *("time-limit", "preempted", "cancelled", "node-failure", "interrupted", "signal"),
    *("exit", "vanished", "never-started"),
)
