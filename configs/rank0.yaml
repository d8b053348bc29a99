description: Only the lead rank logs, prints and draws bars; warnings and errors from everyone

prints: log  # each line becomes an INFO record, which other ranks and workers do not show

rules:
  - {ranks: lead, role: main, prints: show}
  - ranks: others
    env:
      TORCH_CPP_LOG_LEVEL: ERROR
      WANDB_QUIET: "true"  # never WANDB_SILENT, which hides errors too
