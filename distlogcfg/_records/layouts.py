"""Our record under the field names that Google Cloud Logging and Elastic read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

Data = dict[str, Any]

GCP = "logging.googleapis.com/"
_SEVERITIES = ("DEBUG", "DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")
GCP_TAKEN = frozenset(
    {"severity", "timestamp", "timestampSeconds", "timestampNanos", "stack_trace", f"{GCP}sourceLocation"}
)
ECS_NAMES = {"time": "@timestamp", "logger": "log.logger", "host": "host.hostname", "pid": "process.pid"}
ECS_ERROR = {"type": "error.type", "message": "error.message", "traceback": "error.stack_trace"}
ECS_FILE, ECS_LINE = "log.origin.file.name", "log.origin.file.line"
ECS_TAKEN = frozenset(
    {"log.level", "ecs.version", ECS_FILE, ECS_LINE, *ECS_NAMES.values(), *ECS_ERROR.values()}
)
ECS_OBJECTS = frozenset(
    {"agent", "client", "cloud", "container", "data_stream", "destination", "device", "dns", "ecs", "email"}
    | {"error", "event", "file", "group", "http", "labels", "log", "network", "observer", "orchestrator"}
    | {"organization", "package", "process", "registry", "related", "rule", "server", "service", "source"}
    | {"span", "threat", "tls", "trace", "transaction", "url", "user", "user_agent", "volume"}
)
"""Elasticsearch refuses the whole record if one of these is not an object."""


def _set_aside(data: Data, is_taken: Callable[[str, Any], bool]) -> Data:
    renamed = {}
    for key, value in data.items():
        name = key
        while is_taken(name, value) or (name != key and name in data):
            name = f"extra_{name}"
        renamed[name] = value
    return renamed


def _to_gcp(data: Data, level: int) -> Data:
    data = _set_aside(data, lambda name, _: name in GCP_TAKEN)
    severity, (file, _, line) = _SEVERITIES[min(max(level // 10, 0), 5)], data.pop("caller").rpartition(":")
    if data["level"] == severity:
        del data["level"]
    data = {"time": data.pop("time"), "severity": severity, **data}
    data[f"{GCP}sourceLocation"] = {"file": file, "line": line}
    labels = {key: str(data[key]) for key in ("rank", "role") if data[key] is not None}
    data.setdefault(f"{GCP}labels", labels)
    if "exception" in data:  # where Error Reporting looks for it
        data["stack_trace"] = data["exception"].pop("traceback")
    return data


def _to_ecs(data: Data, level: int) -> Data:
    data = _set_aside(
        data, lambda name, value: name in ECS_TAKEN or (name in ECS_OBJECTS and type(value) is not dict)
    )
    file, _, line = data.pop("caller").rpartition(":")
    head = {
        "@timestamp": data.pop("time"),
        "log.level": data.pop("level").lower(),
        "message": data.pop("message"),
    }
    error = {ECS_ERROR[key]: item for key, item in data.pop("exception", {}).items()}
    rest = {ECS_NAMES.get(key, key): item for key, item in data.items()}
    origin = {ECS_FILE: file, ECS_LINE: int(line) if line.isdecimal() else 0}
    return {**head, "ecs.version": "8.11.0", **rest, **origin, **error}


LAYOUTS: dict[str, Callable[[Data, int], Data]] = {"gcp": _to_gcp, "ecs": _to_ecs}
"""Each takes a record's data, which it may change, and its level."""
