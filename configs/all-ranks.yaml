description: INFO and prints from every rank and worker, each line with its rank

other_ranks: DEBUG  # hold nothing back: `level` and `loggers` decide for everyone
workers: DEBUG
loggers: {all_ranks: null}
prints: log
collapse: false

env:
  TORCH_LOGS: {keep: true}
