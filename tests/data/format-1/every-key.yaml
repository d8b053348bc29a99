extends: default              # names or paths (relative to this file); null for none
description: One line, shown by `distlogcfg profiles`
lead: 0                       # the ranks that speak for the job
other_ranks: WARNING          # the rest show nothing below this
workers: WARNING              # nor do DataLoader workers and other children

level: INFO                   # the console's threshold
loggers: {myapp.data: DEBUG}  # replaces `level` for a logger and all below it
noisy: [urllib3, httpx]       # held to WARNING, unless `loggers` names them
prints: show                  # or log: each line is an INFO record of logger `stdout`
progress: show                # or hide
collapse: 60                  # seconds for which repeats are held back, or false
console: {format: auto, stream: stderr}  # json or text; stdout; or `console: false`
file: {dir: /logs, level: INFO}          # this level from every process, and all that the console shows
env:
  NCCL_DEBUG: WARN                       # set
  TORCH_LOGS: null                       # remove
  TORCH_CPP_LOG_LEVEL: {default: INFO}   # the user's value, or else this
  GLOO_LOG_LEVEL: {keep: true}           # the user's value, or its absence
fields: {team: vision, exp: "${EXP:-none}"}  # added to every record
dictconfig:                              # more handlers, formatters and filters
  handlers:
    errors: {class: logging.FileHandler, filename: "errors{rank}.log", level: ERROR}

rules:                        # each sets keys from `level` down
  - {ranks: 4-7, role: main, loggers: {myapp.comm: DEBUG}}
