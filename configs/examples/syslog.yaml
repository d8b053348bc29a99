# Layer it on any other profile: DISTLOG_PROFILE=quiet,syslog
description: Forwards warnings and errors from every rank to syslog, as JSON

dictconfig:
  formatters:
    fitting: {(): distlogcfg.JsonFormatter, max_bytes: 8000}  # rsyslog cuts a message at 8,096 bytes
  handlers:
    syslog:
      class: logging.handlers.SysLogHandler
      address:  # UDP, so that a collector that is down cannot stall the job
        - "${SYSLOG_HOST:-localhost}"
        - ${SYSLOG_PORT:-514}
      facility: local0
      level: WARNING
      formatter: fitting
      # Without a program's name, a daemon takes the start of the JSON for one.
      .: {ident: "distlogcfg: ", append_nul: false}
