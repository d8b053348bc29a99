"""The process that reads a run for its verdict. `_parent/verdict.py` starts it, and writes the answer."""

import json

from .._logs.discover import Inputs
from .._reader.diagnosis.verdict import EVERY_RANK, diagnose
from .._report.data import report_data
from .._report.text import headline
from .report import read_run

_BYTES_A_SECOND = 15_000_000
"""What the reader surely gets through. Of a larger run it reads the ends of the files."""


def main(folder: str, scope: str, seconds: str) -> None:
    inputs = Inputs([folder])
    if sum(source.size() for source in inputs.sources) > _BYTES_A_SECOND * float(seconds) / 2:
        for source in inputs.sources:
            source.skip_middle()
    run = read_run(inputs)
    diagnoses = diagnose(run, EVERY_RANK, may_run_elsewhere=scope == "node")
    found = report_data(run, diagnoses)
    failure, state = found["first_failure"], diagnoses[-1].state
    if failure is None:
        print("null")
        return
    evidence = failure["evidence"]
    if len(state.outcomes) < (state.world_size or 0):
        evidence = [*evidence, f"only {len(state.outcomes)} of {state.world_size} ranks have a file here"]
    facts = {"headline": headline(found), "evidence": evidence, "advice": failure["advice"]}
    facts.update(cause=failure["cause"], suspect_ranks=found["suspect_ranks"], next=found["next"])
    print(json.dumps(facts))
