description: Like live, with DEBUG, NCCL's log and flight recorder dumps in the run folder
extends: live

file: {level: DEBUG}
libraries: DEBUG

env:
  NCCL_DEBUG: INFO
  NCCL_DEBUG_SUBSYS: INIT,ENV,NET
  NCCL_DEBUG_TIMESTAMP_LEVELS: ALL
  # NCCL truncates its file. It expands %p to the pid itself, so no two processes share one.
  NCCL_DEBUG_FILE: "{run_dir}/rank{rank}.{host}.%p.nccl.log"

  TORCH_NCCL_DUMP_ON_TIMEOUT: 1
  # Before torch 2.8 these two have other names, which are then set instead.
  TORCH_FR_BUFFER_SIZE: {default: 2000}
  TORCH_FR_DUMP_TEMP_FILE: "{run_dir}/flight_recorder_rank_"
