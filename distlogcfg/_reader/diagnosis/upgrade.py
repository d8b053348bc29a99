"""Brings the events that older releases wrote up to date, so that no other module knows of them."""

from __future__ import annotations

import logging

from ..._common.parsed_record import Record, event_of, level_number
from .processes import Process


def upgraded(record: Record, process: Process | None) -> Record:
    """The record as this release would write it. `process` wrote it, and is None for a parent's record."""
    event = event_of(record)
    name, changes = event["event"], Record()
    # The start record gained `command` in the release that began to record exit codes and to sample stacks.
    is_early = process is not None and process.start_fact("command") is None

    if name == "exit" and process and is_early and "code" not in event:
        # It may stand for any code. After an error, that is no longer likely to be 0.
        last_level = level_number((process.last_record or {}).get("level"))
        changes["code_unknown"] = last_level >= logging.ERROR
    elif name == "heartbeat" and process and is_early and process.start_fact("gpus"):
        changes["waiting"] = None  # it counted open collectives, which on a GPU show no wait
    elif name in ("stall", "stacks") and "recorded" not in event:
        # It has all of gloo's collectives, which name their operation, and only some of NCCL's.
        default_group = (event.get("collectives") or {}).get("0")
        is_named = isinstance(default_group, dict) and default_group.get("operation")
        changes["recorded"] = "all" if is_named else "some"
        changes["may_be_outdated"] = "calls" not in event  # the rank did not say when it moved again
    elif name == "ended" and "whole_job" in event:
        # Ranks did not name the `run` above them, and it either stood above all of them or not.
        changes["id"] = None if event["whole_job"] is True else "a part of the job"
    return {**record, "distlog": {**event, **changes}} if changes else record
