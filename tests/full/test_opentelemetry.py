"""The example profile for OpenTelemetry, against a receiver on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import ROOT, as_rank, free_port, needs

pytestmark = [needs("opentelemetry"), pytest.mark.libraries]
SCRIPT = """
    import multiprocessing
    log.info("routine"), log.warning("slow disk", extra={"shard": 7})
    child = multiprocessing.get_context("fork").Process(target=log.error, args=["from a child"])
    child.start(), child.join()
    raise KeyError("postgres://app:" + "hunter2@db")
"""


def run(job, port):
    return job.python(
        SCRIPT,
        code=1,
        DISTLOG_PATH=ROOT / "configs/examples",
        DISTLOG_PROFILE="quiet,opentelemetry",
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{port}",
        **as_rank(3),
    )


def test_warnings_and_errors_arrive_once_with_the_rank(job):
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

    received = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportLogsServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            scopes = (scope for resource in request.resource_logs for scope in resource.scope_logs)
            received.extend(record for scope in scopes for record in scope.log_records)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            result = run(job, server.server_port)
        finally:
            server.shutdown()
    received.sort(key=lambda record: record.time_unix_nano)
    assert [record.body.string_value for record in received] == [
        record["message"] for record in result.records
    ]
    assert [record.severity_number for record in received] == [13, 17, 21]
    warning, child, crash = (
        {attribute.key: attribute.value for attribute in record.attributes} for record in received
    )
    assert (warning["rank"].int_value, warning["shard"].int_value, child["rank"].int_value) == (3, 7, 3)
    assert "app:***@db" in crash["exception.message"].string_value


def test_a_collector_that_is_down_does_not_change_the_job(job):
    assert run(job, free_port()).messages() == ["slow disk", "from a child"]
