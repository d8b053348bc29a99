description: DEBUG, NCCL and torch details from the lead rank; DISTLOG_LEAD=17 debugs rank 17

prints: log

rules:
  # Rank 0 keeps telling the job's story when the lead moves.
  - {ranks: 0, role: main, level: INFO, progress: show}
  - {ranks: 0, role: [main, child], prints: show}
  - ranks: lead
    level: DEBUG  # set in a rule, so it reaches the lead's workers too
    libraries: DEBUG
    loggers: {all_ranks: null}
    prints: show
    env:
      NCCL_DEBUG: {default: INFO}
      TORCH_LOGS: {default: "recompiles,graph_breaks"}
      TORCH_CPP_LOG_LEVEL: {default: INFO}
