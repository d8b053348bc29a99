description: Like cluster, and the running job answers `stacks` and `set`, and reports stalls, slow ranks and memory
extends: cluster

console: {format: auto}  # text on a terminal, and JSON elsewhere
live: {interval: 5, stall: 300, heartbeat: 60}  # seconds
