"""The handler of opentelemetry.yaml. The SDK has had none of its own since version 1.46."""

import json
import logging

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

_SEVERITIES = {
    logging.CRITICAL: SeverityNumber.FATAL,
    logging.ERROR: SeverityNumber.ERROR,
    logging.WARNING: SeverityNumber.WARN,
    logging.INFO: SeverityNumber.INFO,
    logging.DEBUG: SeverityNumber.DEBUG,
}
"""Each holds from its level up to the next."""
_EXCEPTION = {"type": "exception.type", "message": "exception.message", "traceback": "exception.stacktrace"}


class OtlpHandler(logging.Handler):
    """The SDK's thread sends the records, so a collector that is down delays only the exit, by seconds."""

    def __init__(self) -> None:
        super().__init__()
        self._provider = LoggerProvider()
        self._provider.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(timeout=2)))
        self.addFilter(lambda record: not record.name.startswith("opentelemetry"))  # its own complaints

    def emit(self, record: logging.LogRecord) -> None:
        fields = json.loads(self.format(record))
        fields.update({_EXCEPTION[key]: it for key, it in fields.pop("exception", {}).items()})
        del fields["time"]
        reached = (severity for level, severity in _SEVERITIES.items() if record.levelno >= level)
        self._provider.get_logger(fields.pop("logger")).emit(
            timestamp=int(record.created * 1e9),
            severity_number=next(reached, SeverityNumber.TRACE),
            severity_text=fields.pop("level"),
            body=fields.pop("message"),
            attributes={key: it for key, it in fields.items() if it is not None},
        )

    def flush(self) -> None:
        self._provider.force_flush()

    def close(self) -> None:
        self._provider.shutdown()
        super().close()
