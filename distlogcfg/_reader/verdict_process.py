"""A program that reads failed runs for their verdicts. `_launcher/verdict.py` starts it and shows them."""

import json
import sys
from typing import Any

from .._common.collectives import MAX_WORLD
from .._common.parsed_record import Record
from .._common.times import seconds_of
from .diagnosis.causes import Status
from .diagnosis.diagnose import Diagnosis, diagnose
from .diagnosis.endings import How
from .diagnosis.machine import Machine, this_machine
from .diagnosis.scan import scan_sources
from .logs.discover import Inputs, run_sources
from .logs.parser import Parser
from .logs.source import Source
from .report.data import report_data
from .report.sections import further_evidence, headline
from .report.statistics import Statistics

_READ_WHOLE = 50_000_000
"""So many bytes are read in a few seconds. Of a larger run, only the ends of the files are read."""
_END_OF_FILE = 256_000
"""The bytes in which a rank's last prints are looked for."""


def main() -> None:
    """Prints a line for each run that failed. The latest comes first, in case time runs out."""
    folders, has_failed = json.load(sys.stdin)
    # Other hosts may write to their own disks, so no rank's file is missed.
    machine = this_machine(unread=range(MAX_WORLD), is_job_ending=True)
    for folder in reversed(folders):
        is_likely = has_failed and folder == folders[-1]
        if (is_likely or _seems_failed(folder, machine)) and (facts := _verdict(folder, machine)):
            print(json.dumps([folder, facts]), flush=True)


def _seems_failed(folder: str, machine: Machine) -> bool:
    """A quick check of the files' ends, so that a healthy job does not wait for a full read."""
    return diagnose(scan_sources(run_sources(folder)), machine)[-1].status is Status.FAILED


def _verdict(folder: str, machine: Machine) -> dict[str, Any] | None:
    inputs, statistics = Inputs([folder]), Statistics()
    if sum(source.size() for source in inputs.sources) > _READ_WHOLE:
        for source in inputs.sources:
            source.skip_middle()
    scan = scan_sources(inputs.sources, statistics.add)
    diagnoses = diagnose(scan, machine)
    found = report_data(scan, statistics, diagnoses)
    failure, attempt = found["first_failure"], diagnoses[-1].attempt
    if failure is None:
        return None
    evidence = [*further_evidence(found), *filter(None, [found["progress"]])]
    if len(attempt.ranks) < (attempt.world_size or 0):
        evidence = [*evidence, f"only {len(attempt.ranks)} of {attempt.world_size} ranks have a file here"]
    facts = {"headline": headline(found), "evidence": evidence, "advice": failure["advice"]}
    return {
        **facts,
        "cause": failure["cause"],
        "suspect_ranks": found["suspect_ranks"],
        "next": found["next"],
        "last_prints": _last_prints(diagnoses[-1]),
    }


def _last_prints(diagnosis: Diagnosis) -> list[Record]:
    """The routine prints of a rank that died in native code or was killed, and so could not show them."""
    ending = diagnosis.failure and diagnosis.failure.ending
    if not ending or ending.rank is None or ending.how is How.STOPPED:
        return []
    process = diagnosis.attempt.ranks.get(ending.rank)
    if not (process and process.path) or process.end or process.start_fact("launcher") == "torchrun":
        return []  # torchrun's agent has shown them
    source, prints = Source(process.path), []
    parser = Parser(source.last_bytes(_END_OF_FILE) or source)
    while batch := parser.read(_END_OF_FILE):
        prints += [
            {**record, "created": seconds_of(record["time"])}
            for record in batch.records
            if (record["pid"], record["logger"], record["level"]) == (process.pid, "stdout", "INFO")
        ]
    return prints
