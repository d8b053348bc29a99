"""`distlogcfg runs`: lists the runs in a folder."""

from __future__ import annotations

import argparse
import gc
import json
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from typing import Any, NamedTuple

from .._reader.diagnosis.diagnose import diagnose
from .._reader.diagnosis.machine import this_machine
from .._reader.logs.discover import run_sources, subfolders
from .._reader.logs.query import moment
from .._reader.report.data import overview
from .._reader.report.hosts import Involvement, by_host, involvement, suspect_hosts
from .._reader.report.shortening import cut
from .._reader.report.statistics import Statistics
from . import screen
from .progress_bar import Bar
from .report import read_run
from .run_lookup import located

_Row = dict[str, Any]
_KEYS = "run", "status", "world_size", "started", "duration", "summary", "cause", "suspect_host", "user"
_RUNS_AT_ONCE = 8
"""A worker process takes so many runs at a time. Fewer runs are read without workers."""
_MAX_PROCESSES = 8
"""No more are started, since a login node is shared."""


class _Run(NamedTuple):
    row: _Row
    hosts: Involvement


def runs(arguments: argparse.Namespace) -> int:
    folder = located([arguments.folder] if arguments.folder else [])[0]
    if not os.path.isdir(folder):
        raise ValueError(f"{folder} is not a folder; name the one that holds the runs, such as a DISTLOG_DIR")
    since = moment(arguments.since) if arguments.since else ""
    every = [run] if (run := _read(folder)) else list(filter(None, _read_all(sorted(subfolders(folder)))))
    chosen = [run for run in every if _is_chosen(run.row, since, arguments.status, arguments.cause)]
    chosen.sort(key=lambda run: (run.row["started"] or "", run.row["run"]), reverse=True)
    rows = by_host(run.hosts for run in chosen) if arguments.by_host else [run.row for run in chosen]
    if arguments.json:
        screen.write("".join(f"{json.dumps(row)}\n" for row in rows))
    elif not rows:
        screen.say(f"{folder} holds no {'such runs' if every else 'runs'}.")
    elif arguments.by_host:
        screen.columns(("host", "runs", "suspect", "slow", "causes"), map(_host_cells, rows))
    else:
        headings = (
            "run",
            "status",
            "ranks",
            "started (UTC)",
            "took",
            "user",
            "cause",
            "suspect host",
            "summary",
        )
        screen.columns(headings, map(_run_cells, rows))
    return 0


def _is_chosen(row: _Row, since: str, statuses: Sequence[str] | None, causes: Sequence[str] | None) -> bool:
    is_recent = (row["started"] or "") >= since
    return (
        is_recent
        and row["status"] in (statuses or [row["status"]])
        and row["cause"] in (causes or [row["cause"]])
    )


def _read_all(folders: list[str]) -> Iterator[_Run | None]:
    processes = min(len(folders) // _RUNS_AT_ONCE, os.cpu_count() or 1, _MAX_PROCESSES)
    with Bar(len(folders)) as bar:
        for done, run in enumerate(_read_in(processes, folders) if processes > 1 else map(_read, folders), 1):
            bar.show(done)
            yield run


def _read_in(processes: int, folders: list[str]) -> Iterator[_Run | None]:
    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork")) as pool:
        yield from pool.map(_read, folders, chunksize=_RUNS_AT_ONCE)


def _read(folder: str) -> _Run | None:
    """Reads one run's row. None if the folder is no run folder."""
    row: _Row = {**dict.fromkeys(_KEYS), "run": os.path.basename(os.path.abspath(folder))}
    try:
        if not (sources := run_sources(folder)):
            return None
        statistics = Statistics()
        scan = read_run(sources, statistics)
        if not any(process.first for process in scan.processes) and not scan.parents_records:
            raise ValueError("it holds no records of a job")
        diagnoses = diagnose(scan, this_machine())
        row.update({key: value for key, value in overview(scan, statistics, diagnoses).items() if key in row})
    except Exception as error:  # one broken run must not hide the others
        row.update(status="unreadable", summary=f"It cannot be read: {error}.")
        return _Run(row, involvement([]))
    finally:
        gc.collect(0)  # reading turns the collector off
    last = diagnoses[-1]
    row["user"] = next((process.start_fact("user") for process in last.attempt.ranks.values()), None)
    row.update(
        cause=last.failure and last.failure.cause.label, suspect_host=next(iter(suspect_hosts(last)), None)
    )
    return _Run(row, involvement(diagnoses))


def _run_cells(row: _Row) -> list[object]:
    took = None if row["duration"] is None else timedelta(seconds=round(row["duration"]))
    started = (row["started"] or "")[:19].replace("T", " ")
    facts = row["world_size"], started, took and str(took), row["user"], row["cause"], row["suspect_host"]
    return [row["run"], row["status"], *(fact or "-" for fact in facts), cut(row["summary"], 100)]


def _host_cells(row: _Row) -> list[object]:
    causes = ", ".join(f"{cause} {count}" for cause, count in row["causes"].items())
    return [row["host"], row["runs"], row["suspect"], row["slow"], causes]
