# Layer it on a profile that keeps files: DISTLOG_PROFILE=live,webhook
# It posts a form. The field `msg` has the sentence, and `host` and `rank` say who wrote it.
description: Posts verdicts and stalls to a webhook

dictconfig:
  filters:
    news: {(): distlogcfg.LevelFilter, levels: WARNING, events: [verdict, stall]}
  handlers:
    webhook:
      class: logging.handlers.HTTPHandler
      host: "${WEBHOOK_HOST:-localhost:8080}"
      url: "${WEBHOOK_PATH:-/distlog}"
      method: POST
      secure: false  # true for HTTPS
      level: WARNING
      filters: [news]
