version: 1
formatters:
  brief: {format: "[%(rank)s] %(levelname)s %(message)s"}
handlers:
  console: {class: logging.StreamHandler, formatter: brief}
root: {level: INFO, handlers: [console]}
