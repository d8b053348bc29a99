description: Only the lead rank logs, prints and draws bars; warnings and errors from everyone

prints: log  # each line becomes an INFO record, which other ranks and workers do not show

rules:
  - {ranks: lead, role: [main, child], prints: show}  # not its DataLoader workers
  - ranks: others
    env:
      TORCH_CPP_LOG_LEVEL: ERROR
      # Never WANDB_SILENT, which hides wandb's errors and warnings too.
      WANDB_QUIET: "true"
      WANDB_SHOW_INFO: {default: "false"}
