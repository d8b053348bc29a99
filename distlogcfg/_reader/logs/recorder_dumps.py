"""The dumps of torch's flight recorder, which say how far each rank got in its collectives."""

import io
import json
import pickle
from typing import Any

from ..._common.collectives import Call, to_data
from ..._common.flight_recorder import calls_in, groups_in, leaves_out_messages
from ..._common.parsed_record import Kind, Record, make_record


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise pickle.UnpicklingError(f"it names {module}.{name}, and a dump holds only plain data")


def parse_dump(data: bytes) -> Record:
    """Raises `ValueError`."""
    try:
        dump = json.loads(data) if data[:1] == b"{" else _PlainData(io.BytesIO(data)).load()
        calls = calls_in(dump, groups_in(dump))
        recorded = "some" if leaves_out_messages(dump) else "all"
    except Exception as error:
        raise ValueError(f"is no flight recorder dump: {error}") from None
    message = "; ".join(_described(call) for call in calls if call.state != "queued") or "no collectives"
    record = make_record("flight_recorder", "INFO", message, Kind.COLLECTIVES)
    record["distlog"] = {**record["distlog"], "calls": to_data(calls), "recorded": recorded}
    return record


def _described(call: Call) -> str:
    bare = call._replace(group=call.group._replace(name=""))
    return f"group {call.group.label}: {'finished' if call.state == 'done' else 'waits in'} {bare}"
