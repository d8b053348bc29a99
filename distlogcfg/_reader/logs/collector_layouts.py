"""Takes our records back from the layouts for Google Cloud Logging and Elastic."""

from collections.abc import Container

from ..._records.layouts import (
    ECS_ERROR,
    ECS_FILE,
    ECS_LINE,
    ECS_NAMES,
    ECS_OBJECTS,
    ECS_TAKEN,
    GCP,
    GCP_TAKEN,
    Data,
)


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
    data.update({ours: data.pop(theirs) for ours, theirs in ECS_NAMES.items() if theirs in data})
    data["level"] = str(data.pop("log.level", "info")).upper()
    data["caller"] = f"{data.pop(ECS_FILE, '')}:{data.pop(ECS_LINE, 0)}"
    if error := {ours: data.pop(theirs) for ours, theirs in ECS_ERROR.items() if theirs in data}:
        data["exception"] = error
    return _taken_back(data, ECS_TAKEN | ECS_OBJECTS)


def _taken_back(data: Data, taken: Container[str]) -> Data:
    def name_of(key: str) -> str:
        name = key.removeprefix("extra_")
        return name if name in taken and name not in data else key

    return {name_of(key): value for key, value in data.items()}
