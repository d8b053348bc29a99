# Layer it on any other profile: DISTLOG_PROFILE=quiet,syslog
description: Forwards warnings and errors from every rank to syslog, as JSON

dictconfig:
  handlers:
    syslog:
      class: logging.handlers.SysLogHandler
      address:  # UDP, so that a collector that is down cannot stall the job
        - "${SYSLOG_HOST:-localhost}"
        - ${SYSLOG_PORT:-514}
      facility: local0
      level: WARNING
