"""`distlogcfg report`: says why a job failed."""

import argparse
import os
import textwrap
from collections.abc import Iterable

from .._reader.diagnosis.diagnose import diagnose
from .._reader.diagnosis.machine import this_machine
from .._reader.diagnosis.scan import Scan, scan_sources
from .._reader.logs.discover import Inputs
from .._reader.logs.source import Source
from .._reader.report.data import Report, report_data
from .._reader.report.sections import headline, sections
from .._reader.report.statistics import Statistics
from . import screen
from .progress_bar import Meter
from .run_lookup import located


def report(arguments: argparse.Namespace) -> int:
    inputs = Inputs(located(arguments.inputs))
    unread = inputs.add_stack_dumps()
    if arguments.html and os.path.exists(arguments.html):
        for source in inputs.sources:
            if not source.is_stream and os.path.samefile(source.path, arguments.html):
                raise ValueError(f"--html {arguments.html} would overwrite a log that is being read")
    statistics = Statistics(with_activity=bool(arguments.html))
    scan = read_run(inputs, statistics, has_meter=True)
    if not scan.records:
        raise ValueError("the input holds no records")
    diagnoses = diagnose(scan, this_machine(unread))
    count = len(diagnoses)
    diagnoses = diagnoses[: checked_attempt(arguments.attempt, count) + 1]
    found = report_data(scan, statistics, diagnoses)
    if len(diagnoses) < count:
        inputs.choices.append(f"This is attempt {len(diagnoses) - 1}. The last is attempt {count - 1}.")
    if (launches := len({process.start_fact("launch") for process in scan.processes} - {None})) > 1:
        inputs.choices.append(
            f"This folder mixes {launches} jobs that have no id. Set DISTLOG_RUN_ID for each."
        )
    inputs.choices += [f"Also read the job's console, {path}." for path in diagnoses[-1].attempt.consoles[:1]]
    found.update(inputs=inputs.folders or [source.path for source in inputs.sources], notes=inputs.choices)
    if arguments.html:
        from .._reader.report.html import page
        from .._reader.report.timeline import timeline
        from .._reader.report.trends import trends

        html = page(found, timeline(diagnoses[-1], statistics), trends(diagnoses[-1]))
        with open(arguments.html, "w", encoding="utf-8") as file:
            file.write(html)
    if arguments.json:
        screen.print_json(found)
    else:
        _show(found)
    return 1 if diagnoses[-1].failure else 0


def checked_attempt(asked: int | None, count: int) -> int:
    """The number of the attempt that `--attempt` names, or of the last."""
    if asked is not None and asked >= count:
        known = "only attempt 0" if count == 1 else f"attempts 0 to {count - 1}"
        raise ValueError(f"there is no attempt {asked}; the run has {known}")
    return count - 1 if asked is None else asked


def read_run(inputs: Iterable[Source], statistics: Statistics | None = None, has_meter: bool = False) -> Scan:
    """Scans the inputs, and warns of those that are damaged."""
    sources = list(inputs)
    with Meter(sources, is_wanted=has_meter) as meter:
        return scan_sources(sources, statistics.add if statistics else None, meter.tick)


def _show(found: Report) -> None:
    screen.say(headline(found), "bold red" if found["first_failure"] else "bold green")
    for note in found["notes"]:
        screen.say(note, "dim")
    for section in sections(found, max_rows=5, max_lines=10, width=130):
        screen.say(f"\n{section.title}", "bold")
        if section.rows:
            screen.table(section.headings, section.rows, is_folded=not any(section.headings))
        if section.quote:
            screen.say(textwrap.indent(section.quote, "  | "))
        if section.note:
            screen.say(f"  {section.note}", "dim")
