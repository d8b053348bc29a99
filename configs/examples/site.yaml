# A site's house rules. Copy to /etc/distlog/site.yaml, and run jobs with DISTLOG_PROFILE=site.
description: House rules for the cluster
extends: cluster

file:
  dir: "${SCRATCH:-/tmp}/distlog-${USER:-nobody}"  # no folder that one user makes and another needs
  max_size: 500MB
fields:
  cluster: aurora
  account: "${SLURM_JOB_ACCOUNT:-none}"

noisy: [dataplatform.client]   # adds to the built-in list
loggers: {transformers: INFO}  # from the lead only: other ranks stay at WARNING

env:
  NCCL_DEBUG: WARN             # even where the image exports INFO

rules:
  # Hear more from the nodes that are under observation.
  - {hosts: "canary-*", role: main, level: INFO}
