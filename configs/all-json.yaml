description: Like cluster, and every line that the ranks put on the console is JSON
extends: cluster

console: {format: json}

# What NCCL, C++ code and subprocesses write becomes records too, and so do the lead's prints.
# Each rank gets two small helper processes for that.
native: log
