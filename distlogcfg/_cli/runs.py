"""`distlogcfg runs`"""

import argparse
import json
import os
from datetime import timedelta
from typing import Any

from .._diagnosis.verdict import diagnose
from .._logs.discover import Inputs, run_folders
from .._report.cutting import cut
from .._report.data import overview
from . import screen
from .folder import default_folder
from .report import read_run


def runs(arguments: argparse.Namespace) -> int:
    folder = arguments.folder or default_folder()
    if not os.path.isdir(folder):
        raise ValueError(f"{folder} is not a folder; name the one that holds the runs, such as a DISTLOG_DIR")
    rows = sorted(
        map(_row, run_folders(folder)), key=lambda it: (it["started"] or "", it["run"]), reverse=True
    )
    if arguments.json:
        for row in rows:
            print(json.dumps(row))
    elif rows:
        screen.table(
            ("run", "status", "ranks", "started (UTC)", "took", "summary"), map(_cells, rows), is_folded=False
        )
    else:
        screen.say(f"{folder} holds no runs.")
    return 0


def _row(folder: str) -> dict[str, Any]:
    row = dict.fromkeys(("run", "status", "world_size", "started", "duration", "summary"))
    try:
        inputs = Inputs([folder])
        for source in inputs.sources:
            source.skip_middle()
        run = read_run(inputs, has_meter=False)
        if not any(it.first for it in run.processes):
            raise ValueError("it holds no records of a job")
        found = overview(run, diagnose(run, set()))
    except Exception as error:  # one broken run must not hide the others
        found = {"status": "unreadable", "summary": f"It cannot be read: {error}."}
    return {**{key: found.get(key) for key in row}, "run": os.path.basename(os.path.abspath(folder))}


def _cells(row: dict[str, Any]) -> list[object]:
    took = "-" if row["duration"] is None else timedelta(seconds=round(row["duration"]))
    started = (row["started"] or "-")[:19].replace("T", " ")
    return [row["run"], row["status"], row["world_size"] or "-", started, took, cut(row["summary"], 100)]
