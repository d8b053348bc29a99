"""The walk-through's own commands give the output that the page shows."""

import re
import shutil
import subprocess

from harness import ROOT, needs

PAGE = (ROOT / "docs/walkthrough.md").read_text()
VARYING = r"\.\.\.|\d{4}-\d\d-\d\d|\d\d:\d\d:\d\d(?:\.\d+)?|[0-9a-f-]{36}|(?<=\(on )[^,]+"
"""What the page leaves out, a date, a time, a run's id or the host."""


def steps():
    """Each command, with the lines that the page shows after it. The install is fenced as `sh`."""
    blocks = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", PAGE))
    return [step.splitlines() for step in re.split(r"(?m)^\$ ", blocks)[1:]]


def pattern(shown):
    """A line of `...` stands for any lines. Without one, the page shows all of the output."""
    return "".join(
        r"(?:.*\n)*?" if line == "..." else ".+".join(map(re.escape, re.split(VARYING, line))) + "\n"
        for line in shown
    )


@needs("torch")
def test_a_newcomer_sees_what_the_page_shows(job):
    shutil.copytree(ROOT / "examples", job.folder / "examples")
    exported = {}
    for command, *shown in steps():
        if command.startswith("export "):
            exported.update(word.split("=") for word in command.split()[1:])
            continue
        code = 1 if command.endswith("# exits with 1") else 0
        output = job.run("sh", "-c", command, code=code, stderr=subprocess.STDOUT, **exported).stdout
        assert re.fullmatch(pattern(shown), output), f"$ {command}\n{output}"
    assert "Rank 2 failed first" in job.read("report.html")
