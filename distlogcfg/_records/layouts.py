"""Converts our records to the field names that Google Cloud Logging and Elastic read, and back for the
reader."""

from __future__ import annotations

from collections.abc import Callable, Container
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
    """Prefixes `extra_` to each of the program's fields whose name the layout needs."""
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


def restored(data: Data) -> Data | None:
    """The record under our own names, if one of the layouts wrote it."""
    if isinstance(payload := data.get("jsonPayload"), dict):  # as `gcloud logging read` gives it
        lifted = {"time": data.get("timestamp"), "severity": data.get("severity")}
        data = {**lifted, f"{GCP}sourceLocation": data.get("sourceLocation"), **payload}
    if "role" not in data or "caller" in data:
        return None
    if "ecs.version" in data:
        return _from_ecs(dict(data))
    return _from_gcp(dict(data)) if "severity" in data and f"{GCP}sourceLocation" in data else None


def _from_gcp(data: Data) -> Data:
    severity, place = data.pop("severity"), data.pop(f"{GCP}sourceLocation", None)
    data.pop(f"{GCP}labels", None)
    data.setdefault("level", severity)
    if isinstance(place, dict):
        data["caller"] = f"{place.get('file')}:{place.get('line', 0)}"
    if "stack_trace" in data and isinstance(data.get("exception"), dict):
        data["exception"] = {**data["exception"], "traceback": data.pop("stack_trace")}
    return _taken_back(data, GCP_TAKEN)


def _from_ecs(data: Data) -> Data:
    del data["ecs.version"]
    data.update({ours: data.pop(ecs_name) for ours, ecs_name in ECS_NAMES.items() if ecs_name in data})
    data["level"] = str(data.pop("log.level", "info")).upper()
    data["caller"] = f"{data.pop(ECS_FILE, '')}:{data.pop(ECS_LINE, 0)}"
    if error := {ours: data.pop(ecs_name) for ours, ecs_name in ECS_ERROR.items() if ecs_name in data}:
        data["exception"] = error
    return _taken_back(data, ECS_TAKEN | ECS_OBJECTS)


def _taken_back(data: Data, taken: Container[str]) -> Data:
    """Undoes `_set_aside`."""

    def name_of(key: str) -> str:
        name = key.removeprefix("extra_")
        return name if name in taken and name not in data else key

    return {name_of(key): value for key, value in data.items()}
