description: Warnings, errors and the lead rank's prints; nothing else
extends: rank0

level: WARNING
loggers: {all_ranks: null}  # null takes back what a parent said
progress: hide

# These hold even over what the shell exported.
env:
  NCCL_DEBUG: WARN
  NCCL_DEBUG_LEVELS: null  # adds levels to NCCL_DEBUG
  NCCL_DEBUG_SUBSYS: null  # an empty or misspelt list would hide warnings
  TORCH_LOGS: null
  WANDB_QUIET: "true"

rules:
  - {ranks: lead, env: {TORCH_CPP_LOG_LEVEL: WARNING}}
