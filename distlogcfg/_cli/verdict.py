"""The process that reads a run for its verdict. `_parent/verdict.py` starts it, and writes the answer."""

import json

from .._logs.discover import Inputs
from .._reader.diagnosis.diagnose import diagnose
from .._reader.diagnosis.machine import this_machine
from .._report.data import report_data
from .._report.statistics import Statistics
from .._report.text import headline
from .._waits.calls import MAX_WORLD
from .report import read_run

_BYTES_A_SECOND = 15_000_000
"""What the reader surely gets through. Of a larger run it reads the ends of the files."""


def main(folder: str, scope: str, seconds: str) -> None:
    inputs = Inputs([folder])
    if sum(source.size() for source in inputs.sources) > _BYTES_A_SECOND * float(seconds) / 2:
        for source in inputs.sources:
            source.skip_middle()
    statistics = Statistics()
    scan = read_run(inputs, statistics)
    # Other hosts may write to their own disks, so no rank's file is missed.
    diagnoses = diagnose(scan, this_machine(unread=range(MAX_WORLD), is_job_ending=scope == "node"))
    found = report_data(scan, statistics, diagnoses)
    failure, attempt = found["first_failure"], diagnoses[-1].attempt
    if failure is None:
        print("null")
        return
    evidence = failure["evidence"]
    if len(attempt.ranks) < (attempt.world_size or 0):
        evidence = [*evidence, f"only {len(attempt.ranks)} of {attempt.world_size} ranks have a file here"]
    facts = {"headline": headline(found), "evidence": evidence, "advice": failure["advice"]}
    facts.update(cause=failure["cause"], suspect_ranks=found["suspect_ranks"], next=found["next"])
    print(json.dumps(facts))
