description: A text console and files, and the running job answers `stacks` and `set`, and reports stalls, slow ranks and memory
extends: cluster

console: {format: text}  # for a person, also in a batch job's output file. The JSON is in the files
live: {interval: 5, stall: 300, heartbeat: 60}  # seconds
